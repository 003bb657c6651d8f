package conn

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

// stallLimit is how long a server that owes no answer may leave its stdin unread, once the
// client has hung up.
const stallLimit = 5 * time.Second

// linkPhase is how far a server has come with the client.
type linkPhase uint8

const (
	settingUp linkPhase = iota // it is told what its predecessors were, and the client's lines wait
	flushing                   // it gets the lines that have waited
	open                       // it has had them, and takes each as it comes
	learning                   // as open, but calls wait until its lists are known
	requeued                   // it has ended, and what it was sent waits for a second try
)

// link is a session's tie to one server.
type link struct {
	*frames.Conn
	server server
	// exit is set once the server has ended.
	exit engine.Exit
	// blocked is when the write under way began, in Unix nanoseconds, and watched is set
	// while a timer runs to look at it.
	blocked atomic.Int64
	watched atomic.Bool

	// These are the reader's. While a reply is due that is kept, a long line is held until it
	// shows whose it is. Hidden is set during a line that the client is not to see.
	held   []byte
	hidden bool

	phase   linkPhase
	opening opening
	purpose purpose
	// repeated has the steps of the set-up that were repeated to it.
	repeated map[*step]bool
	// questions are the client's requests whose answers may be kept.
	questions map[frames.ID]question
	probes    probes
	// toolCalls are the calls of tools in flight, while the client is yet to hear of lost state.
	toolCalls []frames.ID
	// failure says why requests get an error, once the server has ended.
	failure string
	ended   time.Time
}

func (l *link) stop(cause events.Cause, reason string) {
	_ = l.server.StopWith(context.Background(), engine.StopRequest{Cause: cause, Reason: reason}) // serve reports survivors
}

// running reports whether there is a server whose end has not begun.
func (l *link) running() bool { return l != nil && !wait.Closed(l.server.Stopping()) }

// failed reports whether a server that has ended did so unasked and not in good order.
func (l *link) failed() bool {
	clean := l.exit.Code != nil && *l.exit.Code == 0 && l.Served()
	return l.exit.Cause == "" && !clean || l.exit.Cause.Failure()
}

// idled reports whether the server was stopped while it had nothing to do.
func (l *link) idled() bool {
	cause := l.StopCause()
	return cause == events.CauseIdle || cause == events.CauseEvicted
}

// resting reports whether the server was stopped to make way for a later one.
func (l *link) resting() bool {
	cause := l.StopCause()
	return l.idled() || cause == events.CauseRestart || cause == events.CauseLifetime
}

// attach makes a server the current one. The client's lines reach it once it is set up.
func (s *Session) attach(server server) *link {
	l := &link{Conn: server.Conn(), server: server, questions: map[frames.ID]question{}, repeated: map[*step]bool{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link = l
	l.purpose, s.behind.due, s.behind.launching = s.behind.due, onRequest, false
	if why := s.behind.outdated; why != "" {
		go l.replace(why)
	}
	s.renewViews()
	if slices.ContainsFunc(s.setup, func(st *step) bool { return watches(st.Frame, st.line) }) {
		l.MarkSubscribed()
	}
	steps, release := s.takeUnsentSteps(l), l.Hold()
	if len(steps) == 0 && !s.views.modern() {
		l.phase = flushing
	}
	s.learners.Go(func() { s.setUp(l, steps, release) })
	return l
}

// write writes the client's bytes to the server. While it waits for one that does not read,
// nothing reads the client's input to its end, so a timer looks out for the hang-up.
func (s *Session) write(l *link, data []byte) error {
	l.blocked.Store(time.Now().UnixNano())
	defer l.blocked.Store(0)
	s.watchWrite(l)
	_, err := l.server.Stdin().Write(data)
	return err
}

func (s *Session) watchWrite(l *link) {
	if s.HungUp == nil {
		return
	}
	watched := l.watched.Swap(true)
	if watched {
		return
	}
	time.AfterFunc(time.Second, func() {
		l.watched.Store(false)
		began, limit := l.blocked.Load(), stallLimit
		if len(l.InFlight()) > 0 {
			limit = answerLimit
		}
		switch {
		case began == 0:
		case min(time.Since(time.Unix(0, began)), time.Since(l.LastActivity())) < limit || !s.HungUp():
			s.watchWrite(l)
		default:
			s.Leave(engine.StopRequest{Cause: events.CauseClientClosed, Reason: "the client closed stdin, which the server had stopped reading"})
		}
	})
}

// fromServer passes a piece to the client, unless it would give a restart away.
func (s *Session) fromServer(l *link, p piece) {
	p, visible := s.inspect(l, p)
	if !visible {
		return
	}
	if p.first {
		s.speaking.Lock()
	}
	_, _ = s.Stdout.Write(p.data)
	if p.last {
		if !bytes.HasSuffix(p.data, []byte{'\n'}) {
			_, _ = s.Stdout.Write([]byte{'\n'}) // more may follow from the next server
		}
		s.speaking.Unlock()
	}
}

// inspect takes in a piece from the server, and returns what the client is to see now.
func (s *Session) inspect(l *link, p piece) (_ piece, visible bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.held != nil || p.first && !p.last && len(l.questions)+len(l.toolCalls) > 0 {
		l.held = append(l.held, p.data...)
		if !p.last && len(l.held) < frames.MaxReply {
			return p, false
		}
		p.data, p.first, l.held = l.held, true, nil
	}
	if p.first {
		f, _ := p.only()
		if f.Reply() {
			s.noteReply(l, f.ID, p.data)
			p.data = s.announceLoss(l, f, p.data)
		}
		l.hidden = s.hides(l, p)
	}
	if l.hidden {
		return p, false
	}
	for _, f := range p.frames {
		if f.Method == frames.MethodCancelled {
			s.setup.remove(frames.MethodListen, string(f.Cancels))
		} else if f.Reply() {
			s.setup.answered(f)
		}
		if f.Kind == frames.Result {
			s.advance(established)
		}
	}
	return p, true
}

// hides decides by its first piece whether the client is to see a line.
func (s *Session) hides(l *link, p piece) bool {
	switch f, _ := p.only(); {
	case p.torn, f.ListChanged() && l.phase == settingUp && s.views.main != nil: // the learner tells what has really changed
		return true
	case l.idled():
		// On its way out a server closes the subscriptions, which its successor will take
		// over. A reply that was read just before the stop is still due.
		return f.Method != "" || s.setup.endsListen(f)
	case l.resting() && s.setup.endsListen(f):
		return true
	case f.Method == methodAcknowledged:
		return !s.setup.acknowledged(frames.ParseID(paramsOf(p.data).Meta[metaSubscription]))
	}
	return false
}

// closeLink deals with what a server's end has left open, on both sides. Requests that came
// too late for a server that was set up go on waiting, for the next.
func (s *Session) closeLink(l *link) {
	s.seen.NoteRoots(l.Conn)
	again := s.requeue(l)
	if again || !s.outlives() && (!overLimit(l.exit) || !l.Greeted()) {
		return
	}
	s.endCheck()
	lines, wasSetUp := s.failPending(l)
	s.say(lines)
	if wasSetUp || l.exit.Cause == events.CauseRestart || l.idled() {
		return
	}
	if l.failed() {
		s.forget()
	}
	s.failQueue(s.unanswered(l.exit, true))
}

// failPending returns the lines that end the requests in flight, the client's and the server's.
func (s *Session) failPending(l *link) (lines []byte, wasSetUp bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteLoss(l)
	l.ended = time.Now()
	l.failure = s.unanswered(l.exit, !l.Greeted() || l.failed())
	pending := l.Pending()
	for _, f := range pending {
		s.setup.withdraw(f)
	}
	lines = s.errorLines(pending, l.failure)
	for _, f := range l.Asked() {
		if !f.Probe() && !l.idled() {
			lines = append(lines, cancelLine(f.ID, describe(l.exit))...)
		}
	}
	return lines, l.phase >= open
}
