package relay

import (
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
)

// handshakeLimit is how long a new server may take to answer the repeated handshake.
const handshakeLimit = time.Minute

// link is a session's tie to one server. It exists before the server does, so
// that a request has something to wait for.
type link struct {
	session *session
	wanted  chan struct{}    // closed once a line waits for it
	decided chan struct{}    // closed once it is up or has failed
	greeted chan frames.Kind // the reply to the repeated handshake

	server  Server
	failure string // why requests get an error, once they do
	retired bool   // it is being stopped for being idle
	writing bool   // a line of the client's is on its way
	used    bool   // the client has sent it a request other than a probe

	pending  requests // the client's, not answered yet
	asked    requests // the server's, not answered yet
	repeated requests // the setup's, whose replies the client has had already
}

// requests is a bounded list, oldest first.
type requests []frames.Frame

func (r *requests) add(f frames.Frame) {
	if len(*r) == frames.MaxInFlight {
		*r = (*r)[1:]
	}
	*r = append(*r, f)
}

func (r *requests) take(id frames.ID) (f frames.Frame, ok bool) {
	i := slices.IndexFunc(*r, func(f frames.Frame) bool { return f.ID == id })
	if i < 0 {
		return f, false
	}
	f = (*r)[i]
	*r = slices.Delete(*r, i, i+1)
	return f, true
}

func newLink(s *session) *link {
	return &link{session: s, wanted: make(chan struct{}), decided: make(chan struct{}), greeted: make(chan frames.Kind, 1)}
}

// begin ties the link to its server and returns the steps to repeat to it. It needs the session's lock.
func (l *link) begin(server Server) []step {
	l.server = server
	var steps []step
	for _, st := range l.session.setup {
		steps = append(steps, *st)
		if st.Kind == frames.Request && st.Method != frames.MethodListen {
			l.repeated.add(st.Frame)
		}
	}
	return steps
}

// repeat tells the server what its predecessors were told, and then lets requests through.
func (l *link) repeat(steps []step) {
	for _, st := range steps {
		if _, err := l.server.Stdin().Write(st.line); err != nil {
			l.giveUp("it does not read its stdin")
			return
		}
		if st.Method != frames.MethodInitialize {
			continue
		}
		select {
		case reply := <-l.greeted:
			if reply == frames.Error {
				l.giveUp("it refused the repeated handshake")
				return
			}
		case <-time.After(handshakeLimit):
			l.giveUp("it did not answer the repeated handshake within " + handshakeLimit.String())
			return
		case <-l.server.Stopping():
			return
		}
	}
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	l.decide("")
}

// giveUp stops a server that is of no use, unless it turns out to be ending anyway.
func (l *link) giveUp(reason string) {
	select {
	case <-l.server.Stopping():
	case <-time.After(linger):
		_ = l.server.End(events.CauseFailed, "", reason) // serve reports the error
	}
}

// decide ends the wait for the link, with a failure or without. It needs the session's lock.
func (l *link) decide(failure string) {
	if failure != "" {
		l.failure = failure
	}
	if s := l.session; s.next == l {
		s.current, s.next = l, newLink(s)
		close(l.decided)
	}
}

// up reports whether a decided link takes new lines. It needs the session's lock.
func (l *link) up() bool { return l.failure == "" && !l.retired && !closed(l.server.Stopping()) }

func (l *link) retire() bool {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	l.retired = closed(l.decided) && !l.writing && len(l.pending) == 0
	return l.retired
}

func (l *link) wasUsed() bool {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	return l.used
}

// settle closes what the server's end left open, on both sides.
func (l *link) settle(exit Exit) {
	s, why := l.session, "the server "+exit.Account
	var lines []byte
	s.mu.Lock()
	l.decide(why + " before it answered")
	for _, f := range l.pending {
		s.setup.answered(frames.Frame{Kind: frames.Error, ID: f.ID})
		lines = append(lines, errorLine(f.ID, l.failure)...)
	}
	for _, f := range l.asked {
		if !f.Probe() {
			lines = append(lines, cancelLine(f.ID, why)...)
		}
	}
	l.pending, l.asked = nil, nil
	s.mu.Unlock()
	if lines != nil {
		s.say(lines)
	}
}
