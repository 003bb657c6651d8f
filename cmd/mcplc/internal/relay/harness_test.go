package relay

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
)

// These tests play both the client and the servers, on synctest's clock, to put
// events in orders and at distances that real processes cannot be held to.

// wire collects the lines written to it, until it is closed.
type wire struct {
	io.WriteCloser
	lines chan string
}

func newWire() wire {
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
	return wire{w, lines}
}

const closedWire = "(closed)"

// expect checks all that has arrived since the last call.
func (w wire) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for len(w.lines) > 0 {
		got = append(got, short(<-w.lines))
	}
	if len(want) > 0 && want[len(want)-1] == closedWire {
		select {
		case <-w.lines:
			got = append(got, closedWire)
		default:
		}
	}
	require.Equal(t, want, got)
}

func long(members string) string { return `{"jsonrpc":"2.0",` + members + "}\n" }

func short(line string) string {
	if members, ok := strings.CutPrefix(line, `{"jsonrpc":"2.0",`); ok {
		return strings.TrimSuffix(members, "}\n")
	}
	return line
}

// puppet is a server that does what the test says.
type puppet struct {
	*frames.Tracker
	in       wire
	out      *io.PipeReader
	mouth    *io.PipeWriter
	stopping chan struct{}
	gone     chan struct{}

	mu    sync.Mutex
	stops []stop
	exit  Exit
}

func newPuppet() *puppet {
	p := &puppet{Tracker: frames.NewTracker(), in: newWire(), stopping: make(chan struct{}), gone: make(chan struct{})}
	p.out, p.mouth = io.Pipe()
	return p
}

func (p *puppet) Stdin() io.WriteCloser     { return p }
func (p *puppet) Stdout() io.ReadCloser     { return p.out }
func (p *puppet) Stopping() <-chan struct{} { return p.stopping }
func (p *puppet) Close() error              { return p.in.Close() }

func (p *puppet) Write(b []byte) (int, error) {
	p.Sent(b)
	return p.in.Write(b)
}

func (p *puppet) End(cause events.Cause, signal events.Signal, _ string) error {
	p.mu.Lock()
	if !closed(p.stopping) {
		p.exit.Cause = cause
		close(p.stopping)
	}
	if cause != events.CauseRequested {
		p.stops = append(p.stops, stop{cause: cause, signal: signal})
	}
	p.mu.Unlock()
	<-p.gone
	return nil
}

func (p *puppet) Exit(context.Context) (Exit, error) {
	<-p.gone
	return p.exit, nil
}

func (p *puppet) print(s string) {
	p.Received([]byte(s))
	_, _ = io.WriteString(p.mouth, s)
	synctest.Wait()
}

func (p *puppet) say(members string) { p.print(long(members)) }

func (p *puppet) end(status int) {
	synctest.Wait()
	p.mu.Lock()
	p.exit.Status, p.exit.Signalled, p.exit.Account = status, status > 128, fmt.Sprint("exited with status ", status)
	if !closed(p.stopping) {
		close(p.stopping)
	}
	p.mu.Unlock()
	_, _ = p.in.Close(), p.mouth.Close()
	close(p.gone)
	synctest.Wait()
}

func (p *puppet) expectStops(t *testing.T, want ...stop) {
	t.Helper()
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	require.Equal(t, want, p.stops)
}

// stage is a running relay, seen from the client.
type stage struct {
	t          *testing.T
	stdin      *io.PipeWriter
	stdout     wire
	signals    chan events.Signal
	departures chan Departure
	starts     chan chan<- error
	puppets    chan *puppet
	status     chan int
}

func play(t *testing.T, c Config, script func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{
			t: t, stdout: newWire(), signals: make(chan events.Signal), departures: make(chan Departure),
			starts: make(chan chan<- error, 1), puppets: make(chan *puppet, 1), status: make(chan int, 1),
		}
		c.Stdin, s.stdin = io.Pipe()
		c.Stdout, c.Signals, c.Departures, c.Warn = s.stdout, s.signals, s.departures, func(string) {}
		c.Start = func(ctx context.Context) (Server, error) {
			outcome := make(chan error)
			s.starts <- outcome
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case err := <-outcome:
				if err != nil {
					return nil, err
				}
			}
			p := newPuppet()
			s.puppets <- p
			return p, nil
		}
		go func() {
			status, _ := Run(c)
			s.status <- status
		}()
		script(t, s)
		_, _ = s.stdin.Close(), s.stdout.Close()
		time.Sleep(time.Hour)
	})
}

// starting reports whether the relay is trying to start a server.
func (s *stage) starting() bool {
	synctest.Wait()
	return len(s.starts) > 0
}

func (s *stage) start() *puppet {
	s.t.Helper()
	require.True(s.t, s.starting())
	<-s.starts <- nil
	synctest.Wait()
	return <-s.puppets
}

func (s *stage) write(text string) {
	go func() { _, _ = io.WriteString(s.stdin, text) }()
	synctest.Wait()
}

func (s *stage) send(members string) { s.write(long(members)) }

// exchange passes a request and its reply.
func (s *stage) exchange(p *puppet, request, reply string) {
	s.t.Helper()
	s.send(request)
	p.in.expect(s.t, request)
	p.say(reply)
	s.stdout.expect(s.t, reply)
}

// finish hangs up on a polite server.
func (s *stage) finish(p *puppet) {
	s.t.Helper()
	require.NoError(s.t, s.stdin.Close())
	p.end(0)
	s.expectStatus(0)
}

func (s *stage) expectStatus(want int) {
	s.t.Helper()
	synctest.Wait()
	require.Len(s.t, s.status, 1, "the relay has not returned")
	require.Equal(s.t, want, <-s.status)
}
