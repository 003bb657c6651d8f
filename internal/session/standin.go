package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

// maxViews bounds the kinds of client that one session keeps apart. It has one or two: a
// client may try the modern era before it shakes hands.
const maxViews = 8

var logLevels = strings.Fields("debug info notice warning error critical alert emergency")

// view is what the server tells one kind of client. It is under the session's mutex.
type view struct {
	client catalogue.Client
	// meta describes a modern client in a request.
	meta []byte
	// entry is what is answered while there is no server. Its map is replaced, never changed.
	entry catalogue.Entry
	// miss says why the catalogue had none.
	miss string
	// fresh is what the latest server has answered, and listed what the client has asked for.
	fresh  map[string]catalogue.Answer
	listed map[string]bool
}

// learns reports whether the session answers for a server that is not there.
func (s *Session) learns() bool { return s.Catalogue != nil || s.Idle > 0 }

// viewOf returns the view that a request belongs to, or nil.
func (s *Session) viewOf(f frames.Frame, params params) *view {
	client, meta, modern := params.Modern()
	switch {
	case f.Method == frames.MethodInitialize:
		if st := s.setup.find(f.Method, ""); st != nil && st.accepted {
			return nil
		}
		client, meta = params.Legacy(), nil
		client.Discovered = s.discovered
	case modern || f.Method == frames.MethodDiscover:
	case s.main != nil && !s.main.client.Modern:
		return s.main
	default:
		return nil
	}
	v := s.views[client]
	if v == nil && len(s.views) < maxViews {
		v = &view{client: client, meta: meta, fresh: map[string]catalogue.Answer{}, listed: map[string]bool{}}
		s.views[client] = v
		if s.Catalogue != nil {
			v.entry, v.miss = s.Catalogue.Lookup(client)
			s.roots = cmp.Or(s.roots, v.entry.Roots)
		}
	}
	// A request that the server will refuse for its revision is not what the session is about.
	if v != nil && (f.Method == frames.MethodInitialize || f.Method != frames.MethodDiscover && (s.main == nil || s.main.entry.Answers == nil)) {
		s.main = v
	}
	return v
}

// noteAsked takes in a request that a server or the catalogue is about to answer.
func (s *Session) noteAsked(v *view, f frames.Frame, line []byte) {
	v.listed[f.Method] = f.List()
	if f.Method == frames.MethodListTools {
		clear(s.changedTools)
	}
	subject := ""
	if f.Method == frames.MethodDiscover {
		subject = fmt.Sprint(v.client)
		if s.setup.find(f.Method, subject) == nil {
			s.setup.put(f, subject, line)
		}
	}
	if st := s.setup.find(f.Method, subject); st != nil {
		st.view = v
	}
}

// noteAnswered takes in an answer that is kept.
func (s *Session) noteAnswered(v *view, f frames.Frame, answer catalogue.Answer) {
	if f.Method != frames.MethodDiscover {
		return
	}
	if answer.Result == nil && answer.Error == nil {
		s.setup.withdraw(f)
	} else { // a later server hears it too, whatever it will say
		s.setup.answered(frames.Frame{Kind: frames.Result, ID: f.ID})
	}
	if answer.Result != nil && (s.main == nil || s.main.client.Modern && s.main.entry.Answers == nil) {
		s.main, s.discovered = v, true
	}
}

// standIn deals with a line that need not wait for a server, and reports whether it did.
func (s *Session) standIn(p piece) bool {
	f, alone := p.only()
	l := s.link
	if f.Method == frames.MethodCancelled && l != nil && wait.Closed(l.server.Stopping()) {
		s.unlocked(func() { _ = s.writeLine(l, p.data) }) // it may be draining
		l = s.link
	}
	starting := l != nil && !wait.Closed(l.server.Stopping())
	first := !starting && s.queue.empty() // nothing that came before it is still to happen
	var v *view
	var params params
	if alone && f.Kind == frames.Request && s.learns() {
		params = paramsOf(p.data)
		v = s.viewOf(f, params)
	}
	switch {
	case !p.first || !p.last:
	case v != nil && first && s.answerFromEntry(v, f, params, p.data):
		return true
	case f.Method == frames.MethodPing && f.ID != "":
		s.unlocked(func() { s.say(resultLine(f.ID, []byte("{}"))) })
		return true
	case f.Method == frames.MethodCancelled && s.queue.cancel(f.Cancels):
		return true
	case f.Reply() && l != nil && l.Awaits(f.ID):
		s.unlocked(func() { _ = s.writeLine(l, p.data) }) // its set-up or its drain may be waiting for this
		return true
	case first && !slices.ContainsFunc(p.frames, func(f frames.Frame) bool { return f.Kind == frames.Request }):
		s.setup.note(f, p.data)
		return true
	}
	if first {
		s.queue.why = strings.TrimSpace("the client sent " + cmp.Or(f.Method, "a request") + " " + f.Tool)
		if v != nil && v.miss != "" && v.entry.Answers == nil {
			s.queue.why += ", and " + v.miss
		}
	}
	return false
}

// answerFromEntry answers a request as the server would, if that is known.
func (s *Session) answerFromEntry(v *view, f frames.Frame, params params, line []byte) bool {
	answer, known := v.entry.Answers[f.Method]
	capabilities := v.entry.Capabilities
	var say []byte
	switch {
	case f.ID == "", f.List() && params.Cursor != nil, f.Method == frames.MethodSetLevel && !slices.Contains(logLevels, params.Level):
		return false
	case f.Method == frames.MethodSetLevel && !known && capabilities() != nil:
		answer.Result = []byte("{}")
	case f.Method == frames.MethodListen && params.onlyLists() && v.client.Modern && capabilities() != nil:
		say = acknowledgeLine(f.ID, params.agreed(capabilities()))
	case !known:
		return false
	}
	s.setup.note(f, line)
	s.noteAsked(v, f, line)
	s.noteAnswered(v, f, answer)
	switch {
	case say != nil:
		s.setup.acknowledged(f.ID)
	case answer.Result != nil:
		s.setup.answered(frames.Frame{Kind: frames.Result, ID: f.ID})
		say = resultLine(f.ID, answer.Result)
	case answer.Error != nil:
		s.setup.withdraw(f)
		say = replyLine(f.ID, "error", answer.Error)
	}
	s.unlocked(func() { s.say(say) })
	return true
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
	var told []string
	for _, list := range catalogue.Lists {
		if !v.listed[list.Method] || !changing && !slices.Contains(differing, list.Method) || slices.Contains(told, list.Capability) {
			continue
		}
		told = append(told, list.Capability)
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
