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

const (
	// minLifetimeDrain is the least that calls in flight get at the end of a lifetime.
	minLifetimeDrain = time.Minute
	// UnusedLimit is how long a server that may sleep runs without being needed.
	UnusedLimit = 30 * time.Second
	// maxMisses is how many regular probes in a row a server may leave unanswered.
	maxMisses = 3
)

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

	if live := &m.liveness; due(live.probed, live.Interval) {
		m.countProbe(use)
		switch {
		case live.misses < maxMisses:
			m.do(Probe)
			due(live.probed, live.Interval)
		case use.AnswersProbes:
			m.ask(Stop{Cause: events.CauseHung, Reason: "it hung: no answer to " + live.Method + " for " + (maxMisses * live.Interval).String()})
			return
		default: // it ignores probes
			live.Interval = 0
		}
	}

	idle := m.idleLimit(use)
	var polite Stop // it does not cut a request short
	switch {
	case !m.readyBy.IsZero() && due(m.readyBy.Add(-m.Limits.Ready), m.Limits.Ready):
		m.ask(Stop{Cause: events.CauseNotReady, Reason: "no reply within " + m.Limits.Ready.String()})
		return
	// A start that used up the lifetime would leave none for the call that waits for it.
	case due(cmp.Or(m.replied, m.started), m.Limits.Lifetime):
		polite = Stop{Cause: events.CauseLifetime, Reason: "older than " + m.Limits.Lifetime.String()}
		if use.Busy && !m.replied.IsZero() { // calls that overlap would never leave a gap
			polite.Drain = max(m.Limits.Lifetime, minLifetimeDrain)
		}
	case due(m.idleSince(use, idle), idle):
		polite = Stop{Cause: events.CauseIdle, Reason: "unused for " + idle.String()}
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
	half, answerBy := m.Limits.Hang/2, m.answerBy
	m.answerBy = time.Time{}
	switch {
	case half == 0 || m.replied.IsZero() || m.stdinClosed:
		return false, time.Time{}
	case use.UnansweredSince.IsZero():
		return false, m.now.Add(half)
	case m.now.Sub(use.UnansweredSince) < half:
		return false, use.UnansweredSince.Add(half)
	case answerBy.IsZero() || !m.probed.After(use.UnansweredSince):
		m.probed, answerBy = m.now, m.now.Add(half)
		m.do(Probe)
	}
	m.answerBy = answerBy
	return !m.now.Before(answerBy), answerBy
}

// Timing reports whether the server will be stopped as broken unless it answers in time. The
// engine then has to notice if it is suspended, and say so with [Suspended].
func (s State) Timing() bool {
	return s.Phase <= Draining && (!s.readyBy.IsZero() || !s.answerBy.IsZero())
}

// postpone gives back time in which the server may not have run either.
func (m *machine) postpone(by time.Duration) {
	for _, deadline := range []*time.Time{&m.readyBy, &m.answerBy} {
		if !deadline.IsZero() {
			*deadline = deadline.Add(by)
		}
	}
}

// liveness is the state of the regular probes. They are counted and not timed, so a
// suspension costs one miss at most.
type liveness struct {
	SetProbes
	// probed is when the last was asked for, and silentSince when the first of the unanswered ones was.
	probed, silentSince time.Time
	misses              int
}

// countProbe judges the last regular probe, as the next is due.
func (m *machine) countProbe(use Tick) {
	switch live := &m.liveness; {
	case live.probed.IsZero() || !use.LastHeard.Before(live.probed): // some clocks are coarse
		live.misses, live.silentSince = 0, m.now
	case !use.OldestCall.IsZero() && !use.OldestCall.After(live.silentSince):
		live.misses = 0 // a server that does one thing at a time has not come to the probe
	default:
		live.misses++
	}
	m.liveness.probed = m.now
}

// idleLimit returns how long the server may be unused, or zero for no limit.
func (m *machine) idleLimit(use Tick) time.Duration {
	if m.maySleep && !use.Needed {
		return min(cmp.Or(m.Limits.Idle, UnusedLimit), UnusedLimit)
	}
	return m.Limits.Idle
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
func (m *machine) idleSince(use Tick, limit time.Duration) time.Time {
	work := use.LastWork
	if use.Waiting {
		work = m.now.Add(max(0, time.Second-limit)) // a tiny limit is no reason to poll fast
	}
	if latest := use.LastRequest.Add(workLimit - limit); work.After(latest) {
		work = latest
	}
	if work.After(use.LastUse) {
		return work
	}
	return use.LastUse
}
