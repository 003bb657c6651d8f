package session

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// handshakeLimit is how long a new server may take to answer the repeated handshake.
	handshakeLimit = time.Minute
	// stallLimit is how long a server that owes no answer may leave its stdin unread,
	// once the client has hung up.
	stallLimit = 5 * time.Second
	// maxHeld is the longest line that is held to see whose it is.
	maxHeld = 256 << 20
)

// link is a session's tie to one server.
type link struct {
	*frames.Tracker
	server Server
	// restarted is set if the server was started on request.
	restarted bool
	// writing is held for the whole of a line to the server.
	writing sync.Mutex
	// blocked is when the write under way began, in Unix nanoseconds, and watched is set
	// while a timer runs to look at it.
	blocked atomic.Int64
	watched atomic.Bool

	// open is set once the server is set up, and takes the client's lines, and took once
	// it has had all that waited for it.
	open, took bool
	opening    opening
	// failure says why requests get an error, once they do.
	failure string
	// unseen holds the session's own requests, whose replies the client is not to see.
	unseen map[frames.ID]chan reply
	// hidden is set during a line from the server that the client is not to see.
	hidden bool

	// learning is set once the link has a learner, and holding while calls wait for that.
	learning, holding bool
	// compared is set once the client has been told what differs from the entry.
	compared bool
	// needed is set once the client has asked for more than a catalogue can give.
	needed bool
	// noRoots is set if the server was expected to ask for roots, and did not.
	noRoots bool
	// listChanged is set if the server has said so since the last fetch began.
	listChanged bool
	questions   map[frames.ID]question
	// news gets a token when one of those two changes.
	news chan struct{}
	// While a reply is due that is hidden or kept, a long line is held until it shows whose it is.
	held []byte
}

// reply is the answer to a request of the session's own.
type reply struct {
	kind frames.Kind
	line []byte
}

func (l *link) nudge() {
	select {
	case l.news <- struct{}{}:
	default:
	}
}

func (l *link) stop(cause events.Cause, reason string) error {
	return l.server.StopWith(context.Background(), engine.StopRequest{Cause: cause, Reason: reason})
}

// attach makes a server the current one. The client's lines reach it once it is set up.
func (s *Session) attach(server Server, restarted bool) *link {
	l := &link{
		Tracker: server.Stdin().(frames.Tracked).Tracker(), server: server, restarted: restarted,
		unseen: map[frames.ID]chan reply{}, questions: map[frames.ID]question{}, news: make(chan struct{}, 1),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.needed = slices.ContainsFunc(s.setup, func(st *step) bool { return watches(st.Frame, st.line) })
	for _, v := range s.views {
		v.fresh = map[string]catalogue.Answer{}
	}
	s.link, l.open = l, len(s.setup) == 0 && (s.main == nil || !s.main.client.Modern)
	if s.outlives() {
		steps := s.setup.copy()
		s.learners.Go(func() { s.setUp(l, steps) })
	} else if !s.queue.empty() {
		go s.flush(l)
	}
	return l
}

// setUp tells the server what its predecessors were told, and then lets the client's lines through.
func (s *Session) setUp(l *link, steps []step) {
	if fault := s.repeat(l, steps); fault != "" {
		if !wait.Within(linger, l.server.Stopping()) { // it may be ending anyway
			_ = l.stop(events.CauseFailed, fault)
		}
		return
	}
	greeted := slices.ContainsFunc(steps, func(st step) bool { return st.Method == frames.MethodInitialized })
	s.mu.Lock()
	v := s.main
	learn := v != nil && !l.open && (greeted || v.client.Modern)
	l.learning = l.learning || learn
	s.mu.Unlock()
	if learn {
		(&learner{Session: s, l: l, v: v}).learn(true)
		return
	} else if greeted {
		s.awaitRoots(l)
	}
	s.flush(l)
	if l.restarted {
		s.announceAll(l, !greeted)
	}
}

// repeat returns what the server did wrong, if anything.
func (s *Session) repeat(l *link, steps []step) (fault string) {
	for _, st := range steps {
		answer := make(chan reply, 1)
		if st.Kind == frames.Request && st.Method != frames.MethodListen {
			s.mu.Lock()
			l.unseen[st.ID] = answer
			if st.view != nil {
				l.questions[st.ID] = question{st.Frame, st.view}
			}
			s.mu.Unlock()
		}
		if s.writeLine(l, st.line) != nil {
			return "it does not read its stdin"
		}
		if st.Method != frames.MethodInitialize {
			continue
		}
		select {
		case r := <-answer:
			if r.kind == frames.Error {
				return "it refused the repeated handshake"
			}
		case <-time.After(handshakeLimit):
			return "it did not answer the repeated handshake within " + handshakeLimit.String()
		case <-l.server.Stopping():
			return "it ended"
		}
	}
	return ""
}

func (s *Session) writeLine(l *link, line []byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return s.write(l, line)
}

// write writes to the server. While it waits for one that does not read, nothing reads
// the client's input to its end, so a timer looks out for the hang-up.
func (s *Session) write(l *link, data []byte) error {
	l.blocked.Store(time.Now().UnixNano())
	defer l.blocked.Store(0)
	s.watchWrite(l)
	_, err := l.server.Stdin().Write(data)
	return err
}

func (s *Session) watchWrite(l *link) {
	if s.HungUp == nil || l.watched.Swap(true) {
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
	s.mu.Lock()
	if l.held != nil || p.first && !p.last && len(l.unseen)+len(l.questions) > 0 {
		l.held = append(l.held, p.data...)
		if !p.last && len(l.held) < maxHeld {
			s.mu.Unlock()
			return
		}
		p.data, p.first, l.held = l.held, true, nil
	}
	if p.first {
		l.hidden = s.hides(l, p)
	}
	if l.hidden {
		s.mu.Unlock()
		return
	}
	s.noteReceived(p)
	s.mu.Unlock()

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

// hides decides by its first piece whether the client is to see a line.
func (s *Session) hides(l *link, p piece) bool {
	f, _ := p.only()
	changed := strings.HasSuffix(f.Method, "/list_changed")
	if f.Reply() {
		s.noteReply(l, f.ID, p.data)
	} else if changed {
		l.listChanged = true
		l.nudge()
	}
	switch answer := l.unseen[f.ID]; {
	case p.torn, changed && !l.open && !l.compared && s.main != nil: // the learner tells what has really changed
		return true
	case f.Reply() && answer != nil:
		delete(l.unseen, f.ID)
		answer <- reply{f.Kind, bytes.Clone(p.data)}
		return true
	case l.StopCause() == events.CauseIdle:
		// On its way out a server closes the subscriptions, which its successor will take
		// over. A reply that was read just before the stop is still due.
		return f.Method != "" || s.setup.find(frames.MethodListen, string(f.ID)) != nil
	case l.StopCause() == events.CauseRestart && s.setup.endsListen(f):
		return true
	case f.Method == methodAcknowledged:
		return !s.setup.acknowledged(frames.ParseID(paramsOf(p.data).Meta[metaSubscription]))
	}
	return false
}

func (s *Session) noteReceived(p piece) {
	for _, f := range p.frames {
		if f.Method == frames.MethodCancelled {
			s.setup.remove(frames.MethodListen, string(f.Cancels))
		} else if f.Reply() {
			s.setup.answered(f)
		}
	}
}

// failPending closes what a server's end left open, on both sides. Requests that came
// too late for a server that was set up go on waiting, for the next.
func (s *Session) failPending(l *link, exit engine.Exit) {
	var lines []byte
	why := describe(exit)
	s.mu.Lock()
	l.failure = unanswered(exit, !l.Greeted())
	for _, f := range l.Pending() {
		if l.unseen[f.ID] == nil {
			s.setup.withdraw(f)
			lines = append(lines, errorLine(f.ID, l.failure)...)
			s.told = s.told || !f.Probe()
		}
	}
	for _, f := range l.Asked() {
		if !f.Probe() && l.StopCause() != events.CauseIdle {
			lines = append(lines, cancelLine(f.ID, why)...)
		}
	}
	took := l.took
	s.noteRoots(l)
	s.mu.Unlock()
	s.say(lines)
	if took || exit.Cause == events.CauseRestart {
		return
	}
	if exit.Cause == "" || exit.Cause.Failure() {
		s.forget()
	}
	s.failQueue(unanswered(exit, true))
}
