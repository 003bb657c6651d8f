package session

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

// maxQueued is how much of the client's is held for a server. Beyond it the client waits.
const maxQueued = 2 * maxLine

// queue is what the client has sent that no server has taken yet, in order.
type queue struct {
	pieces []piece
	size   int
	// why says what the first of them is, as a reason for a start.
	why string
	// draining is set while pieces are on their way from it.
	draining bool
	changed  sync.Cond
}

func (q *queue) add(p piece) {
	q.pieces, q.size = append(q.pieces, p.clone()), q.size+len(p.data)
	q.changed.Broadcast()
}

// cancel drops a request that was cancelled while it waited, and so is never to run.
func (q *queue) cancel(id frames.ID) bool {
	i := slices.IndexFunc(q.pieces, func(p piece) bool {
		f, _ := p.only()
		return f.Kind == frames.Request && f.ID == id
	})
	if i >= 0 {
		q.size -= len(q.pieces[i].data)
		q.pieces = slices.Delete(q.pieces, i, i+1)
	}
	return i >= 0
}

func (q *queue) empty() bool { return len(q.pieces) == 0 && !q.draining }

// awaitQueue waits, under s.mu, until a condition holds. It reports false if the client is done first.
func (s *Session) awaitQueue(holds func() bool) bool {
	for !holds() && s.sending.Err() == nil {
		s.queue.changed.Wait()
	}
	return s.sending.Err() == nil
}

// awaitRequest reports whether something came to wait for a server, or that was stopped
// for good, before the client was done.
func (s *Session) awaitRequest() (why string, came bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	came = s.awaitQueue(func() bool { return len(s.queue.pieces) > 0 || s.woken || s.stopped.Err() != nil })
	if s.woken {
		return "a restart was asked for", came
	}
	return cmp.Or(s.queue.why, "the client sent a request"), came
}

// unlocked runs something that may block without s.mu, which its caller holds.
func (s *Session) unlocked(do func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	do()
}

// fromClient passes a piece to the server, answers it, or holds it for the next server.
func (s *Session) fromClient(p piece) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := &s.queue
	if s.awaitQueue(func() bool { return !q.draining && q.size <= maxQueued }) && (!q.empty() || !s.pass(p)) &&
		(s.over || !s.outlives() || !s.standIn(p)) {
		q.add(p)
	}
}

// pass writes a piece to the server, and reports false if it has to wait for another.
// The rest of a long line goes where its start went.
func (s *Session) pass(p piece) bool {
	if p.first {
		if s.link == nil || !s.link.open || wait.Closed(s.link.server.Stopping()) {
			return false
		}
		s.target = s.link
	}
	l := s.target
	if !s.outlives() {
		var err error
		l.keep(p)
		s.unlocked(func() { err = s.write(l, p.data) })
		return !errors.Is(err, engine.ErrStopped) || !l.unkeep()
	}
	f, alone := p.only()
	if f.Reply() && f.ID != "" && !l.Awaits(f.ID) {
		return true // it answers an earlier server
	}
	sent := f
	if !alone && (!p.last || len(p.frames) > 0) {
		sent = frames.Frame{Kind: frames.Request} // a long line or a batch is taken for a call
	}
	if p.first && !s.noteSent(l, sent, p.data) {
		return false
	}
	if s.refuseChanged(p) {
		return true
	}
	if _, noted := l.questions[f.ID]; !noted || f.Kind != frames.Request {
		s.setup.note(f, p.data)
	}
	refused := l.server == nil
	l.keep(p)
	if !refused {
		s.unlocked(func() {
			if p.first {
				l.writing.Lock()
			}
			// After any other error, failPending answers.
			refused = errors.Is(s.write(l, p.data), engine.ErrStopped)
			if p.last || p.first && refused {
				l.writing.Unlock()
			}
		})
	}
	if f.Method == frames.MethodInitialized {
		s.learnBeside(l)
	}
	if !refused || !l.unkeep() {
		return true
	}
	if p.first {
		s.setup.withdraw(f)
		return false
	}
	s.refuse(p, cmp.Or(l.failure, "the server ended before it answered"))
	return true
}

// refuseChanged refuses a call of a tool that is no longer as the client has seen it, and
// those that waited with it. The next one runs: some clients never list again.
func (s *Session) refuseChanged(p piece) bool {
	f, _ := p.only()
	why, changed := s.changedTools[f.Tool]
	if !changed || f.Method != frames.MethodCallTool {
		return false
	}
	if !slices.ContainsFunc(s.queue.pieces, func(other piece) bool { g, _ := other.only(); return g.Tool == f.Tool && g.ID != f.ID }) {
		delete(s.changedTools, f.Tool)
	}
	s.refuse(p, why)
	return true
}

// refuse answers the requests of a piece with an error.
func (s *Session) refuse(p piece, why string) {
	var lines []byte
	for _, f := range p.frames {
		if f.Kind == frames.Request && f.ID != "" {
			lines = append(lines, errorLine(f.ID, why)...)
			s.told = s.told || !f.Probe()
		}
	}
	s.unlocked(func() { s.say(lines) })
}

// flush opens a link that is set up, and gives it what has waited.
func (s *Session) flush(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.open = true
	s.drain(s.pass)
	l.took = l.took || s.queue.empty()
	l.server.SetIdleTimeout(s.Idle)
}

// failQueue answers all that has waited with an error.
func (s *Session) failQueue(why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drain(func(p piece) bool {
		if !p.first {
			return s.pass(p)
		}
		s.target = &link{failure: why}
		s.refuse(p, why)
		return true
	})
}

// drain offers the queue's pieces to take, until it takes no more. The client waits meanwhile.
func (s *Session) drain(take func(piece) bool) {
	q := &s.queue
	if len(q.pieces) == 0 || !s.awaitQueue(func() bool { return !q.draining }) {
		return
	}
	q.draining = true
	for len(q.pieces) > 0 && take(q.pieces[0]) {
		q.size -= len(q.pieces[0].data)
		q.pieces[0], q.pieces = piece{}, q.pieces[1:]
	}
	q.draining = false
	q.changed.Broadcast()
}
