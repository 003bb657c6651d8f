package conn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/internal/wait"
)

// maxQueued is how much of the client's is held for a server. Beyond it the client waits.
const maxQueued = 2 * maxLine

// queue is what the client has sent that no server has taken yet, in order. Only the holder of
// the session's forwarding lock changes it.
type queue struct {
	pieces []piece
	size   int
	// why says what the first of them is, as a reason for a start.
	why string
	// changed gets a token with each piece that comes or goes, and whenever else a start may have become due.
	changed chan struct{}
	// target got the start of the client's latest line, and gets the rest. If there is none,
	// the line has failed with lineError.
	target    *link
	lineError string
	// errorSent is set once a request other than a probe has had an error of mcplc's.
	errorSent bool
}

func (q *queue) add(p piece) {
	q.pieces, q.size = append(q.pieces, p.clone()), q.size+len(p.data)
	q.nudge()
}

func (q *queue) nudge() {
	wait.Nudge(q.changed)
}

func (q *queue) remove(i int) {
	q.nudge()
	q.size -= len(q.pieces[i].data)
	if i == 0 {
		q.pieces[0], q.pieces = piece{}, q.pieces[1:]
	} else {
		q.pieces = slices.Delete(q.pieces, i, i+1)
	}
}

// index finds a request that waits, or returns -1.
func (q *queue) index(matches func(frames.Frame) bool) int {
	return slices.IndexFunc(q.pieces, func(p piece) bool {
		f, _ := p.only()
		return f.Kind == frames.Request && matches(f)
	})
}

// route is what was decided about a piece of the client's. With neither field set, it is dropped.
type route struct {
	to    *link
	reply []byte
}

// fromClient passes a piece to the server, answers it, or holds it for the next server.
func (s *Session) fromClient(p piece) {
	s.await(0, func() bool { return s.queue.size <= maxQueued })
	if s.inputCtx.Err() != nil {
		return
	}
	s.forwarding.Lock()
	defer s.forwarding.Unlock()
	if len(s.queue.pieces) == 0 {
		taken := s.forward(p)
		if taken {
			return
		}
	}
	r := s.hold(p)
	s.say(r.reply)
	if r.to != nil {
		_ = s.write(r.to, p.data) // if it is too late, nothing waits for it any more
	}
}

// hold queues a piece that no server can take now, unless the session can stand in.
func (s *Session) hold(p piece) route {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	if s.outlives() && s.phase < refusing {
		r, done := s.standIn(p)
		if done {
			s.considerStart()
			return r
		}
	}
	s.beginWaits(&p)
	s.queue.add(p)
	return route{}
}

// forward gives a piece to the server, and reports false if it has to wait for another.
func (s *Session) forward(p piece) (taken bool) {
	r, ok := s.route(p)
	s.say(r.reply)
	if r.to == nil {
		return ok
	}
	if p.first && !p.queued.IsZero() {
		r.to.WaitedSince(p.queued)
	}
	p.endWaits() // the server's own record takes over, also while the write is blocked
	err := s.write(r.to, p.data)
	if errors.Is(err, engine.ErrStopped) { // after any other error, closeLink answers
		s.say(s.takeBack(r.to, p))
		return !p.first
	}
	r.to.opening.keep(r.to, p)
	return true
}

// route decides where a piece goes, and reports false if it has to wait.
func (s *Session) route(p piece) (r route, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := &s.queue
	if p.first {
		if !s.link.running() || s.link.phase == settingUp {
			return route{}, false
		}
		q.target = s.link
	}
	l := q.target
	f, alone := p.only()
	switch {
	case l == nil:
		return route{reply: s.refuse(p, q.lineError)}, true
	case !s.outlives() || !p.first:
		return route{to: l}, true
	case f.Reply() && f.ID != "" && !l.Awaits(f.ID):
		return route{}, true // it answers an earlier server
	}

	isCall := f.Call() || !alone && (!p.last || len(p.frames) > 0) // a long line or a batch is taken for one
	s.noteSent(l, f, isCall, p.data)
	if isCall && l.phase == learning {
		return route{}, false
	}
	why := s.refusal(f, p.data)
	if why != "" {
		return route{reply: s.refuse(p, why)}, true
	}
	if isCall {
		s.noteCall()
	}
	if s.lost != "" && f.Method == frames.MethodCallTool && len(l.toolCalls) < frames.MaxInFlight {
		l.toolCalls = append(l.toolCalls, f.ID)
	}
	return route{to: l}, true
}

// refusal says why a call of a tool that has changed is not to run, or returns "". That holds
// for the calls of it that waited together.
func (s *Session) refusal(f frames.Frame, line []byte) string {
	if f.Method != frames.MethodCallTool || !s.seen.Refuses() {
		return ""
	}
	other := s.queue.index(func(g frames.Frame) bool { return g.Tool == f.Tool && g.ID != f.ID })
	var call struct {
		Params struct{ Arguments json.RawMessage }
	}
	_ = json.Unmarshal(line, &call) // the scanner has taken it for a request
	return s.seen.Refusal(f.Tool, call.Params.Arguments, other < 0)
}

// takeBack undoes the route of a piece that came too late for its server. The start of a line
// can wait for the next server, but the rest of one gets the error that takeBack returns.
func (s *Session) takeBack(l *link, p piece) (reply []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !p.first {
		return s.refuse(p, cmp.Or(l.failure, "the server ended before it answered"))
	}
	f, _ := p.only()
	s.setup.withdraw(f)
	if len(s.queue.pieces) > 0 { // it is the first of them, and stays so
		s.beginWaits(&s.queue.pieces[0])
	}
	return nil
}

// refuse answers the requests of a piece that no server is to have. It needs s.mu held.
func (s *Session) refuse(p piece, why string) (lines []byte) {
	s.recordUnserved(p, usage.ProtocolError, why)
	return s.errorLines(p.frames, why)
}

// calls describes the calls that end in a piece, as far as is known before they are sent.
func (p piece) calls() (calls []usage.Call) {
	made := cmp.Or(p.queued, time.Now())
	for _, f := range p.frames {
		if f.Call() {
			calls = append(calls, usage.Call{Time: made, Method: f.Method, Tool: f.Tool})
		}
	}
	if _, alone := p.only(); alone && len(calls) > 0 {
		calls[0].RequestBytes = int64(len(bytes.TrimSpace(p.data)))
	}
	return calls
}

// beginWaits puts the calls of a piece on record as waiting for a server, until one takes them or
// they are recorded as unserved. It needs s.mu held.
func (s *Session) beginWaits(p *piece) {
	p.queued, p.waits = cmp.Or(p.queued, time.Now()), nil
	if s.recordWait == nil {
		return
	}
	for _, call := range p.calls() {
		p.waits = append(p.waits, s.recordWait(call))
	}
}

func (p piece) endWaits() {
	for _, over := range p.waits {
		over()
	}
}

// recordUnserved records the calls of a piece that no server has had. It needs s.mu held.
func (s *Session) recordUnserved(p piece, outcome usage.Outcome, why string) {
	p.endWaits()
	if s.unserved == nil {
		return
	}
	for _, c := range p.calls() {
		c.Duration, c.Outcome, c.Message = time.Since(c.Time), outcome, why
		c.Wake = c.Duration
		s.unserved(c)
	}
}

// abandonQueue records the calls that still wait when the session ends.
func (s *Session) abandonQueue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.queue.pieces {
		s.recordUnserved(p, usage.Unanswered, "the connection ended before a server took it")
	}
	s.unserved, s.recordWait = nil, nil
}

// errorLines answers the requests among some messages with an error. It needs s.mu held.
func (s *Session) errorLines(messages []frames.Frame, why string) (lines []byte) {
	for _, f := range messages {
		if f.Kind == frames.Request && f.ID != "" {
			lines = append(lines, errorLine(f.ID, why)...)
			s.queue.errorSent = s.queue.errorSent || !f.Probe()
		}
	}
	return lines
}

// drain offers the queue's pieces to take, until it takes no more. It needs s.forwarding held.
func (s *Session) drain(take func(piece) bool) {
	for len(s.queue.pieces) > 0 {
		taken := take(s.queue.pieces[0])
		if !taken {
			return
		}
		s.mu.Lock()
		s.queue.remove(0)
		s.changed.Broadcast()
		s.mu.Unlock()
	}
}

// failQueue answers all that has waited with an error.
func (s *Session) failQueue(why string) {
	s.forwarding.Lock()
	defer s.forwarding.Unlock()
	s.drain(func(p piece) bool {
		if !p.first {
			return s.forward(p)
		}
		s.mu.Lock()
		s.queue.target, s.queue.lineError = nil, why
		lines := s.refuse(p, why)
		s.mu.Unlock()
		s.say(lines)
		return true
	})
}
