package lifecycle

import (
	"hash/crc32"
	"math"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

// Candidate is what the ledgers say of a server that is to start.
type Candidate struct {
	Cooling bool
	// Copies counts those that run, and Max is their limit or zero.
	Copies, Max int
	// Orphans is set if it has any, and Reaped once they have had their reap.
	Orphans, Reaped bool
}

// Admission says whether a server may start.
type Admission uint8

// The admissions.
const (
	Admitted Admission = iota
	Cooling
	ReapFirst // its orphans may hold its locks and ports
	AtCap
)

// Admit decides on a start. Orphans that have survived a reap do not bar it.
func Admit(c Candidate) Admission {
	switch {
	case c.Cooling:
		return Cooling
	case c.Orphans && !c.Reaped:
		return ReapFirst
	case c.Max > 0 && c.Copies >= c.Max:
		return AtCap
	}
	return Admitted
}

// Cooldowns is the engine's CooldownPolicy, with its defaults filled in.
type Cooldowns struct {
	Base, Max, Stable time.Duration
	Disabled          bool
}

// Left is how much of a cooldown remains, were it no longer than the policy allows.
func (p Cooldowns) Left(c projector.Cooldown, now time.Time, clock events.Clock) time.Duration {
	if p.Disabled {
		return 0
	}
	if excess := c.Duration - p.Max; excess > 0 {
		c.Duration, c.Until = p.Max, c.Until.Add(-excess)
	}
	return c.Left(now, clock)
}

// Attempt is an instance, with the seq of the event that opened it.
type Attempt struct {
	ID     events.InstanceID
	Intent uint64
}

// After reports whether the instance was started knowing of the cooldown. After damage
// the log may number its events anew, so the id has to count too.
func (a Attempt) After(c projector.Cooldown) bool { return c.Instance != a.ID && a.Intent > c.Seq }

// Pause returns the cooldown for a failure, given the last one or the zero value. It is
// zero for a copy that was running when the last began, which fails of the same cause.
func (p Cooldowns) Pause(failed Attempt, last projector.Cooldown) time.Duration {
	if p.Disabled || last.Failures > 0 && !failed.After(last) {
		return 0
	}
	return p.Nth(last.Failures+1, failed.ID)
}

// Nth returns the cooldown for an instance whose failure is the nth in a row.
func (p Cooldowns) Nth(n int, failed events.InstanceID) time.Duration {
	// The jitter keeps servers that failed together from returning together.
	jitter := 0.8 + 0.4*float64(crc32.ChecksumIEEE([]byte(failed)))/math.MaxUint32
	if pause := math.Ldexp(float64(p.Base), n-1) * jitter; pause < float64(p.Max) {
		return max(1, time.Duration(pause))
	}
	return p.Max
}

// RetryDue reports whether to try a stuck instance again unasked. The first retry is free.
// Each later one waits four times as long as it had been stuck at the last, from a minute to
// an hour.
func RetryDue(stuckSince, lastTry, now time.Time) bool {
	pause := min(max(4*lastTry.Sub(stuckSince), time.Minute), time.Hour)
	return lastTry.IsZero() || now.Sub(lastTry).Abs() >= pause
}
