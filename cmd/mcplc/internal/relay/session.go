package relay

import (
	"io"
	"sync"

	"github.com/mcplc/mcplc/internal/frames"
)

// session is a client's connection that outlives its servers. It routes each of
// the client's lines to the server of the moment, and stands in while there is none.
type session struct {
	client *client
	ended  chan struct{}
	// speaking is held for the whole of a line to the client, and never taken under mu.
	speaking sync.Mutex

	mu         sync.Mutex // also guards the links' fields
	current    *link      // the latest that was up, or nil
	next       *link      // what a request waits for when current is down
	setup      setup
	discovered []byte // the result of the latest server/discover
}

func newSession(c *client) *session {
	s := &session{client: c, ended: make(chan struct{})}
	s.next = newLink(s)
	return s
}

func (s *session) close() { close(s.ended) }

// wanted is closed once a request waits for the next server.
func (s *session) wanted() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next.wanted
}

// attach makes a server the next one. Requests reach it once it has been set up.
func (s *session) attach(server Server) *link {
	s.mu.Lock()
	l := s.next
	steps := l.begin(server)
	s.mu.Unlock()
	go l.repeat(steps)
	return l
}

// refuse fails the request that waits for the next server.
func (s *session) refuse(why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next.decide(why)
}

func (s *session) say(line []byte) {
	s.speaking.Lock()
	defer s.speaking.Unlock()
	_, _ = s.client.Write(line)
}

// fromClient routes the client's lines until they end.
func (s *session) fromClient(in io.Reader) {
	var l *link
	readPieces(in, func(p piece) {
		if p.first {
			l = s.route(p)
		}
		if l != nil {
			l.send(p)
		}
	})
}

// route returns the link that a line belongs to, after waiting for it if need
// be, or nil if the line has been dealt with.
func (s *session) route(p piece) *link {
	s.mu.Lock()
	l := s.current
	if l != nil && l.up() {
		l.writing = true
		s.mu.Unlock()
		return l
	}
	if l != nil {
		if answer, done := s.standIn(p); done {
			s.mu.Unlock()
			if answer != nil {
				s.say(answer)
			}
			return nil
		}
	}
	l = s.next
	l.writing = true
	if !closed(l.wanted) {
		close(l.wanted)
	}
	s.mu.Unlock()
	select {
	case <-l.decided:
		return l
	case <-s.ended:
		return nil
	}
}

// standIn deals with a line that is not worth starting a server for.
func (s *session) standIn(p piece) (answer []byte, done bool) {
	switch f, _ := p.only(); {
	case f.Method == frames.MethodPing && f.ID != "":
		return resultLine(f.ID, []byte("{}")), true
	case f.Method == frames.MethodDiscover && f.ID != "" && s.discovered != nil:
		return resultLine(f.ID, s.discovered), true
	case f.Kind == frames.Notification && s.next.server == nil:
		s.setup.note(f, p.data)
		return nil, true
	case !p.last || s.next.server != nil:
		return nil, false // the server that is being set up may have asked for it
	}
	for _, f := range p.frames {
		if f.Kind == frames.Request {
			return nil, false
		}
	}
	return nil, true
}
