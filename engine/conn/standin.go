package conn

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/usage"
)

var logLevels = strings.Fields("debug info notice warning error critical alert emergency")

// standIn deals with a line that need not wait for a server, and reports whether it did. All in
// this file is under the session's mutex.
func (s *Session) standIn(p piece) (r route, done bool) {
	f, alone := p.only()
	l, q := s.link, &s.queue
	first := !l.running() && len(q.pieces) == 0 // nothing that came before it is still to happen
	behind := l.running() && len(q.pieces) == 0 && l.purpose != onRequest && l.phase == settingUp
	var v *view
	var params params
	if alone && f.Kind == frames.Request && s.learns() {
		params = paramsOf(p.data)
		v = s.viewOf(f, params)
	}
	if v != nil && (first || behind) {
		if reply, known := v.answer(f, params); known {
			return route{reply: s.answerFromEntry(v, f, reply, p.data)}, true
		}
	}
	if f.Method == frames.MethodCancelled {
		if i := q.index(func(g frames.Frame) bool { return g.ID == f.Cancels }); i >= 0 {
			s.recordUnserved(q.pieces[i], usage.Cancelled, "")
			q.remove(i) // it is never to run
			s.takeInNotifications()
			return route{}, true
		}
	}
	switch {
	case !p.first || !p.last:
	case f.Method == frames.MethodPing && f.ID != "":
		return route{reply: resultLine(f.ID, []byte("{}"))}, true
	case f.Reply() && l != nil && l.Awaits(f.ID):
		return route{to: l}, true // its set-up or its drain may be waiting for this
	case f.Method == frames.MethodCancelled && l != nil && !l.running():
		s.setup.note(f, p.data)
		return route{to: l}, true // it may be draining
	case behind && f.Method == frames.MethodInitialized, first && !p.needsServer():
		s.setup.note(f, p.data)
		return route{}, true
	}
	if first {
		q.why = strings.TrimSpace("the client sent " + cmp.Or(f.Method, "a request") + " " + f.Tool)
		if v != nil && v.miss != "" && v.entry().Answers == nil {
			q.why += ", and " + v.miss
		}
	}
	return route{}, false
}

// needsServer reports whether a piece has a request, or is too long to tell.
func (p piece) needsServer() bool {
	return !p.first || !p.last || slices.ContainsFunc(p.frames, func(f frames.Frame) bool { return f.Kind == frames.Request })
}

// takeInNotifications deals with what waited only behind a request, as if it had come first. No
// server is to start for that.
func (s *Session) takeInNotifications() {
	for q := &s.queue; !s.link.running() && len(q.pieces) > 0 && !q.pieces[0].needsServer(); {
		f, _ := q.pieces[0].only()
		s.setup.note(f, q.pieces[0].data)
		q.remove(0)
	}
}

// answer returns what the server would answer, if that is known. For a subscription, the result
// is what the server would agree to.
func (v *view) answer(f frames.Frame, params params) (answer catalogue.Answer, known bool) {
	entry := v.entry()
	answer, known = entry.Answers[f.Method]
	switch {
	case f.ID == "", f.List() && params.Cursor != nil, f.Method == frames.MethodSetLevel && !slices.Contains(logLevels, params.Level):
		return answer, false
	case f.Method == frames.MethodSetLevel && !known && entry.Capabilities() != nil:
		return catalogue.Answer{Result: []byte("{}")}, true
	case f.Method == frames.MethodListen && params.onlyLists() && v.client.Modern && entry.Capabilities() != nil:
		return catalogue.Answer{Result: params.agreed(entry.Capabilities())}, true
	}
	return answer, known
}

// answerFromEntry takes in a request as if a server had given the answer, and returns the reply.
func (s *Session) answerFromEntry(v *view, f frames.Frame, answer catalogue.Answer, line []byte) (reply []byte) {
	s.setup.note(f, line)
	s.noteAsked(v, f, line)
	s.noteAnswered(v, f, answer)
	if f.Method == frames.MethodListTools {
		s.count("")
	}
	waits := s.defers(f, answer)
	if waits {
		s.behind.deferred = append(s.behind.deferred, deferred{question{f, v}, answer})
		return nil
	}
	return s.replyWith(f, answer)
}

// replyWith returns the reply to a request that has been taken in.
func (s *Session) replyWith(f frames.Frame, answer catalogue.Answer) []byte {
	if f.List() && s.link.running() { // else the next start takes the entry for what the client has seen
		s.seen.Listed(f.Method, answer)
	}
	switch {
	case f.Method == frames.MethodListen:
		s.setup.acknowledged(f.ID)
		return acknowledgeLine(f.ID, answer.Result)
	case answer.Result != nil:
		s.advance(established)
		s.setup.answered(frames.Frame{Kind: frames.Result, ID: f.ID})
		return resultLine(f.ID, answer.Result)
	case answer.Error != nil:
		s.setup.withdraw(f)
		return replyLine(f.ID, "error", answer.Error)
	}
	return nil // the server ignores it
}

// listenKey is the member by which a subscription asks for the changes of a list.
func listenKey(list catalogue.List) string { return list.Capability + "ListChanged" }

// watches reports whether a request subscribes to what only a running server can tell.
func watches(f frames.Frame, line []byte) bool {
	return f.Method == frames.MethodSubscribe || f.Method == frames.MethodListen && !paramsOf(line).onlyLists()
}

// onlyLists reports whether a subscription is to nothing but changes of lists.
func (p params) onlyLists() bool {
	for key, value := range p.Notifications {
		isList := slices.ContainsFunc(catalogue.Lists, func(list catalogue.List) bool { return listenKey(list) == key })
		if !isList && !slices.Contains([]string{"[]", "null", "false"}, string(value)) {
			return false
		}
	}
	return p.Notifications != nil
}

// agreed returns the part of such a subscription that a server has declared.
func (p params) agreed(capabilities catalogue.Capabilities) []byte {
	agreed := map[string]json.RawMessage{}
	for _, list := range catalogue.Lists {
		if key := listenKey(list); string(p.Notifications[key]) == "true" && string(capabilities.Member(list.Capability, "listChanged")) == "true" {
			agreed[key] = p.Notifications[key]
		}
	}
	return catalogue.Object(agreed)
}

// announce returns the notifications of those lists that the client has seen and that differ
// now, or of all that it has seen if the lists are still changing.
func (s *Session) announce(v *view, differing []string, changing bool) (lines []byte) {
	var announced []string
	for _, list := range catalogue.Lists {
		if !v.listed[list.Method] || !changing && !slices.Contains(differing, list.Method) || slices.Contains(announced, list.Capability) {
			continue
		}
		announced = append(announced, list.Capability)
		if !v.client.Modern {
			lines = append(lines, changedLine(list.Changed(), "")...)
		}
		for _, st := range s.setup {
			if st.Method == frames.MethodListen && string(paramsOf(st.line).Notifications[listenKey(list)]) == "true" {
				lines = append(lines, changedLine(list.Changed(), st.ID)...)
			}
		}
	}
	return lines
}
