package session

import (
	"bytes"
	"os"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
)

// A connection's opening lasts until the server has answered the handshake. What the client
// sends in it is kept, so that a second copy can have it, or the client be told why none did.

const (
	// maxOpening is how much of it is kept. A stream that sends more unanswered is not MCP.
	maxOpening = 256 << 10
	// requestWait is how long the client has to send a request for an error to answer.
	requestWait = time.Second
	// maxProbes is how many probes are answered in the wait for the handshake.
	maxProbes = 3
)

// opening is what a server has had of the client's before its first reply.
type opening struct {
	pieces []piece
	size   int
	// requeued is set once they wait for another server.
	requeued bool
}

// keep notes a piece that is about to be written.
func (l *link) keep(p piece) {
	if o := &l.opening; l.server == nil || wait.Closed(l.Ready()) {
		o.pieces = nil
	} else if o.size += len(p.data); o.size > maxOpening {
		o.pieces = nil
	} else {
		o.pieces = append(o.pieces, p.clone())
	}
}

// unkeep takes back the last, which the server refused. It reports false if it is too late for that.
func (l *link) unkeep() bool {
	o := &l.opening
	o.pieces = o.pieces[:max(0, len(o.pieces)-1)]
	return !o.requeued
}

// requeue has a server's opening wait for the next, if its exit calls for another try.
func (s *Session) requeue(l *link, exit engine.Exit) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, q := &l.opening, &s.queue
	if !exit.Retry || s.retried || o.size > maxOpening || s.midLine.Load() || !s.awaitQueue(func() bool { return !q.draining }) {
		return false
	}
	for _, p := range o.pieces {
		q.size += len(p.data)
		for _, f := range p.frames {
			s.setup.withdraw(f)
			if f.Method == frames.MethodInitialized {
				s.setup.remove(f.Method, "")
			}
		}
	}
	q.pieces, o.pieces, o.requeued = slices.Concat(o.pieces, q.pieces), nil, true
	return true
}

// copyClient passes on the bytes of a client that has one server, as they come.
func (s *Session) copyClient() {
	var settled *link
	var scanner frames.Scanner
	copyAll(func(data []byte) {
		if settled == nil {
			s.mu.Lock()
			if l := s.link; l != nil && s.queue.empty() && (l.Greeted() || l.opening.size > maxOpening) {
				settled, l.opening.pieces = l, nil
			}
			s.mu.Unlock()
		}
		if settled != nil {
			_ = s.write(settled, data)
			return
		}
		p := piece{data: data, first: true, last: true}
		scanner.Scan(data, func(f frames.Frame) { p.frames = append(p.frames, f) })
		s.fromClient(p)
	}, s.Stdin)
}

// copyServer passes on that server's.
func (s *Session) copyServer(l *link) {
	copyAll(func(p []byte) {
		s.midLine.Store(!bytes.HasSuffix(p, []byte{'\n'}))
		_, _ = s.Stdout.Write(p)
	}, l.server.Stdout())
}

// unanswered says why a server did not answer, with its last words if it never did.
func unanswered(exit engine.Exit, withStderr bool) string {
	why := describe(exit) + " before it answered"
	if exit.Cause == events.CauseNotReady {
		why = "the server did not answer within its --ready-timeout"
	}
	if said := text.LastLines(exit.Stderr); withStderr && said != "" {
		why += "; stderr: " + said
	}
	return why
}

// notStarted words an error for the client, which may show it to a model.
func notStarted(err error) string {
	return "the server could not be started: " + redact.New(os.Environ(), os.Args).Text(err.Error())
}

// Refuse tells a client why it gets no server, in place of [Session.Run] or after that has
// failed at the first start. A read of Stdin may be left pending.
func Refuse(c Config, err error) {
	if c.Explain {
		s := New(Config{Stdin: c.Stdin, Stdout: c.Stdout, Explain: true})
		defer s.left()
		go s.readClient()
		s.explain(notStarted(err), nil)
	}
}

// explainExit tells the client of a last server that left the handshake unanswered.
func (s *Session) explainExit(l *link, exit engine.Exit) {
	if l.Greeted() || exit.Cause == events.CauseClientClosed || exit.Cause == events.CauseClientDied {
		return
	}
	var pending []frames.Frame
	if !s.outlives() { // or else failPending has answered them
		pending = l.Pending()
	}
	s.explain(unanswered(exit, true), pending)
}

// explain answers requests with an error until one has had it whose error a client shows: to
// a client, a failed server/discover only means that it should try initialize.
func (s *Session) explain(why string, pending []frames.Frame) {
	if !s.Explain || s.present.Err() != nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.mu.Lock()
		s.over = true
		s.refuse(piece{frames: pending}, why)
		s.mu.Unlock()
		for range maxProbes + 1 {
			s.failQueue(why)
			if !s.awaitHandshake() {
				return
			}
		}
		s.failQueue(why)
	}()
	wait.Within((maxProbes+2)*requestWait, done) // the client may not be reading
}

// awaitHandshake reports whether more has come from a client that is yet to be told.
func (s *Session) awaitHandshake() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	late := false
	defer time.AfterFunc(requestWait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		late = true
		s.queue.changed.Broadcast()
	}).Stop()
	return s.awaitQueue(func() bool { return s.told || late || len(s.queue.pieces) > 0 }) && len(s.queue.pieces) > 0
}
