package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// toolsLimit is how long a call is held for the list of tools, and listLimit how much
	// longer for the other lists.
	toolsLimit, listLimit = 10 * time.Second, time.Second
	// maxFetches bounds the fetches that a call is held for, while the lists keep changing.
	maxFetches = 6
	// unusedLimit is how long a lazy server runs without a call.
	unusedLimit = 30 * time.Second
)

// learner finds out what one server answers, and makes that the entry of the main view.
type learner struct {
	*Session
	l *link
	v *view
	// began is when the server's handshake was done.
	began time.Time
	// mustRun says why the server is eager, if that was seen of its processes or its lists.
	mustRun string
	stored  catalogue.Entry
}

// question is a request whose answer may be kept.
type question struct {
	frames.Frame
	view *view
}

// noteSent takes in a request that is about to go to a server. It reports false for a call
// that has to wait, since only what is listed before the first call is the same at every start.
func (s *Session) noteSent(l *link, f frames.Frame, line []byte) bool {
	if f.Kind != frames.Request || !s.learns() {
		if f.List() {
			s.listed[f.Method] = true
		}
		return true
	}
	var params params
	var v *view
	if !f.Call() || s.main == nil {
		params = paramsOf(line)
		v = s.viewOf(f, params)
	}
	if s.main != nil && s.main.client.Modern && f.Method != frames.MethodDiscover {
		s.learnBeside(l)
	}
	needs := f.Call() || watches(f, line)
	switch {
	case f.Call() && l.holding:
		return false
	case needs && !l.needed:
		l.needed = true
		l.server.SetIdleTimeout(s.Idle)
	case !needs && v != nil && f.Method != frames.MethodListen && f.Method != frames.MethodUnsubscribe:
		s.setup.note(f, line)
		s.noteAsked(v, f, line)
		if params.Cursor == nil && (!f.List() || !l.Used()) && len(l.questions) < frames.MaxInFlight {
			l.questions[f.ID] = question{f, v}
		}
	}
	return true
}

// noteReply takes in a server's reply, whether or not the client sees it.
func (s *Session) noteReply(l *link, id frames.ID, line []byte) {
	q, ok := l.questions[id]
	if !ok {
		return
	}
	delete(l.questions, id)
	defer l.nudge()
	answer, ok := catalogue.AnswerOf(line)
	if q.List() {
		ok = !l.Used() && wholeList(q.Method, line)
	}
	if !ok || q.Method == frames.MethodInitialize && answer.Result == nil {
		return
	}
	s.keep(l, q, answer)
	for _, earlier := range l.questions {
		if q.Method == frames.MethodInitialize && earlier.Method == frames.MethodDiscover {
			s.keep(l, earlier, catalogue.Answer{}) // the server ignores it
		}
	}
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
	q.view.fresh[q.Method] = answer
	s.noteAnswered(q.view, q.Frame, answer)
	switch {
	case q.Method != frames.MethodDiscover:
	case answer.Result != nil && q.view == s.main:
		s.learnBeside(l)
	case answer.Result == nil || q.view.entry.Answers[q.Method].Result == nil: // that is all there is to learn of this era
		entry := catalogue.Entry{Answers: map[string]catalogue.Answer{q.Method: answer}}
		q.view.entry = entry
		s.learners.Go(func() { s.store(q.view, entry, entry.Eager()) })
	}
}

func (s *Session) store(v *view, entry catalogue.Entry, eager string) {
	switch { // without it the next session starts the server, which is all
	case s.Catalogue == nil:
	case eager != "":
		_ = s.Catalogue.StoreEager(v.client, eager)
	default:
		_ = s.Catalogue.Store(v.client, entry)
	}
}

// forget drops what was known of a server that has failed to start.
func (s *Session) forget() {
	s.mu.Lock()
	for _, v := range s.views {
		v.entry = catalogue.Entry{}
	}
	s.mu.Unlock()
	if s.Catalogue != nil {
		s.Catalogue.Drop()
	}
}

// learnBeside learns a server that the client is talking to already.
func (s *Session) learnBeside(l *link) {
	if l.open && !l.learning && s.main != nil {
		l.learning, l.holding = true, true
		n := &learner{Session: s, l: l, v: s.main}
		s.learners.Go(func() { n.learn(false) })
	}
}

// learn fetches the lists, lets the calls through, and then keeps the entry up to date.
func (n *learner) learn(woken bool) {
	l, v := n.l, n.v
	n.await(time.Now().Add(handshakeLimit), func() bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(l.questions)), func(q question) bool {
			return q.view == v && (q.Method == frames.MethodInitialize || q.Method == frames.MethodDiscover)
		})
	})
	n.began = time.Now()
	port := make(chan string, 1)
	go func() { port <- n.port() }()
	complete := n.fetch()
	if woken {
		n.awaitRoots(l)
	}
	for round := 1; round < maxFetches && n.worthAnotherFetch(); round++ {
		complete = n.fetch()
	}
	n.mustRun = cmp.Or(n.mustRun, <-port)

	n.mu.Lock()
	// A server that has ended is believed only if it had told all, and was then asked to end.
	cause := l.StopCause()
	believed := !wait.Closed(l.server.Stopping()) || complete && cause != "" && !cause.Failure()
	var news []byte
	l.holding, l.compared = false, true
	if believed {
		news = n.compare(woken)
	}
	n.queue.changed.Broadcast()
	n.mu.Unlock()
	n.say(news)
	// The entry is written beside the call: the client may be gone before that is taken.
	var flushing sync.WaitGroup
	flushing.Go(func() { n.flush(l) })
	if believed {
		n.follow(flushing.Wait)
	}
}

// compare replaces the entry with what the server says now, and returns what the client is to be told.
func (n *learner) compare(woken bool) (news []byte) {
	v := n.v
	differing := catalogue.Differing(v.entry.Answers, v.fresh)
	v.entry.Changes++
	if len(differing) == 0 {
		v.entry.Changes = 0
	}
	if woken {
		if tools := frames.MethodListTools; v.listed[tools] && slices.Contains(differing, tools) {
			maps.Copy(n.changedTools, catalogue.ChangedTools(v.entry.Answers[tools], v.fresh[tools]))
		}
		news = n.announce(v, differing, n.l.listChanged)
	}
	n.adopt()
	return news
}

// await reports whether a condition, which is asked under the mutex, holds by the deadline.
func (n *learner) await(deadline time.Time, holds func() bool) bool {
	limit := time.After(time.Until(deadline))
	for {
		n.mu.Lock()
		held := holds()
		n.mu.Unlock()
		if held {
			return true
		}
		select {
		case <-n.l.news:
		case <-limit:
			return false
		case <-n.l.server.Stopping():
			return false
		}
	}
}

// worthAnotherFetch reports whether a list has changed since the last. It waits for a server
// that is known to fill its lists late, unless they are as expected already.
func (n *learner) worthAnotherFetch() bool {
	n.mu.Lock()
	deadline := n.began
	if entry := n.v.entry; entry.Settles > 0 && len(catalogue.Differing(entry.Answers, n.v.fresh)) > 0 {
		deadline = deadline.Add(2*entry.Settles + time.Second)
	}
	n.mu.Unlock()
	return n.await(deadline, func() bool { return n.l.listChanged })
}

// fetch gets the lists that the server declares or that are known to be asked for. It
// reports whether it got them all, and before any call.
func (n *learner) fetch() (complete bool) {
	n.mu.Lock()
	known := catalogue.Entry{Answers: n.merged()}
	capabilities := known.Capabilities()
	lists := slices.DeleteFunc(slices.Clone(catalogue.Lists), func(list catalogue.List) bool {
		_, kept := n.v.entry.Answers[list.Method]
		return !kept && !capabilities.Has(list.Capability) && (capabilities != nil || list != catalogue.Tools || !n.v.client.Modern)
	})
	n.l.listChanged = false
	n.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), toolsLimit)
	defer cancel()
	answers, errs := make([]catalogue.Answer, len(lists)), make([]error, len(lists))
	var all sync.WaitGroup
	for i, list := range lists {
		all.Go(func() {
			answers[i], errs[i] = list.Fetch(func(cursor json.RawMessage) ([]byte, error) {
				return n.ask(ctx, n.l, list.Method, catalogue.Object(map[string]json.RawMessage{"_meta": n.v.meta, "cursor": cursor}))
			})
			if i == 0 && len(lists) > 1 {
				time.AfterFunc(listLimit, cancel)
			}
		})
	}
	all.Wait()

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.l.Used() || n.link != n.l {
		return false
	}
	for i, list := range lists {
		if errs[i] == nil {
			n.v.fresh[list.Method] = answers[i]
		} else if errors.Is(errs[i], catalogue.ErrTooLong) {
			n.mustRun = errs[i].Error()
		}
	}
	return errors.Join(errs...) == nil
}

// ask sends a request of the session's own, and returns the reply.
func (s *Session) ask(ctx context.Context, l *link, method string, params []byte) ([]byte, error) {
	answer := make(chan reply, 1)
	s.mu.Lock()
	// A client's ids count up and ours down. Not every server takes a string.
	s.asked++
	id := frames.ID(strconv.Itoa(math.MaxInt32 - s.asked))
	l.unseen[id] = answer
	s.mu.Unlock()
	if err := s.writeLine(l, requestLine(id, method, params)); err != nil {
		return nil, err
	}
	select {
	case r := <-answer:
		return r.line, nil
	case <-ctx.Done():
		l.Cancel(id) // or the server would never be idle
		return nil, ctx.Err()
	case <-l.server.Stopping():
		return nil, errors.New("the server has ended")
	}
}

// awaitRoots returns once a server that was started for a call has the client's roots.
func (s *Session) awaitRoots(l *link) {
	s.mu.Lock()
	expected := s.roots
	s.mu.Unlock()
	catalogue.AwaitRoots(l.server, l.Tracker, expected, func() {
		ctx, cancel := context.WithTimeout(context.Background(), listLimit)
		defer cancel()
		_, _ = s.ask(ctx, l, frames.MethodPing, []byte("{}")) // it is only the wait that counts
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	l.noRoots = expected > 0 && !wait.Closed(l.RootsAsked())
}

// noteRoots remembers whether, and when, a server has asked for roots.
func (s *Session) noteRoots(l *link) {
	if l.noRoots || wait.Closed(l.RootsAsked()) {
		inVain := l.noRoots || s.roots < 0
		s.roots = catalogue.ExpectedRoots(l.Tracker, inVain)
		if s.roots == 0 && inVain {
			s.roots = -1
		}
	}
}

func (n *learner) port() string {
	if n.Catalogue != nil {
		processes, _ := n.l.server.Processes() // what is seen will do
		if port := catalogue.Port(processes); port != 0 {
			return fmt.Sprint("it listens on port ", port)
		}
	}
	return ""
}

// merged returns the fresh answers, and of the entry's those that are not lists.
func (n *learner) merged() map[string]catalogue.Answer {
	all := maps.Clone(n.v.fresh)
	for method, answer := range n.v.entry.Answers {
		if _, ok := all[method]; !ok && !(frames.Frame{Method: method}).List() {
			all[method] = answer
		}
	}
	return all
}

func (n *learner) adopt() {
	if n.link == n.l { // or else what is fresh is a later server's
		n.noteRoots(n.l)
		n.v.entry.Answers, n.v.entry.Roots = n.merged(), n.roots
	}
}

// follow stores the entry, and again whenever there is more to know, until the server ends.
// It lets a lazy server go dormant, unless that turns out to be eager.
func (n *learner) follow(flushed func()) {
	l, v := n.l, n.v
	eager := n.save()
	flushed()
	// A server may begin to listen late, so look soon, and last before it would be stopped.
	looks := []time.Duration{2 * time.Second, unusedLimit - 2*time.Second}
	for rootsAsked, ended := l.RootsAsked(), false; !ended && !eager; eager = n.save() {
		var look <-chan time.Time
		n.mu.Lock()
		if n.Catalogue != nil && !l.needed {
			if len(looks) > 0 {
				look = time.After(time.Until(n.began.Add(looks[0])))
			} else {
				l.server.SetIdleTimeout(min(cmp.Or(n.Idle, unusedLimit), unusedLimit))
			}
		}
		changed := l.listChanged && !l.Used()
		n.mu.Unlock()
		if changed {
			n.fetch()
		} else {
			select {
			case <-l.news:
			case <-rootsAsked:
				rootsAsked = nil
			case <-look:
				looks = looks[1:]
				if !l.Used() { // a port that a tool opens does not count
					n.mustRun = cmp.Or(n.mustRun, n.port())
				}
			case <-l.server.Stopping():
				ended = true
			}
		}
		n.mu.Lock()
		if age := time.Since(n.began); changed && age < toolsLimit && len(catalogue.Differing(v.entry.Answers, v.fresh)) > 0 {
			v.entry.Settles = age
		}
		n.adopt()
		n.mu.Unlock()
	}
}

// save stores the entry if it is news, and reports whether the server is eager.
func (n *learner) save() bool {
	n.mu.Lock()
	entry := n.v.entry
	n.mu.Unlock()
	known := n.stored.Answers != nil && entry.Roots == n.stored.Roots && len(entry.Answers) == len(n.stored.Answers) &&
		len(catalogue.Differing(entry.Answers, n.stored.Answers)) == 0
	if len(entry.Answers) == 0 || known && n.mustRun == "" {
		return false
	}
	eager := cmp.Or(n.mustRun, entry.Eager())
	n.stored = entry
	n.store(n.v, entry, eager)
	if eager == "" || n.Catalogue == nil {
		return false
	}
	n.l.server.SetIdleTimeout(n.Idle)
	return true
}
