package frames

import (
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	// LongWait is the wait after which to give up is trouble. Sooner, it is a change of mind.
	LongWait = 10 * time.Second
	// A call that still waits is overdue later, since many are slow.
	overdueAfter = 30 * time.Second
	maxReported  = 8
)

// Health is what has gone wrong on a connection.
type Health struct {
	// Handshake is empty if it has succeeded or still has time. Refusal is the server's message.
	Handshake events.Handshake
	Refusal   string
	// Overdue are the oldest calls that have long had no answer, nor any sign of work.
	Overdue []events.Request
	// Cancelled are calls that the client gave up on after a long wait, and Stray is the
	// beginning of the first line from the server that was no message. Each is told once.
	Cancelled []events.Request
	Stray     string
}

// TakeHealth returns the connection's health.
func (t *Tracker) TakeHealth() Health {
	t.received.Lock()
	defer t.received.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.health
	t.health.Cancelled = nil
	// Without a request it may be no JSON-RPC connection at all.
	if stray := t.received.stray; stray != "" && !t.strayReported && (t.replied || !t.lastRequest.IsZero()) {
		h.Stray, t.strayReported = stray, true
	}
	unanswered := t.unansweredSince()
	for _, c := range t.calls {
		switch waited := time.Since(c.since); {
		case c.Method == MethodInitialize || c.Method == MethodDiscover && !t.greeted:
			if waited >= LongWait && h.Handshake == "" {
				h.Handshake = events.HandshakeOverdue
			}
		case c.matters() && waited >= overdueAfter && !unanswered.IsZero() && time.Since(unanswered) >= overdueAfter && len(h.Overdue) < maxReported:
			h.Overdue = append(h.Overdue, c.event())
		}
	}
	return h
}

func (r request) event() events.Request {
	return events.Request{Method: r.Method, Tool: r.Tool, Since: r.since}
}

// HangUp says that the client has closed its end. If it had waited long for the handshake
// by then, it has given up, and a later answer mends nothing.
func (t *Tracker) HangUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.calls, func(c request) bool { return c.Method == MethodInitialize && time.Since(c.since) >= LongWait }) {
		t.health.Handshake, t.givenUp = events.HandshakeOverdue, true
	}
}

// noteHandshake takes the answer to initialize, while the scanner still has its message.
func (t *Tracker) noteHandshake(reply Frame) {
	if t.givenUp {
		return
	}
	if reply.Kind == Result {
		t.health.Handshake, t.health.Refusal = "", ""
	} else if !t.legacy && !t.served { // else it is in use already
		t.health.Handshake, t.health.Refusal = events.HandshakeRefused, t.received.message.errorText
	}
}

// noteCancel takes the client's cancellation, while the call is still in the table.
func (t *Tracker) noteCancel(id ID) {
	i := t.calls.index(id)
	switch {
	case i < 0 || t.calls[i].Probe() || time.Since(t.calls[i].since) < LongWait:
	case t.calls[i].Method == MethodInitialize:
		t.health.Handshake = events.HandshakeOverdue
	case len(t.health.Cancelled) < maxReported && !slices.ContainsFunc(t.asked, request.matters):
		t.health.Cancelled = append(t.health.Cancelled, t.calls[i].event())
	}
}

// LastUse is [Tracker.LastActivity], but zero until the client has made a call.
func (t *Tracker) LastUse() time.Time {
	return read(t, func() time.Time {
		if !t.used {
			return time.Time{}
		}
		return t.activity
	})
}
