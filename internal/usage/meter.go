package usage

import (
	"math"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	// MaxPause is the longest that a call waits for its totals to be due.
	MaxPause = time.Minute
	// maxEventPoints is how many points of the curve one event has.
	maxEventPoints = 12
	// Without calls, totals are due only once the peak has grown by half and by minGrowth, or
	// minCPU has been used and the server is still working.
	minGrowth = 32 << 20
	minCPU    = 5 * time.Second
)

// Meter gathers what an instance has done and cost since its totals last went to the log.
// The zero value is ready. It is not safe for concurrent use.
type Meter struct {
	pending events.Usage
	calls   uint64

	// first and last are when totals were first and last due.
	first, last time.Time
	loggedPeak  uint64
	// latest is the latest sample, and drawn the memory at the curve's latest point.
	latest events.MemoryPoint
	drawn  uint64
	cpu    time.Duration
	// working is set if the tree used a tenth of a core between its last two samples.
	working bool
}

// Count adds a call that has ended, and gives it its number.
func (m *Meter) Count(c *Call) {
	m.calls++
	c.N = m.calls
	addCall(&m.pending, c)
}

func addCall(u *events.Usage, c *Call) {
	from := events.UnixMilli(c.Time.UnixMilli())
	if len(u.Tools) == 0 || from < u.From {
		u.From = from
	}
	u.To = max(u.To, from+events.UnixMilli(c.Duration.Milliseconds()))
	if c.N == 1 {
		u.FirstCall, u.FirstWake = c.Duration, c.Wake
	}
	u.CallsSoFar = max(u.CallsSoFar, c.N)
	(*Tools)(&u.Tools).of(c.Method, c.Tool, maxEventTools).addCall(c)
}

// Of returns the totals of some calls.
func Of(calls []Call) *events.Usage {
	u := new(events.Usage)
	for i := range calls {
		addCall(u, &calls[i])
	}
	return u
}

// Sample takes the tree's memory now, and all the CPU time that it has used.
func (m *Meter) Sample(now time.Time, memory uint64, cpu time.Duration) {
	point := events.MemoryPoint{At: events.UnixMilli(now.UnixMilli()), Bytes: memory}
	used := max(0, cpu-m.cpu)
	m.cpu += used
	m.pending.CPU += used
	m.working = 10*used.Milliseconds() > int64(point.At-m.latest.At)
	m.pending.PeakMemory = max(m.pending.PeakMemory, memory)
	if change := max(memory, m.drawn) - min(memory, m.drawn); change > m.drawn/10 {
		m.draw(m.latest) // so that a step after a long calm is not drawn as a slope
		m.draw(point)
	}
	m.latest = point
}

func (m *Meter) draw(point events.MemoryPoint) {
	curve := m.pending.Memory
	if point.At != 0 && (len(curve) == 0 || curve[len(curve)-1] != point) {
		m.pending.Memory, m.drawn = thin(append(curve, point), maxEventPoints), point.Bytes
	}
}

// thin drops the points that matter least to a curve's shape, down to a limit. Its ends stay.
func thin(curve []events.MemoryPoint, limit int) []events.MemoryPoint {
	for len(curve) > limit {
		drop, least := 1, math.Inf(1)
		for i := 1; i < len(curve)-1; i++ {
			a, b, c := curve[i-1], curve[i], curve[i+1]
			area := math.Abs(float64(b.At-a.At)*(float64(c.Bytes)-float64(a.Bytes)) - float64(c.At-a.At)*(float64(b.Bytes)-float64(a.Bytes)))
			if area < least {
				drop, least = i, area
			}
		}
		curve = slices.Delete(curve, drop, drop+1)
	}
	return curve
}

// Pause returns how long it is until totals may be due again. The pauses double, so that a
// short session is soon on record and a long one costs an event a minute.
func (m *Meter) Pause(now time.Time) time.Duration {
	if m.last.IsZero() {
		return 0
	}
	return max(0, min(max(m.last.Sub(m.first), 5*time.Second), MaxPause)-now.Sub(m.last))
}

// TakeIfDue is [Meter.Take] if the totals are worth an event of their own, and else nil.
func (m *Meter) TakeIfDue(now time.Time) *events.Usage {
	u := &m.pending
	grew := u.PeakMemory >= m.loggedPeak+max(m.loggedPeak/2, minGrowth)
	busy := len(u.Tools) > 0 || m.working && u.CPU >= minCPU
	if !grew && !busy || m.Pause(now) > 0 {
		return nil
	}
	if m.first.IsZero() {
		m.first = now
	}
	m.last = now
	return m.Take()
}

// HasCalls reports whether there are calls to take.
func (m *Meter) HasCalls() bool { return len(m.pending.Tools) > 0 }

// Take returns the totals since they were last taken.
func (m *Meter) Take() *events.Usage {
	m.draw(m.latest)
	taken := m.pending
	taken.PeakMemory = max(taken.PeakMemory, m.latest.Bytes)
	m.loggedPeak = max(m.loggedPeak, taken.PeakMemory)
	m.pending = events.Usage{}
	return &taken
}
