package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// linger is how long output may take to be read once the client has left, or the server
	// was stopped for good.
	linger = time.Second
	// signalLead is how long a server has to handle the client's signal before its stdin closes too.
	signalLead = 200 * time.Millisecond
)

// Client is a wrapper's client.
type Client struct {
	// Stdin is not read before the first server has started, unless the session begins dormant.
	// So if that start fails, the wrapper can still hand it to another program.
	Stdin  io.Reader
	Stdout io.WriteCloser
	// HungUp, if set, reports whether the client has closed Stdin, however much is unread.
	HungUp func() bool
	// Explain answers the handshake with an error if no server does, and waits a moment for it.
	Explain bool
	// Warn, if set, tells the person something. It must not block.
	Warn func(message string)
	// OnLogFailure is that of [engine.Policy].
	OnLogFailure func(error) (startAnyway bool)
	// Running, if set, is told before each start and after each end.
	Running func(bool)
}

// phase is how far a session has come. It never goes back.
type phase uint8

const (
	starting    phase = iota // it waits for its first server, and has not read the client
	greeting                 // the client has had no answer to its handshake yet
	established              // it has
	refusing                 // no server will follow, and requests get the reason
)

// Session is a wrapper's connection between its client and one server after another.
type Session struct {
	config
	// clientCtx ends when the client leaves, and inputCtx also when all it sent is passed on.
	clientCtx, inputCtx       context.Context
	cancelClient, cancelInput context.CancelFunc
	stops                     chan engine.StopRequest
	// begun is closed when the client is first read. First is the link at that time, or nil.
	begun chan struct{}
	first *link
	// eof is closed at the end of Stdin.
	eof      chan struct{}
	learners sync.WaitGroup
	seen     catalogue.Seen
	habit    *catalogue.Visit // or nil
	// findShellPath, if set, looks for the fallback of RulePath. Path holds that once it is in use.
	findShellPath func() *shellPath
	path          atomic.Pointer[shellPath]
	framing       framing

	// Of these three locks, a goroutine takes forwarding first, and never holds both the others.
	// forwarding is held by whoever deals with a piece of the client's, so that they stay in order.
	forwarding sync.Mutex
	// speaking is held for the whole of a line to the client.
	speaking sync.Mutex
	// midLine is set while bytes that were copied to the client lack their line end.
	midLine atomic.Bool

	// mu is held to decide, and never during a write. It also guards the links' fields.
	mu      sync.Mutex
	changed sync.Cond
	phase   phase
	link    *link // the latest
	queue   queue
	setup   setup
	views   views
	behind  behind
	// lost says how the process ended whose state the client has yet to hear is gone.
	lost string
}

func (c config) newSession() *Session {
	if c.Warn == nil {
		c.Warn = func(string) {}
	}
	s := &Session{config: c, stops: make(chan engine.StopRequest, 16), begun: make(chan struct{}), eof: make(chan struct{})}
	s.queue.changed = make(chan struct{}, 1)
	s.clientCtx, s.cancelClient = context.WithCancel(context.Background())
	s.inputCtx, s.cancelInput = context.WithCancel(s.clientCtx)
	s.changed.L = &s.mu
	s.framing.known = make(chan struct{})
	if c.Auto == 0 {
		s.framing.settle(false)
	}
	context.AfterFunc(s.inputCtx, s.broadcast)
	return s
}

// outlives reports whether there may be more servers than one, for which the client's lines are read.
func (s *Session) outlives() bool {
	return s.lasting && (!wait.Closed(s.framing.known) || !s.framing.foreign)
}

func (s *Session) broadcast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}

// await waits until a condition holds, which it asks under s.mu. It gives up when the client is
// done, or after the limit unless that is zero.
func (s *Session) await(limit time.Duration, holds func() bool) {
	ctx := s.inputCtx
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
		defer context.AfterFunc(ctx, s.broadcast)()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for !holds() && ctx.Err() == nil {
		s.changed.Wait()
	}
}

// advance needs s.mu held.
func (s *Session) advance(to phase) { s.phase = max(s.phase, to) }

// Leave says that the client has left, and how the server is to be stopped for that.
func (s *Session) Leave(how engine.StopRequest) {
	s.cancelClient()
	select {
	case s.stops <- how:
	default: // enough are waiting
	}
}

// Done is closed once the client will send no more requests.
func (s *Session) Done() <-chan struct{} { return s.inputCtx.Done() }

// Begun reports whether the session has begun to read its client.
func (s *Session) Begun() bool { return wait.Closed(s.begun) }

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

// Run relays until the server's tree is gone for good. It returns the exit that ended the
// session, or nil if that came while there was no server. An error is from the first
// start, or says that a server could not be stopped. A read of Stdin may be left pending.
func (s *Session) Run() (*engine.Exit, error) {
	defer s.awaitLearners()
	defer s.abandonQueue()
	defer s.cancelClient()
	if s.dormant {
		s.begin(nil)
	}
	var last *link
	var startErr error
	for {
		server, err := s.source.Next(s.inputCtx, s.demand)
		switch {
		case err == nil:
			last, startErr = s.attach(server), nil
			s.begin(last)
			err = s.serve(last)
			if err != nil || s.endsWith(last) {
				s.explainExit(last)
				return &last.exit, err
			}
			if s.Auto.has(RuleRetry) && last.failed() && last.phase != requeued {
				s.source.Mended(events.MendRetry, "it "+describeEnd(last.exit))
			}
		case errors.Is(err, engine.ErrOver) && startErr == nil:
			s.explainExit(last)
			return &last.exit, nil
		case errors.Is(err, engine.ErrOver):
			s.explain(notStarted(startErr), nil)
			return nil, startErr
		case !s.Begun() && s.clientCtx.Err() == nil:
			return nil, err
		case s.inputCtx.Err() != nil || errors.Is(err, engine.ErrStopped) || errors.Is(err, engine.ErrClosed):
			wait.Within(linger, inBackground(func() { s.failQueue("the server was stopped") }))
			return nil, nil // a stop is no failure
		default:
			startErr = err
			s.mu.Lock()
			s.behind.due, s.behind.launching = onRequest, false
			s.mu.Unlock()
			s.awaitOutput(inBackground(s.endCheck))
			if errors.Is(err, engine.ErrStart) {
				s.forget()
			}
			if s.Auto.has(RuleRetry) && errors.Is(err, engine.ErrStart) && !errors.Is(err, engine.ErrCooldown) {
				s.source.Mended(events.MendRetry, "it could not be started")
			}
			s.awaitOutput(inBackground(func() { s.failQueue(notStarted(err)) }))
		}
	}
}

// begin starts to read the client, unless the session does already.
func (s *Session) begin(first *link) {
	if s.Begun() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(greeting)
	s.first = first
	close(s.begun)
	go s.readClient()
}

// demand implements [engine.Demand].
func (s *Session) demand() (wanted bool, why string, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase == starting {
		return true, s.why, nil
	}
	if s.behind.due != onRequest {
		return true, s.behind.why, s.queue.changed
	}
	return len(s.queue.pieces) > 0, cmp.Or(s.queue.why, "the client sent a request"), s.queue.changed
}

// endsWith reports whether the client has no use for a server after this one, whatever the policy allows.
func (s *Session) endsWith(l *link) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case l.phase == requeued, l.resting():
		return false
	case wait.Closed(s.Done()), !s.outlives():
		return true
	}
	return s.phase < established && !s.Restart // to the client, its server has not started
}

func inBackground(do func()) (done <-chan struct{}) {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		do()
	}()
	return finished
}

// awaitOutput waits for something that writes to the client, which may have stopped reading.
func (s *Session) awaitOutput(written <-chan struct{}) {
	select {
	case <-written:
	case <-s.clientCtx.Done():
	case <-s.source.Stopped():
	}
	wait.Within(linger, written)
}

// awaitLearners gives the catalogue a moment to be written.
func (s *Session) awaitLearners() { wait.Within(linger, inBackground(s.learners.Wait)) }

// serve sees one server through to the end of its tree and of its output, and sets the link's exit.
func (s *Session) serve(l *link) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go s.tellOfPath(l, s.path.Load()) // before this server's failure can change that
	var exitErr error
	exited := inBackground(func() { l.exit, exitErr = l.server.Wait(ctx) })
	drained := inBackground(func() {
		s.readServer(l)
		<-exited
		s.closeLink(l)
	})
	go s.passOnHangUp(ctx, l)
	go s.passOnStops(ctx, l)

	<-l.server.Stopping()
	s.broadcast()
	// Whatever began the end has given its cause, so this only waits, also for a drain.
	err := l.server.StopWith(context.Background(), engine.StopRequest{Drain: math.MaxInt64})
	if err != nil { // a survivor may never exit, nor let go of the pipe
		defer time.AfterFunc(linger, cancel).Stop()
		<-exited
		wait.Within(linger, drained)
	} else {
		<-exited
		s.awaitOutput(drained)
	}
	_ = l.server.Stdout().Close()
	if exitErr == nil {
		s.warnOfExit(l.exit)
	}
	if s.Running != nil {
		s.Running(false)
	}
	return cmp.Or(err, exitErr)
}

// warnOfExit tells the person of an end that the server's status would not explain.
func (s *Session) warnOfExit(exit engine.Exit) {
	switch name := s.spec.Name; {
	case exit.Code == nil && exit.Signal == "":
		s.Warn(name + " " + text.DescribeExit(nil, ""))
	case exit.Cause == events.CauseNotReady:
		s.Warn(fmt.Sprintf("%s was stopped because it did not reply within %s", name, s.spec.ReadyTimeout))
	case overLimit(exit) && !s.Restart && !s.Auto.has(RuleRetry): // else the standby says so
		s.Warn(name + " was stopped because " + exit.Reason)
	}
}

// overLimit reports whether mcplc ended a server in the middle of its work, which no
// client could tell from the status.
func overLimit(exit engine.Exit) bool {
	return exit.Cause == events.CauseMemory || exit.Cause == events.CauseHung
}

// readServer passes the server's output on. One that lives on without it is replaced, or
// else the client gets to see that.
func (s *Session) readServer(l *link) {
	s.framing.await(l.server.Stopping())
	if s.outlives() && s.Auto.has(RuleNoise) {
		s.divertNoise(l)
	}
	if s.outlives() {
		readPieces(l.server.Stdout(), func(p piece) { s.fromServer(l, p) })
	} else {
		s.copyServer(l)
	}
	switch {
	case wait.Closed(l.server.Stopping()):
	case s.Restart || s.Auto.has(RuleRetry):
		l.stop(events.CauseFailed, "it closed its stdout")
	default:
		_ = s.Stdout.Close()
	}
}

// readClient passes on all that the client sends, and then its hang-up.
func (s *Session) readClient() {
	stdin := s.Stdin
	if s.Auto != 0 {
		stdin = s.framing.sniff(stdin)
	}
	if s.outlives() {
		readPieces(stdin, s.fromClient)
	} else {
		s.copyClient(stdin)
	}
	close(s.eof)
	s.await(answerLimit, func() bool {
		return len(s.queue.pieces)+len(s.behind.deferred) == 0 && (s.link == nil || s.link.phase != learning)
	})
	s.cancelInput()
}

// passOnHangUp closes the server's stdin after the client's, and stops the server once
// it has answered.
func (s *Session) passOnHangUp(ctx context.Context, l *link) {
	select {
	case <-s.Done():
	case <-ctx.Done():
		return
	}
	if s.clientCtx.Err() != nil {
		select { // a client may signal first, and close afterwards
		case <-s.eof:
			ended := wait.Within(signalLead, ctx.Done())
			if !ended {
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
	l.stop(events.CauseClientClosed, "the client closed stdin")
}

// passOnStops acts on the client's signals and on its death. Errors of a stop, here and
// elsewhere, reach serve's own call.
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

// say writes whole lines of the session's own to the client.
func (s *Session) say(lines []byte) {
	if len(lines) == 0 {
		return
	}
	s.speaking.Lock()
	defer s.speaking.Unlock()
	midLine := s.midLine.Swap(false)
	if midLine {
		lines = append([]byte{'\n'}, lines...)
	}
	_, _ = s.Stdout.Write(lines)
}
