package relay

import (
	"bytes"
	"slices"

	"github.com/mcplc/mcplc/internal/frames"
)

// send passes a piece of the client's to the server, or fails its requests if that is gone.
func (l *link) send(p piece) {
	s := l.session
	s.mu.Lock()
	failure, deliver := l.failure, l.failure == ""
	if deliver {
		deliver = l.noteSent(p)
	}
	s.mu.Unlock()

	if deliver {
		_, _ = l.server.Stdin().Write(p.data) // if it has ended, settle answers
	}
	for _, f := range p.frames {
		if failure != "" && f.Kind == frames.Request && f.ID != "" {
			s.say(errorLine(f.ID, failure))
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	l.writing = !p.last
}

// noteSent reports whether the piece is meant for this server.
func (l *link) noteSent(p piece) bool {
	only, alone := p.only()
	if alone {
		l.session.setup.note(only, p.data)
	}
	for _, f := range p.frames {
		switch {
		case f.Reply() && f.ID != "":
			if _, asked := l.asked.take(f.ID); !asked && alone {
				return false // it answers an earlier server
			}
		case f.Method == frames.MethodCancelled:
			l.pending.take(f.Cancels)
		case f.ID != "" && f.Method != frames.MethodListen:
			l.pending.add(f)
			l.used = l.used || !f.Probe()
		}
	}
	return true
}

// carry passes the server's lines to the client, but for those that would give a restart away.
func (l *link) carry() {
	s := l.session
	var visible bool
	readPieces(l.server.Stdout(), func(p piece) {
		s.mu.Lock()
		if p.first {
			visible = l.visible(p)
		}
		if visible {
			l.noteReceived(p)
		}
		s.mu.Unlock()
		if !visible {
			return
		}
		if p.first {
			s.speaking.Lock()
		}
		_, _ = s.client.Write(p.data)
		if p.last {
			if !bytes.HasSuffix(p.data, []byte{'\n'}) {
				_, _ = s.client.Write([]byte{'\n'}) // more may follow from the next server
			}
			s.speaking.Unlock()
		}
	})
}

// visible decides by its first piece whether the client is to see a line.
func (l *link) visible(p piece) bool {
	f, _ := p.only()
	switch {
	case p.torn:
		return false
	case f.Reply():
		if repeated, ok := l.repeated.take(f.ID); ok {
			if repeated.Method == frames.MethodInitialize {
				l.greeted <- f.Kind
			}
			return false
		}
	case f.Kind == frames.Request && !closed(l.decided) && f.Method == frames.MethodPing:
		// The client's answer would queue behind the request that waits for this server.
		go func() { _, _ = l.server.Stdin().Write(resultLine(f.ID, []byte("{}"))) }()
		return false
	case f.Method == methodAcknowledged && !l.retired:
		return l.session.setup.acknowledged(frames.ParseID(detailsOf(p.data).Params.Meta.Subscription))
	}
	// On its way out a server closes the subscriptions, which its successor will take over.
	return !l.retired
}

func (l *link) noteReceived(p piece) {
	s := l.session
	for _, f := range p.frames {
		switch {
		case f.Reply():
			s.setup.answered(f)
			l.noteReply(f, p)
		case f.Method == frames.MethodCancelled:
			if _, own := l.asked.take(f.Cancels); !own {
				s.setup.remove(frames.MethodListen, string(f.Cancels))
			}
		case f.ID != "":
			l.asked.add(f)
		}
	}
}

func (l *link) noteReply(reply frames.Frame, p piece) {
	request, _ := l.pending.take(reply.ID)
	switch _, alone := p.only(); {
	case request.Method == frames.MethodDiscover && reply.Kind == frames.Result && alone:
		l.session.discovered = detailsOf(p.data).Result
	case request.Method == frames.MethodInitialize:
		// The client has fallen back from a probe that this server ignores.
		l.pending = slices.DeleteFunc(l.pending, func(f frames.Frame) bool { return f.Method == frames.MethodDiscover })
	}
}
