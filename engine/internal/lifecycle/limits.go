package lifecycle

import (
	"cmp"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/events"
)

// Limits say when something becomes of a running server. Zero means never.
type Limits struct {
	Ready, Idle, Lifetime, Hang time.Duration
	Memory                      uint64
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
	hung, next := m.hung(use)
	if hung {
		m.ask(Stop{Cause: events.CauseHung, Reason: "it hung: silent for " + m.Limits.Hang.String() + ", with no answer to a probe"})
		return
	}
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

// hung reports whether the server has hung, or else when to look again. It is probed halfway,
// and has the other half from then, so that an owner that was suspended judges no sooner.
func (m *machine) hung(use Tick) (hung bool, next time.Time) {
	half := m.Limits.Hang / 2
	switch {
	case half == 0 || m.replied.IsZero() || m.stdinClosed:
		return false, time.Time{}
	case use.UnansweredSince.IsZero():
		return false, m.now.Add(half)
	case m.now.Sub(use.UnansweredSince) < half:
		return false, use.UnansweredSince.Add(half)
	case !m.probed.After(use.UnansweredSince):
		m.probed = m.now
		m.do(Probe)
	}
	return m.now.Sub(m.probed) >= half, m.probed.Add(half)
}

// measured stops a tree that is over its limit, and kills one that then grows by a further
// twentieth of it: ending in good order takes a little memory too.
func (m *machine) measured(used uint64) {
	switch limit := m.Limits.Memory; {
	case limit == 0 || used <= limit:
	case m.over == 0:
		m.over = used
		m.ask(Stop{Cause: events.CauseMemory, Reason: "it used " + humanize.IBytes(used) + ", over its memory limit of " + humanize.IBytes(limit)})
	case used > m.over+limit/20:
		m.do(KillNow)
	}
}

// MeasurePause returns when to measure a tree again, unless the regular samples will do. One
// that grows by up to 2 GiB a second is found over its limit within half a second.
func MeasurePause(used, limit uint64) (pause time.Duration, needed bool) {
	const fastestGrowth, regular = 2 << 30, 2 // bytes a second, and seconds
	if used > limit {
		return 100 * time.Millisecond, true
	}
	seconds := 0.5 + float64(limit-used)/fastestGrowth
	return time.Duration(seconds * float64(time.Second)), seconds < regular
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
