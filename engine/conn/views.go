package conn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
)

// maxViews bounds the kinds of client that one session keeps apart. It has one or two: a
// client may try the modern era before it shakes hands.
const maxViews = 8

// views is what the server tells each kind of client. All in this file is under the session's mutex.
type views struct {
	all map[catalogue.Client]*view
	// main is that of the client as it has settled on an era.
	main *view
	// discovered is set once server/discover has succeeded.
	discovered bool
	// listed has the lists that the client has asked for, in a session that does not learn.
	listed map[string]bool
	// counted is set once the session has been counted as a hit or a miss.
	counted bool
}

func (vs *views) modern() bool { return vs.main != nil && vs.main.client.Modern }

// view is what the server tells one kind of client.
type view struct {
	client catalogue.Client
	// meta describes a modern client in a request.
	meta []byte
	// known is what was known before the latest server, and miss says why the catalogue had nothing.
	known catalogue.Entry
	miss  string
	// learner is that of the latest server, if it has heard anything, and learning is set once it is at work.
	learner  *catalogue.Learner
	learning bool
	// listed has the lists that the client has asked for.
	listed map[string]bool
}

// entry returns what is answered while there is no server.
func (v *view) entry() catalogue.Entry {
	if v.learner != nil {
		return v.learner.Current()
	}
	return v.known
}

// question is a request whose answer may be kept.
type question struct {
	frames.Frame
	view *view
}

// learns reports whether the session answers for a server that is not there.
func (s *Session) learns() bool {
	return s.catalogue != nil || s.spec.IdleTimeout > 0 || s.Auto.has(RuleRetry)
}

// count records the first thing that shows whether the session has had its tools without a start.
func (s *Session) count(miss string) {
	if s.catalogue != nil && !s.views.counted {
		s.views.counted = true
		s.learners.Go(func() { s.catalogue.Count(miss) })
	}
}

// renewViews readies the views for a new server, which is held against what the client has been told.
func (s *Session) renewViews() {
	for _, v := range s.views.all {
		v.known, v.learner, v.learning = v.entry(), nil, false
	}
	if v := s.views.main; v != nil {
		for method, answer := range v.known.Answers {
			if v.listed[method] && !s.behind.awaits(method) {
				s.seen.Listed(method, answer)
			}
		}
	}
}

func (s *Session) learnerOf(l *link, v *view) *catalogue.Learner {
	if v.learner == nil {
		v.learner = catalogue.NewLearner(catalogue.Lesson{
			Server: l.server, Conn: l.Conn, Catalogue: s.catalogue, Client: v.client, Meta: v.meta,
			Lists: catalogue.Lists, Entry: v.known, Seen: &s.seen,
		})
	}
	return v.learner
}

// forget drops what was known of a server that has failed to start. It takes the mutex itself.
func (s *Session) forget() {
	if s.Auto.has(RuleRetry) { // the tools stay listed, and each call has the cause
		return
	}
	s.mu.Lock()
	for _, v := range s.views.all {
		v.known, v.learner = catalogue.Entry{}, nil
	}
	s.mu.Unlock()
	if s.catalogue != nil {
		s.catalogue.Drop()
	}
}

// viewOf returns the view that a request belongs to, or nil.
func (s *Session) viewOf(f frames.Frame, params params) *view {
	vs := &s.views
	client, meta, modern := params.Modern()
	switch {
	case f.Method == frames.MethodInitialize:
		if st := s.setup.find(f.Method, ""); st != nil && st.accepted {
			return nil
		}
		client, meta = params.Legacy(), nil
		client.Discovered = vs.discovered
	case modern || f.Method == frames.MethodDiscover:
	case vs.main != nil && !vs.main.client.Modern:
		return vs.main
	default:
		return nil
	}
	v := vs.all[client]
	if v == nil && len(vs.all) < maxViews {
		v = s.newView(client, meta)
	}
	// A request that the server will refuse for its revision is not what the session is about.
	if v != nil && (f.Method == frames.MethodInitialize || f.Method != frames.MethodDiscover && (vs.main == nil || vs.main.entry().Answers == nil)) {
		vs.main = v
	}
	return v
}

func (s *Session) newView(client catalogue.Client, meta []byte) *view {
	v := &view{client: client, meta: meta, listed: map[string]bool{}}
	if s.catalogue != nil {
		v.known, v.miss = s.catalogue.Lookup(client)
	}
	if s.views.all == nil {
		s.views.all = map[catalogue.Client]*view{}
	}
	s.views.all[client] = v
	return v
}

// noteSent takes in a whole line, or the start of a long one, that is about to go to a server.
func (s *Session) noteSent(l *link, f frames.Frame, isCall bool, line []byte) {
	s.setup.note(f, line)
	if f.Method == frames.MethodInitialized {
		s.learnBeside(l)
	}
	if !s.learns() {
		if f.List() && s.views.listed == nil {
			s.views.listed = map[string]bool{}
		}
		if f.List() {
			s.views.listed[f.Method] = true
		}
		return
	}
	if f.Kind != frames.Request && !isCall {
		return
	}
	var params params
	var v *view
	if !isCall || s.views.main == nil {
		params = paramsOf(line)
		v = s.viewOf(f, params)
	}
	if s.views.modern() && f.Method != frames.MethodDiscover {
		s.learnBeside(l)
	}
	if v != nil && (f.List() || f.Method == frames.MethodInitialize || f.Method == frames.MethodDiscover) {
		s.count(cmp.Or(v.miss, s.why, "its catalogue entry has no answer to "+f.Method))
	} else {
		s.count(s.why)
	}
	switch {
	case isCall:
	case watches(f, line):
		l.MarkSubscribed()
	case v != nil && f.Method != frames.MethodListen && f.Method != frames.MethodUnsubscribe:
		s.noteAsked(v, f, line)
		if params.Cursor == nil && (!f.List() || !l.Used()) && len(l.questions) < frames.MaxInFlight {
			l.questions[f.ID] = question{f, v}
		}
	}
}

// noteAsked takes in a request that a server or the catalogue is about to answer.
func (s *Session) noteAsked(v *view, f frames.Frame, line []byte) {
	v.listed[f.Method] = f.List()
	if f.Method == frames.MethodListTools {
		s.seen.RefuseNothing()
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

// noteReply takes in a server's reply, whether or not the client sees it.
func (s *Session) noteReply(l *link, id frames.ID, line []byte) {
	q, ok := l.questions[id]
	if !ok || l != s.link {
		return
	}
	delete(l.questions, id)
	s.changed.Broadcast()
	answer, ok := catalogue.AnswerOf(line)
	if q.List() {
		ok = !l.Used() && wholeList(q.Method, line)
	}
	switch {
	case q.Method == frames.MethodInitialize && ok && answer.Result != nil:
		s.keep(l, q, answer)
		s.keepProbes(l)
	case q.Method == frames.MethodDiscover && !ok && answer.Error != nil:
		l.probes.refused = append(l.probes.refused[:min(len(l.probes.refused), maxViews)], refusedProbe{q, answer})
		if l.probes.legacy {
			s.keepProbes(l)
		}
	case q.Method != frames.MethodInitialize && ok:
		s.keep(l, q, answer)
	}
}

// probes is how one server has met server/discover. Any error may mean that it does not know the
// method, and so may silence, but that is sure only once it has accepted initialize.
type probes struct {
	refused []refusedProbe
	legacy  bool // it has accepted initialize
}

type refusedProbe struct {
	question
	answer catalogue.Answer
}

// keepProbes keeps the refusals and the silence of a server that has accepted initialize.
func (s *Session) keepProbes(l *link) {
	for _, q := range l.questions {
		if q.Method == frames.MethodDiscover {
			s.keep(l, q, catalogue.Answer{})
		}
	}
	for _, r := range l.probes.refused {
		s.keep(l, r.question, r.answer)
	}
	l.probes = probes{legacy: true}
}

// wholeList reports whether a reply is all of a list, and can be kept.
func wholeList(method string, line []byte) bool {
	i := slices.IndexFunc(catalogue.Lists, func(list catalogue.List) bool { return list.Method == method })
	_, err := catalogue.Lists[i].Fetch(func(cursor json.RawMessage) ([]byte, error) {
		if cursor != nil {
			return nil, catalogue.ErrNotKept
		}
		return line, nil
	})
	return err == nil
}

func (s *Session) keep(l *link, q question, answer catalogue.Answer) {
	learner := s.learnerOf(l, q.view)
	learner.Hear(q.Method, answer)
	s.noteAnswered(q.view, q.Frame, answer)
	switch {
	case q.Method != frames.MethodDiscover:
	case answer.Result != nil && q.view == s.views.main:
		s.learnBeside(l)
	case answer.Result == nil || learner.Current().Answers[q.Method].Result == nil: // that is all there is to learn of this era
		s.learners.Go(learner.Conclude(q.Method, answer))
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
	vs := &s.views
	if answer.Result != nil && (vs.main == nil || vs.modern() && vs.main.entry().Answers == nil) {
		vs.main, vs.discovered = v, true
	}
}
