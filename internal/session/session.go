// Package session is a client's connection to a server. It carries their bytes, ends the
// server when the client is done with it, and on request outlives it: then it starts one
// server after another, and stands in while there is none.
package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// answerLimit is how long requests may take to be answered once stdin has closed.
	answerLimit = 30 * time.Second
	// linger is how long output may take to be read by a client that has left.
	linger = time.Second
	// signalLead is how long a server has to handle the client's signal before its stdin closes too.
	signalLead = 200 * time.Millisecond
	// maxUnusedRestarts ends a crash loop that no request is waiting on. The next one resumes it.
	maxUnusedRestarts = 5
)

// Server is what a session needs of an [engine.Server]. Its Stdin is [frames.Tracked].
type Server interface {
	Stdin() io.WriteCloser
	Stdout() io.ReadCloser
	Stopping() <-chan struct{}
	Processes() ([]events.Process, error)
	SetIdleTimeout(time.Duration)
	StopWith(context.Context, engine.StopRequest) error
	Wait(context.Context) (engine.Exit, error)
}

// Config describes one client's connection.
type Config struct {
	// Stdin is not read before the first server has started, unless Dormant is set, so
	// until then the caller can still hand it to another program.
	Stdin  io.Reader
	Stdout io.WriteCloser
	// HungUp, if set, reports whether the client has closed Stdin, however much is unread.
	HungUp func() bool
	// Start starts a copy of the server, for a reason. Its context ends when the client leaves.
	Start func(ctx context.Context, why string) (Server, error)
	// Dormant begins with no server. The first request that needs one starts it. Otherwise
	// Why is the reason for the first start.
	Dormant bool
	Why     string
	// Lazy keeps the connection for a later server, as Restart and Idle do.
	Lazy bool
	// Catalogue, if set, answers what it can in place of a server, and learns from each.
	Catalogue *catalogue.Catalogue
	// Stopped, if set, returns a channel that is closed once no further server is to start.
	Stopped func() <-chan struct{}
	// Woken, if set, returns a channel that receives when a dormant server is to start.
	Woken func() <-chan struct{}
	// Restart replaces a server that dies.
	Restart bool
	// Idle, if not zero, stops a server that is unused for so long, until the next request.
	Idle time.Duration
	// Explain answers the handshake with an error if no server does, and waits a moment for it.
	Explain bool
	// Warn tells the person something. It must not block.
	Warn func(message string)
}

// Session is one client's connection.
type Session struct {
	Config
	// present ends when the client leaves, and sending also when all it sent is passed on.
	present, sending context.Context
	left, hangUp     context.CancelFunc
	// stopped ends with sending, or when the server is stopped for good.
	stopped     context.Context
	stopForGood context.CancelFunc
	learners    sync.WaitGroup
	stops       chan engine.StopRequest
	// begun is closed once first is set, or stays nil.
	begun chan struct{}
	first *link
	// eof is closed at the end of Stdin.
	eof chan struct{}
	// speaking is held for the whole of a line to the client, and never taken under mu.
	speaking sync.Mutex
	// midLine is set while bytes that were copied to the client lack their line end.
	midLine atomic.Bool

	mu sync.Mutex // also guards the links' fields
	// link is the latest, and target the one that got the start of the client's latest line.
	link, target *link
	queue        queue
	setup        setup
	views        map[catalogue.Client]*view
	// main is the view of the client as it has settled on an era.
	main *view
	// discovered is set once server/discover has succeeded.
	discovered bool
	// changedTools says, by tool, why the next call of it is refused.
	changedTools map[string]string
	// roots is as in [catalogue.Entry].
	roots time.Duration
	// woken is set from a restart request until the start that follows it.
	woken bool
	// listed has the lists that the client has asked for, in a session that does not learn.
	listed map[string]bool
	asked  int // counts the session's own requests
	// retried is set while the server is a second try. told is set once a request of weight
	// has had an error, and over once no server will follow.
	retried, told, over bool
}

// New returns a session that is ready to [Session.Run].
func New(c Config) *Session {
	s := &Session{
		Config: c, stops: make(chan engine.StopRequest, 16), begun: make(chan struct{}), eof: make(chan struct{}),
		views: map[catalogue.Client]*view{}, changedTools: map[string]string{}, listed: map[string]bool{},
	}
	s.present, s.left = context.WithCancel(context.Background())
	s.sending, s.hangUp = context.WithCancel(s.present)
	s.stopped, s.stopForGood = context.WithCancel(s.sending)
	s.queue.changed.L = &s.mu
	for _, ctx := range []context.Context{s.sending, s.stopped} {
		context.AfterFunc(ctx, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.queue.changed.Broadcast()
		})
	}
	return s
}

// Leave says that the client has left, and how the server is to be stopped for that.
func (s *Session) Leave(how engine.StopRequest) {
	s.left()
	select {
	case s.stops <- how:
	default: // enough are waiting
	}
}

// Done is closed once the client will send no more requests.
func (s *Session) Done() <-chan struct{} { return s.sending.Done() }

// AwaitFirstReply returns once the client has no reason to be silent: it says nothing
// while it waits for a slow server's first reply.
func (s *Session) AwaitFirstReply() {
	select {
	case <-s.begun:
	case <-s.Done():
		return
	}
	if s.first != nil {
		select {
		case <-s.first.Ready():
		case <-s.first.Quiet():
		case <-time.After(answerLimit):
		case <-s.Done():
		}
	}
}

// outlives reports whether there may be more servers than one.
func (s *Session) outlives() bool { return s.Dormant || s.Lazy || s.Restart || s.Idle > 0 }

// Run relays until the server's tree is gone for good. It returns the exit that ended the
// session, or nil if that came while there was no server. An error is from the first
// start, or says that a server could not be stopped. A read of Stdin may be left pending.
func (s *Session) Run() (*engine.Exit, error) {
	defer s.awaitLearners()
	defer s.left()
	if !s.Dormant {
		server, err := s.Start(s.present, s.Why)
		if err != nil && s.present.Err() != nil {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		s.first = s.attach(server, false)
	}
	close(s.begun)
	go s.readClient()
	if s.Stopped != nil {
		stopped := s.Stopped()
		go func() {
			select {
			case <-stopped:
				s.stopForGood()
			case <-s.Done():
			}
		}()
	}

	if s.Woken != nil {
		go s.passOnWakes(s.Woken())
	}

	why := "" // for the next start, if that is not to wait for a request
	for l, unused := s.first, 0; ; l = nil {
		if l == nil {
			var err error
			l, err = s.startNext(why)
			if l == nil {
				return nil, err
			}
		}
		exit, err := s.serve(l)
		unused++
		if l.Used() {
			unused = 0
		}
		died := exit.Cause == "" || exit.Cause.Failure()
		s.mu.Lock()
		s.retried = l.opening.requeued
		s.mu.Unlock()
		why = ""
		switch {
		case err == nil && s.retried:
			why = "the last try met an earlier copy that was still ending"
		case err == nil && exit.Cause == events.CauseIdle:
		case err == nil && exit.Cause == events.CauseRestart:
			s.wake()
		case err != nil || wait.Closed(s.Done()) || !died || !s.Restart:
			s.explainExit(l, exit)
			return &exit, err
		case l.Served() && exit.Cause == "" && exit.Code != nil && *exit.Code == 0: // as some do after each call
			why = describe(exit)
		case unused >= maxUnusedRestarts:
			s.Warn(describe(exit) + " again; the next request will restart it")
		default:
			s.Warn(describe(exit) + "; restarting it")
			why = describe(exit)
		}
	}
}

func describe(exit engine.Exit) string {
	switch {
	case exit.Cause == events.CauseRestart:
		return "the server was restarted"
	case overLimit(exit):
		return "the server was stopped (" + exit.Reason + ")"
	}
	return "the server " + text.DescribeExit(exit.Code, exit.Signal)
}

// overLimit reports whether mcplc ended a server in the middle of its work, which no
// client could tell from the status.
func overLimit(exit engine.Exit) bool {
	return exit.Cause == events.CauseMemory || exit.Cause == events.CauseHung
}

// awaitLearners gives the catalogue a moment to be written.
func (s *Session) awaitLearners() {
	done := make(chan struct{})
	go func() {
		s.learners.Wait()
		close(done)
	}()
	wait.Within(linger, done)
}

// startNext starts a server, now if there is a reason, or else when a request needs it. It
// returns nil if the client is done first, or the server is stopped for good. Only a session that
// does not outlive its server ends for an error.
func (s *Session) startNext(why string) (*link, error) {
	for came := true; ; why = "" {
		if why == "" {
			why, came = s.awaitRequest()
		}
		if !came {
			return nil, nil
		}
		var server Server
		err := s.stopped.Err()
		if err == nil {
			server, err = s.Start(s.stopped, why)
		}
		s.mu.Lock()
		restarted := s.woken
		s.woken = false
		s.mu.Unlock()
		switch {
		case err == nil:
			return s.attach(server, restarted), nil
		case s.stopped.Err() != nil || errors.Is(err, engine.ErrStopped):
			s.failQueue("the server was stopped")
			return nil, nil //nolint:nilerr // a stop is no failure
		case !s.outlives():
			s.explain(notStarted(err), nil)
			return nil, err
		case errors.Is(err, engine.ErrStart):
			s.forget()
		}
		s.Warn(err.Error() + "; the next request will try again")
		s.failQueue(notStarted(err))
	}
}

// serve sees one server through to the end of its tree and of its output.
func (s *Session) serve(l *link) (engine.Exit, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var exit engine.Exit
	var exitErr error
	exited, drained := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(exited)
		exit, exitErr = l.server.Wait(ctx)
	}()
	go func() {
		defer close(drained)
		s.readServer(l)
		<-exited
		if !s.requeue(l, exit) && (s.outlives() || overLimit(exit) && l.Greeted()) {
			s.failPending(l, exit)
		}
	}()
	go s.passOnHangUp(ctx, l)
	go s.passOnStops(ctx, l)

	// Whatever began the end has given its cause, so this only waits, also for a drain.
	<-l.server.Stopping()
	err := l.server.StopWith(context.Background(), engine.StopRequest{Drain: math.MaxInt64})
	clientGone := s.present.Done()
	if err != nil { // a survivor may never exit, nor let go of the pipe
		clientGone = l.server.Stopping()
		defer time.AfterFunc(linger, cancel).Stop()
	}
	<-exited
	select {
	case <-drained:
	case <-clientGone:
		wait.Within(linger, drained)
	}
	_ = l.server.Stdout().Close()
	return exit, cmp.Or(err, exitErr)
}

// readServer passes the server's output on. One that lives on without it is replaced, or
// else the client gets to see that.
func (s *Session) readServer(l *link) {
	if s.outlives() {
		readPieces(l.server.Stdout(), func(p piece) { s.fromServer(l, p) })
	} else {
		s.copyServer(l)
	}
	switch {
	case wait.Closed(l.server.Stopping()):
	case s.Restart:
		_ = l.stop(events.CauseFailed, "it closed its stdout")
	default:
		_ = s.Stdout.Close()
	}
}

// readClient passes on all that the client sends, and then its hang-up.
func (s *Session) readClient() {
	if s.outlives() {
		readPieces(s.Stdin, s.fromClient)
	} else {
		s.copyClient()
	}
	close(s.eof)
	defer time.AfterFunc(answerLimit, s.hangUp).Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitQueue(func() bool { return s.queue.empty() && (s.link == nil || !s.link.holding) })
	s.hangUp()
}

// passOnHangUp closes the server's stdin after the client's, and stops the server once
// it has answered. Errors of a stop, here and elsewhere, reach serve's own call.
func (s *Session) passOnHangUp(ctx context.Context, l *link) {
	select {
	case <-s.Done():
	case <-ctx.Done():
		return
	}
	if s.present.Err() != nil {
		select { // a client may signal first, and close afterwards
		case <-s.eof:
			if !wait.Within(signalLead, ctx.Done()) {
				_ = l.server.Stdin().Close()
			}
		case <-ctx.Done():
		}
		return
	}
	if quiet := l.Quiet(); !wait.Closed(quiet) || wait.Closed(l.server.Stopping()) {
		_ = l.server.Stdin().Close()
		select {
		case <-quiet:
		case <-time.After(answerLimit):
			s.Warn("the server is stopped with a request unanswered, " + answerLimit.String() + " after stdin closed; keep stdin open until the answer has come")
		case <-l.server.Stopping():
			return
		}
	}
	_ = l.stop(events.CauseClientClosed, "the client closed stdin")
}

// passOnStops acts on the client's signals and on its death.
func (s *Session) passOnStops(ctx context.Context, l *link) {
	for {
		select {
		case how := <-s.stops:
			go func() { _ = l.server.StopWith(context.Background(), how) }()
		case <-ctx.Done():
			return
		}
	}
}

func (s *Session) say(lines []byte) {
	if len(lines) > 0 {
		s.speaking.Lock()
		defer s.speaking.Unlock()
		if s.midLine.Swap(false) {
			lines = append([]byte{'\n'}, lines...)
		}
		_, _ = s.Stdout.Write(lines)
	}
}
