package conn

import (
	"context"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
)

// This file has the starts that no request needs: they keep the entry right, or a call quick. The
// server starts behind the entry, which goes on answering until the server is set up.

const (
	// checkLimit is how long a reconnect waits for the server's own answers.
	checkLimit = 5 * time.Second
	// replaceDrain is how long calls may take on a server whose code has changed.
	replaceDrain = 30 * time.Second
	// maxUncalled is how often in a row a server is replaced with no call in between, and kept running.
	maxUncalled = 3
)

// purpose is why a server is started with no request waiting for it.
type purpose uint8

const (
	onRequest purpose = iota
	forReconnect
	forRecheck
	forFavourite
	forNewCode
)

// behind is the state of such starts, under the session's mutex.
type behind struct {
	// due is the start that the session has yet to make, and why says so for the log.
	due purpose
	why string
	// considered is set once the habit has had its one start, or has called for none.
	considered bool
	// While checking is set, the requests that the entry could answer are deferred for the server.
	checking bool
	deferred []deferred
	// began is when the latest start began. Outdated says why that is to be replaced, if so.
	began    time.Time
	outdated string
	// launching is set until that start has a process, or has failed.
	launching bool
	// uncalled counts the replacements since the last call.
	uncalled int
	called   bool
}

// deferred is a request that waits for a check, with the answer that the entry had for it.
type deferred struct {
	question
	known catalogue.Answer
}

// awaits reports whether a request of a method is deferred.
func (b *behind) awaits(method string) bool {
	return slices.ContainsFunc(b.deferred, func(q deferred) bool { return q.Method == method })
}

// visit takes up the client's habit, for the rules that go by it.
func (s *Session) visit(client string, clientPID int) {
	if s.catalogue == nil || !s.Auto.has(RuleReconnect|RuleRecheck|RuleFavourite) {
		return
	}
	s.habit = s.catalogue.Visit(client, clientPID)
	s.learners.Go(func() {
		<-s.Done()
		s.habit.End()
	})
}

func (s *Session) want(p purpose, why string) {
	s.behind.due, s.behind.why = p, why
	s.queue.nudge()
}

// defers reports whether a request that the entry could answer is to wait for the server's own
// answer. The first such request of a reconnect has the server started.
func (s *Session) defers(f frames.Frame, answer catalogue.Answer) bool {
	b := &s.behind
	if answer.Result == nil || !f.List() && f.Method != frames.MethodInitialize && f.Method != frames.MethodDiscover {
		return false
	}
	if b.considered || s.link != nil || s.habit == nil || !s.habit.Reconnect || !s.Auto.has(RuleReconnect) {
		return b.checking
	}
	due := s.habit.ClaimCheck()
	if !due {
		s.habit.Reconnect = false
		return false
	}
	b.considered, b.checking = true, s.habit.Start <= checkLimit
	s.npx.Reconnected()
	s.want(forReconnect, "the client has reconnected")
	deadline := time.AfterFunc(checkLimit, s.endCheck)
	context.AfterFunc(s.inputCtx, func() { deadline.Stop() })
	return b.checking
}

// considerStart starts a favourite, or a server whose entry is old, once the client has shaken hands.
func (s *Session) considerStart() {
	b, v := &s.behind, s.views.main
	if b.considered || s.link != nil || s.habit == nil || v == nil || v.known.Answers == nil || !v.client.Modern && !s.setup.greeted() {
		return
	}
	b.considered = true
	if s.favourite() {
		s.want(forFavourite, "it was called in each of its last two sessions here")
		return
	}
	if !s.Auto.has(RuleRecheck) {
		return
	}
	due := s.habit.ClaimRecheck(v.known)
	if due {
		s.want(forRecheck, "its catalogue entry has not been confirmed for a day")
	}
}

func (s *Session) favourite() bool {
	return s.habit != nil && s.habit.Favourite && s.Auto.has(RuleFavourite)
}

// takeDeferred returns the replies to the deferred requests that the server has answered. Once the
// check is over, the entry answers the rest.
func (s *Session) takeDeferred() (replies []byte) {
	b := &s.behind
	b.deferred = slices.DeleteFunc(b.deferred, func(q deferred) bool {
		answer, heard := q.known, false
		if q.view.learner != nil {
			answer, heard = q.view.learner.Latest(q.Method)
		}
		if answer.Result == nil && answer.Error == nil { // the server's could not be kept
			answer = q.known
		}
		done := heard && !q.List() || !b.checking // a list may still change
		if done {
			replies = append(replies, s.replyWith(q.Frame, answer)...)
		}
		return done
	})
	s.changed.Broadcast()
	return replies
}

// endCheck answers what was deferred, as well as it can by now. It takes the mutex itself.
func (s *Session) endCheck() {
	s.mu.Lock()
	s.behind.checking = false
	replies := s.takeDeferred()
	s.mu.Unlock()
	s.say(replies)
}

// noteCall takes in a call on its way to a server.
func (s *Session) noteCall() {
	s.behind.uncalled = 0
	if s.habit != nil && !s.behind.called {
		s.behind.called = true
		s.learners.Go(s.habit.Called)
	}
}

// noteLearned takes in what a start has shown, given the entry before it. It takes the mutex itself.
func (s *Session) noteLearned(l *link, before, now catalogue.Entry) {
	if s.habit == nil || l.StopCause().Failure() {
		return
	}
	s.mu.Lock()
	took := time.Since(s.behind.began)
	s.mu.Unlock()
	changed := len(catalogue.Differing(before.Answers, now.Answers)) > 0
	s.habit.Learned(took, changed)
	if mend, ok := map[purpose]events.Mend{forReconnect: events.MendReconnect, forRecheck: events.MendRecheck}[l.purpose]; ok && changed {
		s.source.Mended(mend, "its answers had changed")
	}
}

// starting comes before each attempt at a start. It takes the mutex itself.
func (s *Session) starting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behind.began, s.behind.outdated, s.behind.launching = time.Now(), "", true
}

// Replace gives the client a new process, for a reason such as a change to the server's code. Calls in
// flight finish first, and the client hears of lists that have changed. Any cooldown is lifted.
// After three replacements with no call in between, the new process only stays until it has told
// its lists. From then on a reason that arose while the server was [Session.Busy] is passed over,
// so that a server which sets off its own replacement cannot loop.
func (s *Session) Replace(why string, whileBusy bool) {
	s.mu.Lock()
	looping := whileBusy && s.behind.uncalled > maxUncalled
	s.mu.Unlock()
	if looping {
		return
	}
	s.source.LiftCooldown()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behind.uncalled++
	if s.link.running() {
		go s.link.replace(why)
		return
	}
	s.behind.outdated = why // in case a start is under way
	s.want(forNewCode, why)
}

func (l *link) replace(why string) {
	_ = l.server.StopWith(context.Background(), engine.StopRequest{Cause: events.CauseRestart, Reason: why, Drain: replaceDrain}) // serve reports survivors
}

// Busy reports whether a server is starting, answering or making way for another, or was within the last second.
func (s *Session) Busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.link
	if l != nil && l.resting() && (l.ended.IsZero() || time.Since(l.ended) < time.Second) {
		return true
	}
	return s.behind.launching || l.running() && (l.phase != open || len(l.InFlight()) > 0 || time.Since(l.LastActivity()) < time.Second)
}
