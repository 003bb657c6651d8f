package conn

import (
	"bufio"
	"context"
	"io"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/internal/wait"
)

// A stage lets a test play both the client and the servers of a session, on synctest's clock, to
// put events in orders and at distances that real processes cannot be held to.

// Wire collects the lines written to it, until it is closed.
type Wire struct {
	io.WriteCloser
	Lines chan string
}

func newWire() Wire {
	r, w := io.Pipe()
	lines := make(chan string, 64)
	go func() {
		defer close(lines)
		for in := bufio.NewReader(r); ; {
			line, err := in.ReadString('\n')
			if line != "" {
				lines <- line
			}
			if err != nil {
				return
			}
		}
	}()
	return Wire{w, lines}
}

// Closed is what a Wire has last.
const Closed = "(closed)"

// Expect checks all that has arrived since the last call.
func (w Wire) Expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for len(w.Lines) > 0 {
		got = append(got, short(<-w.Lines))
	}
	if len(want) > 0 && want[len(want)-1] == Closed {
		select {
		case <-w.Lines:
			got = append(got, Closed)
		default:
		}
	}
	require.Equal(t, want, got)
}

func long(members string) string { return `{"jsonrpc":"2.0",` + members + "}\n" }

// ownRequest matches a request of the session's own, whose id a test sees as "own".
var ownRequest = regexp.MustCompile(`"id":(\d{10}),("method":"([^"]*)")`)

func short(line string) string {
	line = ownRequest.ReplaceAllString(line, `"id":own,$2`)
	if members, ok := strings.CutPrefix(line, `{"jsonrpc":"2.0",`); ok {
		return strings.TrimSuffix(members, "}\n")
	}
	return line
}

// Stop is how a puppet was asked to stop.
type Stop struct {
	Cause  events.Cause
	Signal events.Signal
}

// Puppet is a server that does what the test says.
type Puppet struct {
	In  Wire
	Out *io.PipeWriter

	conn     *frames.Conn
	follows  lifecycle.End
	out      *io.PipeReader
	stopping chan struct{}
	gone     chan struct{}

	mu    sync.Mutex
	state lifecycle.State
	// own has the ids of the latest requests of the session's own, by method.
	own   map[string]string
	stops []Stop
	exit  engine.Exit
}

func newPuppet(follows lifecycle.End) *Puppet {
	p := &Puppet{conn: frames.NewConn(), follows: follows, In: newWire(), own: map[string]string{}, stopping: make(chan struct{}), gone: make(chan struct{})}
	p.out, p.Out = io.Pipe()
	p.conn.Attach(wiretap{p}, p.out)
	p.state, _ = lifecycle.Step(p.state, lifecycle.Started{At: time.Now()}, time.Now())
	return p
}

// wiretap notes the session's own requests on their way to a puppet.
type wiretap struct{ *Puppet }

func (p wiretap) Write(b []byte) (int, error) {
	if match := ownRequest.FindSubmatch(b[:min(len(b), 100)]); match != nil {
		p.mu.Lock()
		p.own[string(match[3])] = string(match[1])
		p.mu.Unlock()
	}
	return p.In.Write(b)
}

// played is a puppet as a session sees it.
type played struct{ *Puppet }

type (
	playedIn struct {
		io.Writer
		io.Closer
	}
	playedOut struct {
		io.Reader
		io.Closer
	}
)

func (p played) Stdin() io.WriteCloser  { return playedIn{p.conn, p.In} }
func (p played) Stdout() io.ReadCloser  { return playedOut{p.conn, p.out} }
func (p played) Conn() *frames.Conn     { return p.conn }
func (p played) Follows() lifecycle.End { return p.follows }

func (played) Usage() (uint64, time.Duration) { return 0, 0 }

func (played) AddStderr([]byte)                     {}
func (*director) Mended(events.Mend, string)        {}
func (played) Processes() ([]events.Process, error) { return nil, nil }

func (p played) Input(in lifecycle.Input) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state, _ = lifecycle.Step(p.state, in, time.Now())
}

func (p played) StopWith(_ context.Context, req engine.StopRequest) error {
	if req.Cause != "" {
		p.BeginStop(Stop{req.Cause, req.Signal})
	}
	<-p.gone
	return nil
}

func (p played) Wait(context.Context) (engine.Exit, error) {
	<-p.gone
	return p.exit, nil
}

// Stopping is closed once the puppet's end has begun.
func (p *Puppet) Stopping() <-chan struct{} { return p.stopping }

// BeginStop does what the engine does for a stop, or with no cause for the leader's exit.
func (p *Puppet) BeginStop(stop Stop) {
	p.conn.Pause(func(frames.Usage) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !wait.Closed(p.stopping) {
			p.exit.Cause = stop.Cause
			p.conn.Refuse(stop.Cause, false)
			close(p.stopping)
		}
		if stop.Cause != "" {
			p.stops = append(p.stops, stop)
		}
	})
}

// StopIfIdle stands in for the engine's idle timer.
func (p *Puppet) StopIfIdle() {
	synctest.Wait()
	var use frames.Usage
	p.conn.Pause(func(now frames.Usage) { use = now })
	p.mu.Lock()
	after, _ := lifecycle.Step(p.state, lifecycle.Tick(use), time.Now())
	p.mu.Unlock()
	if after.Stop.Cause != "" {
		p.BeginStop(Stop{Cause: after.Stop.Cause})
	}
}

// Print writes to the puppet's stdout.
func (p *Puppet) Print(s string) {
	_, _ = io.WriteString(p.Out, s)
	synctest.Wait()
}

// Say prints a message.
func (p *Puppet) Say(members string) { p.Print(long(members)) }

// Answer answers the session's own request of a method.
func (p *Puppet) Answer(method, member string) {
	synctest.Wait()
	p.mu.Lock()
	id := p.own[method]
	p.mu.Unlock()
	p.Say(`"id":` + id + "," + member)
}

// End makes the puppet exit.
func (p *Puppet) End(status int) {
	synctest.Wait()
	p.BeginStop(Stop{})
	p.mu.Lock()
	p.exit.Code, p.exit.Signalled = &status, status > 128
	p.mu.Unlock()
	_, _ = p.In.Close(), p.Out.Close()
	close(p.gone)
	synctest.Wait()
}

// ExpectStops checks all the stops that were asked for.
func (p *Puppet) ExpectStops(t *testing.T, want ...Stop) {
	t.Helper()
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	require.Equal(t, want, p.stops)
}

// Stage is a running session, seen from the client.
type Stage struct {
	// Waiting counts the calls that are on record as waiting for a server.
	Waiting atomic.Int32

	Stdin  *io.PipeWriter
	Stdout Wire
	// Starts has a channel for the outcome of each start.
	Starts chan chan<- error
	Status chan int

	// Session is the one under test. Closing Stopped stops its server for good.
	Session *Session
	Stopped chan struct{}

	t       *testing.T
	puppets chan *Puppet
}

// director stands in for a standby, and asks the same table what follows each puppet.
type director struct {
	stage   *Stage
	policy  lifecycle.Policy
	last    lifecycle.Ending
	current *Puppet
}

func (d *director) Stopped() <-chan struct{} { return d.stage.Stopped }
func (*director) TryAgain(string)            {}
func (*director) LiftCooldown()              {}
func (*director) Release()                   {}

func (d *director) Next(ctx context.Context, demand engine.Demand) (server, error) {
	if p := d.current; p != nil {
		outcome := lifecycle.Outcome{Code: p.exit.Code, Called: p.conn.Used() && wait.Closed(p.conn.Ready()), Served: p.conn.Served()}
		outcome.Cause = p.exit.Cause
		d.ended(outcome.End(false))
		if p.conn.Used() {
			d.last.Unused = 0
		}
	}
	for {
		wanted, _, changed := demand()
		switch lifecycle.Next(d.policy, d.last, wanted) {
		case lifecycle.NoMore:
			return nil, engine.ErrOver
		case lifecycle.StartNow:
			return d.start(ctx)
		}
		select {
		case <-changed:
		case <-d.stage.Stopped:
			return nil, engine.ErrStopped
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (d *director) ended(end lifecycle.End) {
	d.current = nil
	d.last = lifecycle.Ending{End: end, First: d.last.NextIsFirst() && end != lifecycle.Rested, Unused: d.last.Unused + 1}
}

func (d *director) start(ctx context.Context) (server, error) {
	outcome := make(chan error)
	d.stage.Starts <- outcome
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-outcome:
		if err != nil {
			d.ended(lifecycle.NotStarted)
			return nil, err
		}
	}
	d.current = newPuppet(d.last.End)
	d.stage.puppets <- d.current
	return played{d.current}, nil
}

// idling is the spec of a server that is stopped after a minute without use.
var idling = engine.Spec{IdleTimeout: time.Minute}

// play runs the session that c describes, and plays a script against it. Its status is that of
// its last server, or 0.
func play(t *testing.T, c config, script func(*testing.T, *Stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &Stage{
			t: t, Stdout: newWire(), Starts: make(chan chan<- error, 1), puppets: make(chan *Puppet, 1),
			Status: make(chan int, 1), Stopped: make(chan struct{}),
		}
		c.Stdin, s.Stdin = io.Pipe()
		c.Stdout, c.lasting = s.Stdout, c.dormant || c.Options != Options{} || c.spec.IdleTimeout > 0
		d := &director{stage: s, policy: lifecycle.Policy{Lasting: c.lasting}, last: lifecycle.Ending{First: !c.dormant}}
		if c.Restart {
			d.policy.AfterFailure = lifecycle.RetryAtOnce
		} else if c.Auto.has(RuleRetry) {
			d.policy.AfterFailure = lifecycle.RetryOnUse
		}
		c.source = d
		c.recordWait = func(usage.Call) func() {
			s.Waiting.Add(1)
			return sync.OnceFunc(func() { s.Waiting.Add(-1) })
		}
		s.Session = c.newSession()
		go func() {
			status := 0
			if exit, _ := s.Session.Run(); exit != nil {
				status = *exit.Code
			}
			s.Status <- status
		}()
		defer func() {
			_, _ = s.Stdin.Close(), s.Stdout.Close()
			time.Sleep(time.Hour)
			require.Zero(t, s.Waiting.Load(), "a call stays on record as waiting")
		}()
		script(t, s)
	})
}

// Starting reports whether the session is trying to start a server.
func (s *Stage) Starting() bool {
	synctest.Wait()
	return len(s.Starts) > 0
}

// Start lets a start succeed.
func (s *Stage) Start() *Puppet {
	s.t.Helper()
	require.True(s.t, s.Starting())
	<-s.Starts <- nil
	synctest.Wait()
	return <-s.puppets
}

// Type writes to stdin.
func (s *Stage) Type(text string) {
	go func() { _, _ = io.WriteString(s.Stdin, text) }()
	synctest.Wait()
}

// Send types a message.
func (s *Stage) Send(members string) { s.Type(long(members)) }

// Exchange passes a request and its reply.
func (s *Stage) Exchange(p *Puppet, request, reply string) {
	s.t.Helper()
	s.Send(request)
	p.In.Expect(s.t, request)
	p.Say(reply)
	s.Stdout.Expect(s.t, reply)
}

// Finish hangs up on a polite server.
func (s *Stage) Finish(p *Puppet) {
	s.t.Helper()
	require.NoError(s.t, s.Stdin.Close())
	p.End(0)
	s.ExpectStatus(0)
}

// ExpectStatus checks that the session is over, and how.
func (s *Stage) ExpectStatus(want int) {
	s.t.Helper()
	synctest.Wait()
	require.Len(s.t, s.Status, 1, "the session has not returned")
	require.Equal(s.t, want, <-s.Status)
}
