package engine

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/engine/internal/redact"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/platform"
)

// Server is one instance of a server, from its spawn until its tree is gone.
type Server struct {
	subject
	eng *Engine

	// These are set while it starts, and fixed once started is closed.
	cleanup     events.Cleanup
	fingerprint events.Fingerprint
	redactor    *redact.Redactor
	child       platform.Child // nil if adopted
	leader      *platform.Leader
	tree        *platform.Tree
	born        time.Time
	frames      *frames.Tracker
	stdin       *stdin
	stdout      *stdout
	stderr      *stderr

	// Its milestones, each closed once.
	started  chan struct{} // the start has succeeded or failed
	stopping chan struct{} // a stop was asked for, or the leader has ended
	ended    chan struct{} // the leader has ended, and that is posted to the log
	judged   chan struct{} // exit is final
	done     chan struct{} // the tree is gone, or was given up; err is final
	// terminate skips the ladder's first rung, and hurry all but its last.
	terminate, hurry signal

	released sync.Once
	touched  atomic.Pointer[time.Time]

	mu   sync.Mutex
	stop StopRequest // the first; its Cause is empty if there was none
	// asked is set once it is clear that the server had not ended before that request.
	asked  bool
	intent uint64 // the seq of the event that opened the instance
	memory uint64
	told   []events.Event
	exit   Exit
	err    error
}

// signal is a context that is cancelled to give a signal, any number of times.
type signal struct {
	context.Context
	give context.CancelFunc
}

func newSignal() signal {
	ctx, give := context.WithCancel(context.Background())
	return signal{ctx, give}
}

// Exit is how a server's leader ended.
type Exit struct {
	// Code or Signal is set, or neither if nobody saw the status.
	Code   *int
	Signal events.Signal
	// Cause is why it was stopped, by this or another process, and empty if it ended
	// unasked.
	Cause events.Cause
	// Stderr is the end of its stderr, without secrets.
	Stderr     string
	Unanswered []events.Request
	Uptime     time.Duration
}

// ID returns the instance's id in the log.
func (s *Server) ID() events.InstanceID { return s.id }

// PID returns the leader's pid.
func (s *Server) PID() int { return s.leader.PID }

// Stdin returns the server's input. Closing it only closes the pipe; Stop makes sure
// of the end. An adopted server's takes nothing.
func (s *Server) Stdin() io.WriteCloser { return s.stdin }

// Stdout returns the server's output. It ends once the tree is gone and all was read,
// and need not be closed. An adopted server's is empty.
func (s *Server) Stdout() io.ReadCloser { return s.stdout }

// Ready is closed when the server's first JSON-RPC reply has been read.
func (s *Server) Ready() <-chan struct{} { return s.frames.Ready() }

// InFlight returns the requests that the server has not answered, oldest first.
func (s *Server) InFlight() []events.Request { return s.frames.InFlight() }

// Quiet returns a channel that is closed once no request is in flight, maybe now.
func (s *Server) Quiet() <-chan struct{} { return s.frames.Quiet() }

// LastActivity returns when the server was last used. A liveness probe is no use.
func (s *Server) LastActivity() time.Time {
	last := s.frames.LastActivity()
	if touched := s.touched.Load(); touched != nil && touched.After(last) {
		return *touched
	}
	return last
}

// Touch counts as use, for a caller that is about to send a request. Unless
// [Server.Stopping] is closed afterwards, a whole [Spec.IdleTimeout] lies ahead.
func (s *Server) Touch() {
	s.stdin.mu.Lock()
	defer s.stdin.mu.Unlock()
	s.touched.Store(new(time.Now()))
}

// Stopping is closed when a stop begins or the leader ends.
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
	s.mu.Lock()
	defer s.mu.Unlock()
	if isClosed(s.judged) {
		return s.exit, nil
	}
	return Exit{}, cmp.Or(s.err, ctx.Err(), ErrStopped)
}
