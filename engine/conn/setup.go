package conn

import (
	"bytes"
	"slices"

	"github.com/mcplc/mcplc/internal/frames"
)

const methodAcknowledged = "notifications/subscriptions/acknowledged"

// maxSetup bounds the bytes of a setup.
const maxSetup = 2 * maxLine

// setup is what the client has said that a server is meant to remember, in the
// order said. Before revision 2026-07-28 that is the handshake, the log level and
// subscriptions to resources; from then on, only the open subscriptions/listen.
type setup []*step

type step struct {
	frames.Frame
	subject  string // what tells it from other steps of its method
	line     []byte
	view     *view // if its answer may be kept
	accepted bool  // the client has seen a server agree to it
}

// note takes in a message on its way to the server.
func (s *setup) note(f frames.Frame, line []byte) {
	switch f.Method {
	case frames.MethodInitialize, frames.MethodInitialized, frames.MethodSetLevel:
		s.put(f, "", line)
	case frames.MethodSubscribe:
		s.put(f, paramsOf(line).URI, line)
	case frames.MethodUnsubscribe:
		s.remove(frames.MethodSubscribe, paramsOf(line).URI)
	case frames.MethodListen:
		s.put(f, string(f.ID), line)
	case frames.MethodCancelled:
		s.remove(frames.MethodListen, string(f.Cancels))
	}
}

func (s *setup) put(f frames.Frame, subject string, line []byte) {
	if old := s.find(f.Method, subject); old != nil && old.accepted && f.Method == frames.MethodInitialize {
		return // a second handshake is the client's mistake
	}
	s.remove(f.Method, subject)
	size := len(line)
	for _, st := range *s {
		size += len(st.line)
	}
	if size <= maxSetup && len(*s) < frames.MaxInFlight {
		*s = append(*s, &step{Frame: f, subject: subject, line: bytes.Clone(line), accepted: f.Kind == frames.Notification})
	}
}

// withdraw forgets a request that was noted, but that no server will answer.
func (s *setup) withdraw(f frames.Frame) {
	if f.Kind == frames.Request {
		s.answered(frames.Frame{Kind: frames.Error, ID: f.ID})
	}
}

// greeted reports whether the client has finished the old era's handshake.
func (s *setup) greeted() bool { return s.find(frames.MethodInitialized, "") != nil }

func (s *setup) find(method, subject string) *step {
	for _, st := range *s {
		if st.Method == method && st.subject == subject {
			return st
		}
	}
	return nil
}

func (s *setup) remove(method, subject string) {
	*s = slices.DeleteFunc(*s, func(st *step) bool { return st.Method == method && st.subject == subject })
}

// answered takes in a reply on its way to the client.
func (s *setup) answered(reply frames.Frame) {
	*s = slices.DeleteFunc(*s, func(st *step) bool {
		if st.Method == frames.MethodListen {
			return st.ID == reply.ID // its reply is its end
		}
		if st.ID != reply.ID || st.accepted {
			return false
		}
		st.accepted = reply.Kind == frames.Result
		return !st.accepted
	})
}

// acknowledged takes in a server's agreement to a subscription, and reports whether it is news to the client.
func (s *setup) acknowledged(id frames.ID) bool {
	st := s.find(frames.MethodListen, string(id))
	if st == nil {
		return true
	}
	news := !st.accepted
	st.accepted = true
	return news
}

// endsListen reports whether a server's message closes one of the subscriptions.
func (s *setup) endsListen(f frames.Frame) bool {
	id := f.Cancels
	if f.Reply() {
		id = f.ID
	}
	return s.find(frames.MethodListen, string(id)) != nil
}
