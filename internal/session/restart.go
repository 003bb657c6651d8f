package session

import (
	"context"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

// passOnWakes acts on the restarts that are asked of a dormant server.
func (s *Session) passOnWakes(woken <-chan struct{}) {
	for {
		select {
		case <-woken:
			s.wake()
		case <-s.Done():
			return
		}
	}
}

// wake has a server started without waiting for a request, unless one has just been.
func (s *Session) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.woken = s.link == nil || wait.Closed(s.link.server.Stopping())
	s.queue.changed.Broadcast()
}

// announceAll tells the client to ask again for its lists. A restart often brings new
// code, and a session that does not learn cannot tell what has changed.
func (s *Session) announceAll(l *link, modern bool) {
	s.mu.Lock()
	lines := s.announce(&view{client: catalogue.Client{Modern: modern}, listed: s.listed}, nil, true)
	listed := len(s.listed) > 0
	s.mu.Unlock()
	s.say(lines)
	if modern && listed { // with no handshake, nothing else shows that the server is up
		ctx, cancel := context.WithTimeout(s.sending, toolsLimit)
		defer cancel()
		method, params := l.ProbeRequest()
		_, _ = s.ask(ctx, l, method, []byte(params))
	}
}

// endsListen reports whether a server's message closes one of the subscriptions.
func (s *setup) endsListen(f frames.Frame) bool {
	id := f.Cancels
	if f.Reply() {
		id = f.ID
	}
	return s.find(frames.MethodListen, string(id)) != nil
}
