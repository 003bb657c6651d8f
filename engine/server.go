package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
)

// Server is one instance of a server, from its spawn until its tree is gone.
type Server struct {
	subject
	eng         *Engine
	standby     *Standby // or nil
	frames      *frames.Conn
	stdin       *stdin
	stdout      *stdout
	cancelStart context.CancelCauseFunc
	registered  time.Time
	seat        seat     // under the line's mutex
	host        *hosting // nil for a server

	// before is how its standby's last process ended. followed takes care of the standby's
	// dormancy after this one.
	before   lifecycle.Ending
	followed sync.Once

	// direct is set if it runs in place of npx. lostFile is set if it died of a damaged package.
	direct   *npx.Launch
	settled  sync.Once
	lostFile atomic.Bool

	// These are set while it starts, and fixed once started is closed.
	cleanup     events.Cleanup
	fingerprint events.Fingerprint
	redactor    *redact.Redactor
	child       platform.Child // nil if adopted
	leader      *platform.Leader
	tree        *platform.Tree
	born        time.Time
	unrecorded  bool // it starts before its intent is durable
	stderr      *stderr
	files       *stderrlog.Writer // nil if it has none

	// Callers wait on these. They only report: the state is the loop's.
	started  chan struct{} // the start has succeeded or failed
	stopping chan struct{} // a stop was asked for, or the leader has ended
	judged   chan struct{} // exit is set
	done     chan struct{} // the tree is gone, or was given up; err and stopCause are set

	exit      Exit
	err       error
	stopCause events.Cause

	releasing        atomic.Bool
	released         chan struct{}
	intent           atomic.Uint64 // the seq of the event that opened the instance
	memory           atomic.Uint64 // of the tree at its last sample
	signalled        atomic.Bool   // its events tell of a signal, whoever sent it
	signalledByOther atomic.Bool
	handedOver       atomic.Bool // the leader exited as a launcher does

	handedOut atomic.Bool                      // Spawn has returned it
	sampled   atomic.Pointer[[]events.Process] // the tree's members at its last sample

	logged loggedHealth
	usage  recorder

	queued  chan struct{} // holds a token after a send
	mu      sync.Mutex
	inputs  []lifecycle.Input
	latest  []events.Event    // of each kind
	outcome lifecycle.Outcome // as far as it is known
	// earlier are the copies that were there at its start, true for those asked to end.
	earlier map[events.InstanceID]bool
	// detached were seen without a parent in the tree, and named are those that the person was told of.
	detached, named []events.Identity
}

// Exit is how a server's leader ended.
type Exit struct {
	// Code or Signal is set, or neither if nobody saw the status.
	Code   *int
	Signal events.Signal
	// Cause is why it was stopped, by this or another process, and empty if it ended
	// unasked.
	Cause events.Cause
	// Reason is the words that came with the cause, such as the limit that was passed.
	Reason string
	// Signalled is set if the stop had come as far as a signal.
	Signalled bool
	// Stderr is the end of its stderr, without secrets.
	Stderr     string
	Unanswered []events.Request
	Uptime     time.Duration
	// Retry is set, only under [Options.Client], if it died before its first reply while an
	// earlier copy was ending, which may have held its lock or port. That starts no
	// cooldown, and the next spawn waits for that copy. Where npx is left out, it is also set
	// if the server missed a file of its package, which is then installed again.
	Retry bool
	// Advice, if set, tells a person what to do about a server that never replied.
	Advice string
}

// describe returns words that follow the server's name, such as "exited with status 3".
func (x Exit) describe() string { return text.DescribeEnd(x.Code, x.Signal, x.Cause, x.Reason) }

// ID returns the instance's id in the log.
func (s *Server) ID() events.InstanceID { return s.id }

// PID returns the leader's pid.
func (s *Server) PID() int { return s.leader.PID }

// Stdin returns the server's input. Closing it only closes the pipe; Stop makes sure
// of the end. An adopted server's takes nothing.
func (s *Server) Stdin() io.WriteCloser { return s.stdin }

// Stdout returns the server's output. It ends once the tree is gone and all was read,
// and need not be closed. If it ends while [Server.Stopping] is open, the server closed
// it a second ago and lives on. An adopted server's is empty.
func (s *Server) Stdout() io.ReadCloser { return s.stdout }

// Processes lists the live members of the server's tree. On a machine that forks a lot, one that
// was born a moment ago may be missing.
func (s *Server) Processes() ([]events.Process, error) {
	members, err := s.tree.Sample() // a scan would cost as much as the machine has processes
	return members.Processes(), err
}

// Ready is closed when the server's first JSON-RPC reply has been read.
func (s *Server) Ready() <-chan struct{} { return s.frames.Ready() }

// InFlight returns the requests that the server has not answered, oldest first.
func (s *Server) InFlight() []events.Request { return s.frames.InFlight() }

// Quiet returns a channel that is closed once no request is in flight, maybe now.
func (s *Server) Quiet() <-chan struct{} { return s.frames.Quiet() }

// LastActivity returns when the server was last used. A liveness probe is no use.
func (s *Server) LastActivity() time.Time { return s.frames.LastActivity() }

// Touch counts as use, for a caller that is about to send a request. Unless
// [Server.Stopping] is closed afterwards, a whole [Spec.IdleTimeout] lies ahead.
func (s *Server) Touch() { s.frames.Touch() }

// SetIdleTimeout replaces [Spec.IdleTimeout]. The time counts from the last use.
func (s *Server) SetIdleTimeout(limit time.Duration) { s.send(lifecycle.SetIdle{Limit: limit}) }

// Stopping is closed when a stop begins, also with a drain, or the leader ends.
func (s *Server) Stopping() <-chan struct{} { return s.stopping }

// Done is closed when the whole tree is gone, or could not be ended.
func (s *Server) Done() <-chan struct{} { return s.done }

// Wait returns once the leader has ended. What it left behind may still be on the
// ladder; see [Server.Done]. It fails if ctx ends or the leader cannot be killed.
func (s *Server) Wait(ctx context.Context) (Exit, error) {
	select {
	case <-s.judged:
	case <-s.done:
	case <-ctx.Done():
	}
	switch {
	case wait.Closed(s.judged):
		return s.exit, nil
	case wait.Closed(s.done):
		return Exit{}, cmp.Or(s.err, ctx.Err(), ErrStopped)
	}
	return Exit{}, ctx.Err()
}

// StopRequest says why and how to stop a server.
type StopRequest struct {
	// Cause defaults to [events.CauseRequested].
	Cause events.Cause
	// Signal, if set, is sent instead of closing stdin: SIGINT or SIGHUP as the first
	// rung, or SIGTERM to begin at the second. Windows has no signals and ignores it.
	Signal events.Signal
	// Reason is a few words for the log.
	Reason string
	// Drain lets the requests in flight finish first, for up to so long. Meanwhile
	// [Server.Stopping] is closed and a write with a new request fails with [ErrStopped],
	// but notifications and replies to the server's own requests pass.
	Drain time.Duration
}

func (r StopRequest) validate() error {
	if !slices.Contains([]events.Signal{"", events.SIGINT, events.SIGHUP, events.SIGTERM}, r.Signal) {
		return fmt.Errorf("%w: a stop cannot begin with %q; use SIGINT, SIGHUP or SIGTERM", ErrInvalid, r.Signal)
	}
	return notNegative(setting{"Drain", int64(r.Drain)})
}

// Stop ends the server's whole tree. It closes stdin, then sends SIGTERM, then SIGKILL,
// waiting up to the grace in between. A context that ends hurries it to SIGKILL rather
// than abandoning it. It is safe to repeat, and after the server has ended.
//
// The only failure is [ErrSurvivors].
func (s *Server) Stop(ctx context.Context) error { return s.StopWith(ctx, StopRequest{}) }

// StopWith is Stop with a cause, a drain and a first signal. During a stop, a shorter drain
// (or none) cuts that stop's short, SIGTERM moves the ladder up to that rung, and all else
// is ignored.
func (s *Server) StopWith(ctx context.Context, req StopRequest) error {
	if err := req.validate(); err != nil {
		return err
	}
	stop := lifecycle.Stop{Cause: cmp.Or(req.Cause, events.CauseRequested), Reason: s.safeReason(req.Reason), Drain: req.Drain}
	if platform.HasSignals {
		stop.Signal = req.Signal
	}
	return stopAll(ctx, nil, []*Server{s}, stop)
}

// Fail is Stop for a server that the caller found broken, as by a bad handshake. It
// counts toward the cooldown, also if the server has been stopped already.
func (s *Server) Fail(ctx context.Context, cause error) error {
	req := StopRequest{Cause: events.CauseFailed, Reason: "reported broken by its caller"}
	if cause != nil {
		req.Reason = cause.Error()
	}
	err := s.StopWith(ctx, req)
	if s.stopCause == events.CauseShutdown {
		return err
	}
	closed := s.eng.enter()
	if closed == nil {
		defer s.eng.calls.Done()
		s.postFailure(s.safeReason(req.Reason))
	}
	return err
}

func (s *Server) safeReason(reason string) string { return text.Clip(s.redactor.Text(reason), 1024) }

// stopAll stops servers in parallel, those still starting too. The end of ctx hurries
// them, and the deadline, if there is one, ends the wait.
func stopAll(ctx context.Context, deadline <-chan struct{}, servers []*Server, stop lifecycle.Stop) error {
	for _, s := range servers {
		s.send(stop)
		defer context.AfterFunc(ctx, func() { s.send(lifecycle.Kill{}) })()
	}
	var errs []error
	for _, s := range servers {
		select {
		case <-s.done:
		case <-deadline:
		}
		if wait.Closed(s.done) {
			errs = append(errs, s.err)
		} else {
			errs = append(errs, fmt.Errorf("%s was still being stopped: %w", s.label(), context.DeadlineExceeded))
		}
	}
	return errors.Join(errs...)
}

// Name returns [Spec.Name].
func (s *Server) Name() string { return s.name }

// Scope returns [Spec.Scope].
func (s *Server) Scope() string { return s.scope }

// Usage returns the resident memory of the server's tree in bytes, and the processor time that
// its live processes have used. It reads only those of the tree's last sample, so it is
// cheap, and may miss a process of the last two seconds.
func (s *Server) Usage() (memory uint64, cpu time.Duration) {
	members := []events.Process{s.leader.Process()}
	if sampled := s.sampled.Load(); sampled != nil {
		members = *sampled
	}
	for _, member := range members {
		if p, err := platform.Reread(s.eng.sys.table(), member.Identity); err == nil { // else it has ended
			memory, cpu = memory+p.Memory, cpu+p.CPU
		}
	}
	return memory, cpu
}
