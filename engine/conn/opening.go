package conn

import (
	"bytes"
	"io"
	"os"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/lifecycle"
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

// opening is what a server has had of the client's before its first reply. It is under the
// session's forwarding lock.
type opening struct {
	pieces []piece
	size   int
}

// keep notes a piece that the server has been sent.
func (o *opening) keep(l *link, p piece) {
	if wait.Closed(l.Ready()) {
		o.pieces = nil
		return
	}
	o.size += len(p.data)
	if o.size > maxOpening {
		o.pieces = nil
	} else {
		o.pieces = append(o.pieces, p.clone())
	}
}

func (o *opening) hasCall() bool {
	return slices.ContainsFunc(o.pieces, func(p piece) bool { return slices.ContainsFunc(p.frames, frames.Frame.Call) })
}

// requeue has a server's opening wait for the next, if its exit calls for another try.
func (s *Session) requeue(l *link) bool {
	var other *shellPath
	if !l.exit.Retry || l.server.Follows() == lifecycle.Overlapped {
		other = s.untriedPath(l)
		if other == nil {
			return false
		}
	}
	s.forwarding.Lock()
	defer s.forwarding.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	o, q := &l.opening, &s.queue
	if o.size > maxOpening || s.midLine.Load() || s.inputCtx.Err() != nil {
		return false
	}
	if other != nil {
		if o.hasCall() { // it may have been run
			return false
		}
		s.path.Store(other)
		s.source.TryAgain("it had failed with the client's PATH")
	}
	for i, p := range o.pieces {
		s.beginWaits(&o.pieces[i])
		q.size += len(p.data)
		for _, f := range p.frames {
			s.setup.withdraw(f)
			if f.Method == frames.MethodInitialized {
				s.setup.remove(f.Method, "")
			}
		}
	}
	q.pieces, o.pieces, l.phase = slices.Concat(o.pieces, q.pieces), nil, requeued
	return true
}

// copyClient passes on the bytes of a client that has one server, as they come.
func (s *Session) copyClient(stdin io.Reader) {
	var settled *link
	var scanner frames.Scanner
	copyAll(func(data []byte) {
		if settled == nil {
			settled = s.settledLink()
		}
		if settled != nil {
			_ = s.write(settled, data)
			return
		}
		p := piece{data: data, first: true, last: true}
		scanner.Scan(data, func(f frames.Frame) { p.frames = append(p.frames, f) })
		s.fromClient(p)
	}, stdin)
}

// settledLink returns the link once its opening is over, and until then nil.
func (s *Session) settledLink() *link {
	s.forwarding.Lock()
	defer s.forwarding.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.link
	if l == nil || len(s.queue.pieces) > 0 || !l.Greeted() && l.opening.size <= maxOpening {
		return nil
	}
	l.opening.pieces = nil
	return l
}

// copyServer passes on that server's.
func (s *Session) copyServer(l *link) {
	copyAll(func(p []byte) {
		s.midLine.Store(!bytes.HasSuffix(p, []byte{'\n'}))
		_, _ = s.Stdout.Write(p)
	}, l.server.Stdout())
}

func describeEnd(exit engine.Exit) string {
	return text.DescribeEnd(exit.Code, exit.Signal, exit.Cause, exit.Reason)
}

func describe(exit engine.Exit) string { return "the server " + describeEnd(exit) }

// unanswered says why a server did not answer, with its last words if it never did.
func (s *Session) unanswered(exit engine.Exit, withStderr bool) string {
	why := describe(exit) + " before it answered"
	if exit.Cause == events.CauseNotReady {
		why = "the server did not answer within its --ready-timeout of " + s.spec.ReadyTimeout.String()
	}
	if exit.Advice != "" {
		why += "; " + exit.Advice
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
// failed without having begun. A read of Stdin may be left pending.
func Refuse(client Client, err error) {
	if client.Explain {
		s := config{Client: client}.newSession()
		defer s.cancelClient()
		go s.readClient()
		s.explain(notStarted(err), nil)
	}
}

// explainExit tells the client of a last server that left the handshake unanswered.
func (s *Session) explainExit(l *link) {
	if l.Greeted() || l.exit.Cause == events.CauseClientClosed || l.exit.Cause == events.CauseClientDied {
		return
	}
	var pending []frames.Frame
	if !s.outlives() { // or else closeLink has answered them
		pending = l.Pending()
	}
	s.explain(s.unanswered(l.exit, true), pending)
}

// explain answers requests with an error until one has had it whose error a client shows: to
// a client, a failed server/discover only means that it should try initialize.
func (s *Session) explain(why string, pending []frames.Frame) {
	if !s.Explain || s.clientCtx.Err() != nil {
		return
	}
	explained := inBackground(func() {
		s.mu.Lock()
		s.advance(refusing)
		lines := s.errorLines(pending, why)
		s.mu.Unlock()
		s.say(lines)
		for range maxProbes + 2 {
			s.failQueue(why)
			more := false
			s.await(requestWait, func() bool {
				more = len(s.queue.pieces) > 0
				return more || s.queue.errorSent
			})
			if !more {
				return
			}
		}
	})
	wait.Within((maxProbes+2)*requestWait, explained) // the client may not be reading
}
