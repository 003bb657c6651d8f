package conn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

// A new server hears what its predecessors were told, is learned, and gets the client's roots.
// Only then do the client's calls reach it.

const (
	// handshakeLimit is how long a new server may take to answer the repeated handshake, unless
	// it has a ready timeout. Every known client gives up sooner.
	handshakeLimit = 10 * time.Minute
	// discoverLimit is how long calls wait for an answer to server/discover, which a server may ignore.
	discoverLimit = time.Minute
)

// takeUnsentSteps returns, once, the steps of the set-up that a server has yet to hear. It needs s.mu held.
func (s *Session) takeUnsentSteps(l *link) (steps []step) {
	for _, st := range s.setup {
		if !l.repeated[st] {
			l.repeated[st] = true
			steps = append(steps, *st)
		}
	}
	return steps
}

// setUp prepares a server, and then lets the client's lines through. Release lets it be idle.
func (s *Session) setUp(l *link, steps []step, release func()) {
	var v *view
	var learner *catalogue.Learner
	greeted := false
	for more := true; more; { // behind the entry, the client may say more meanwhile
		fault := s.repeat(l, steps)
		if fault != "" {
			release()
			ending := wait.Within(linger, l.server.Stopping()) // it may be, anyway
			if !ending {
				l.stop(events.CauseFailed, fault)
			}
			return
		}
		s.await(checkLimit, func() bool {
			return !s.behind.checking || s.setup.greeted() || s.views.modern() || len(s.queue.pieces) > 0 || !l.running()
		})
		s.mu.Lock()
		steps, v = nil, s.views.main
		if l.phase == settingUp {
			steps, greeted = s.takeUnsentSteps(l), s.setup.greeted()
		}
		more = len(steps) > 0
		if !more && v != nil && l.phase == settingUp && (greeted || v.client.Modern) {
			learner = s.beginLearning(l, v)
		} else if !more && !greeted {
			l.phase = max(l.phase, flushing)
		}
		s.mu.Unlock()
	}
	if learner != nil {
		s.learn(l, v, learner, true, release)
		return
	}
	if greeted {
		s.seen.AwaitRoots(l.server, l.Conn)
	}
	s.endCheck()
	s.flush(l, release)
	if l.server.Follows() == lifecycle.Restarted {
		s.announceAll(l, !greeted)
	}
}

// repeat tells the server the steps. It returns what the server did wrong, if anything.
func (s *Session) repeat(l *link, steps []step) (fault string) {
	limit := cmp.Or(s.spec.ReadyTimeout, handshakeLimit)
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var unanswered []*frames.Question
	for _, st := range steps {
		q, err := s.repeatStep(ctx, l, st)
		var reply []byte
		if err == nil && st.Method == frames.MethodInitialize {
			reply, err = q.Await(ctx)
		}
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return "it did not answer the repeated handshake within its ready timeout of " + limit.String()
		case err != nil:
			return "it does not read its stdin"
		case reply == nil && q != nil:
			unanswered = append(unanswered, q)
		case reply != nil && !succeeds(reply):
			return "it refused the repeated handshake"
		case reply != nil:
			now, cancel := context.WithCancel(ctx)
			cancel()
			for _, earlier := range unanswered { // one that has no answer by now is ignored
				s.awaitReply(now, l, earlier)
			}
			unanswered = nil
			s.hear(l, q, reply)
		}
	}
	for _, q := range unanswered {
		go s.awaitReply(context.Background(), l, q) // at the latest until the server's end
	}
	return ""
}

// repeatStep sends a step. A request goes as one of mcplc's own, unless it is a subscription whose
// notifications name the client's id.
func (s *Session) repeatStep(ctx context.Context, l *link, st step) (*frames.Question, error) {
	if st.Kind != frames.Request || st.Method == frames.MethodListen {
		return nil, s.write(l, st.line)
	}
	var message struct{ Params json.RawMessage }
	_ = json.Unmarshal(st.line, &message) // the scanner has taken it for a request
	q, err := l.Send(ctx, st.Method, message.Params)
	if err == nil && st.view != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.questions[q.ID()] = question{st.Frame, st.view}
	}
	return q, err
}

func (s *Session) awaitReply(ctx context.Context, l *link, q *frames.Question) {
	if reply, err := q.Await(ctx); err == nil {
		s.hear(l, q, reply)
	}
}

func (s *Session) hear(l *link, q *frames.Question, reply []byte) {
	s.mu.Lock()
	s.noteReply(l, q.ID(), reply)
	replies := s.takeDeferred()
	s.mu.Unlock()
	s.say(replies)
}

func succeeds(reply []byte) bool {
	var message struct{ Result json.RawMessage }
	return json.Unmarshal(reply, &message) == nil && message.Result != nil
}

// beginLearning returns the learner of a view, or nil if that is at work already. It needs s.mu held.
func (s *Session) beginLearning(l *link, v *view) *catalogue.Learner {
	if v.learning {
		return nil
	}
	v.learning = true
	return s.learnerOf(l, v)
}

// learnBeside learns a server that the client is talking to already. It needs s.mu held.
func (s *Session) learnBeside(l *link) {
	v := s.views.main
	if v == nil || l != s.link || l.phase == settingUp {
		return
	}
	learner := s.beginLearning(l, v)
	if learner != nil {
		l.phase = learning
		release := l.Hold()
		s.learners.Go(func() { s.learn(l, v, learner, false, release) })
	}
}

// learn fetches the lists, lets the calls through, and then keeps the entry up to date.
func (s *Session) learn(l *link, v *view, learner *catalogue.Learner, woken bool, release func()) {
	s.forwarding.Lock()   // the line that has led here goes first
	s.forwarding.Unlock() //nolint:staticcheck // so there is nothing to do in between
	s.await(discoverLimit, func() bool { return !l.running() || !l.awaitsGreeting(v) })
	before := learner.Current()
	learner.Fetch()
	changed := learner.Settle(woken)
	var news []byte
	var steps []step
	s.mu.Lock()
	if l.phase == settingUp {
		steps = s.takeUnsentSteps(l)
	}
	if l.phase == settingUp || l.phase == learning {
		l.phase = flushing
	}
	if woken && l.running() {
		news = s.announce(v, changed, learner.Changing())
	}
	brief := s.behind.uncalled > maxUncalled
	s.mu.Unlock()
	s.endCheck()
	s.say(news)
	// The entry is written beside the call: the client may be gone before that is taken.
	go func() {
		s.repeat(l, steps) // a server that does not read them fails its calls too
		s.flush(l, release)
		if brief && !l.Used() {
			_ = l.server.StopWith(context.Background(), engine.StopRequest{ // serve reports survivors
				Cause: events.CauseIdle, Reason: "it has told its lists, and was not called since its last replacements", Drain: replaceDrain,
			})
		}
	}()
	s.learners.Go(func() { s.noteLearned(l, before, learner.Current()) })
	learner.Follow(func() {
		if !s.favourite() {
			l.server.Input(lifecycle.MaySleep{})
		}
	})
}

// awaitsGreeting reports whether a view's handshake is unanswered.
func (l *link) awaitsGreeting(v *view) bool {
	for _, q := range l.questions {
		if q.view == v && (q.Method == frames.MethodInitialize || q.Method == frames.MethodDiscover) {
			return true
		}
	}
	return false
}

// flush gives a server that is set up what has waited for it.
func (s *Session) flush(l *link, release func()) {
	defer release()
	s.forwarding.Lock()
	defer s.forwarding.Unlock()
	s.mu.Lock()
	l.phase = max(l.phase, flushing)
	s.mu.Unlock()
	if l.running() {
		s.drain(s.forward)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if l.phase == flushing && len(s.queue.pieces) == 0 && (l.running() || l.Greeted()) {
		l.phase = open
	}
	s.changed.Broadcast()
	if s.spec.IdleTimeout > 0 {
		l.server.Input(lifecycle.SetIdle{Limit: s.spec.IdleTimeout})
	}
}

// announceAll tells the client to ask again for its lists. A restart often brings new
// code, and a session that does not learn cannot tell what has changed.
func (s *Session) announceAll(l *link, modern bool) {
	s.mu.Lock()
	lines := s.announce(&view{client: catalogue.Client{Modern: modern}, listed: s.views.listed}, nil, true)
	listed := len(s.views.listed) > 0
	s.mu.Unlock()
	s.say(lines)
	if modern && listed { // with no handshake, nothing else shows that the server is up
		ctx, cancel := context.WithTimeout(s.inputCtx, answerLimit)
		defer cancel()
		method, params := l.ProbeRequest()
		_, _ = l.Ask(ctx, method, params)
	}
}
