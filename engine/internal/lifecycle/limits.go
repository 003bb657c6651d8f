package lifecycle

import (
	"cmp"
	"time"

	"github.com/mcplc/mcplc/events"
)

// Limits are the times at which something becomes of a running server. Zero means never.
type Limits struct {
	Ready, Idle, Lifetime time.Duration
	// Stable is the uptime from which an exit is no failure.
	Stable time.Duration
	// Grace is the wait at each rung, and Patience, if set, the leader's longer one.
	Grace, Patience time.Duration
	// Wrapped is set if the caller is a wrapper, which tells of its client's leaving and
	// hides the leader's end until it is judged.
	Wrapped bool
}

// minLifetimeDrain is the least that calls in flight get at the end of a lifetime.
const minLifetimeDrain = time.Minute

// enforce acts on each limit that is due, and asks for a Tick when the next one is.
func (m *machine) enforce(use Tick) {
	var next time.Time
	due := func(since time.Time, limit time.Duration) bool {
		at := since.Add(limit)
		if limit > 0 && at.After(m.now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
		return limit > 0 && !at.After(m.now)
	}

	var polite Stop // it does not cut a request short
	switch {
	case m.replied.IsZero() && due(m.started, m.Limits.Ready):
		m.ask(Stop{Cause: events.CauseNotReady, Reason: "no reply within " + m.Limits.Ready.String()})
		return
	// A start that used up the lifetime would leave none for the call that waits for it.
	case due(cmp.Or(m.replied, m.started), m.Limits.Lifetime):
		polite = Stop{Cause: events.CauseLifetime, Reason: "older than " + m.Limits.Lifetime.String()}
		if use.Busy && !m.replied.IsZero() { // calls that overlap would never leave a gap
			polite.Drain = max(m.Limits.Lifetime, minLifetimeDrain)
		}
	case due(m.idleSince(use), m.Limits.Idle):
		polite = Stop{Cause: events.CauseIdle, Reason: "unused for " + m.Limits.Idle.String()}
	}
	if polite.Cause != "" && (!use.Busy || polite.Drain > 0) {
		m.ask(polite)
		return
	} else if polite.Cause != "" {
		m.do(AwaitQuiet)
	}

	if !m.stable && due(m.started, m.Limits.Stable) {
		m.stable = true
		m.do(ResetFailures)
	}
	// A server that lives on without its stdout is its caller's to stop, who now learns of it.
	if !m.outputEnded && !m.stdoutClosed.IsZero() && due(m.stdoutClosed, exitWait) {
		m.outputEnded = true
		m.do(EndOutput)
	}
	if !next.IsZero() {
		m.do(SetTimer{next})
	}
}

// workLimit is how long after the client's last request a server can keep itself from
// being idle.
const workLimit = time.Hour

// idleSince returns when the idle time began, or will at the earliest. A server is not idle
// while it says that it works, or waits for something.
func (m *machine) idleSince(use Tick) time.Time {
	work := use.LastWork
	if use.Waiting {
		work = m.now.Add(max(0, time.Second-m.Limits.Idle)) // a tiny limit is no reason to poll fast
	}
	if latest := use.LastRequest.Add(workLimit - m.Limits.Idle); work.After(latest) {
		work = latest
	}
	if work.After(use.LastUse) {
		return work
	}
	return use.LastUse
}
