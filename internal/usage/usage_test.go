package usage

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mcplc/mcplc/events"
)

const mib = 1 << 20

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func TestSumsLoseNoCallAndStayBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m Meter
		var sum Sum
		var took []time.Duration
		var failures, inBursts uint64
		for i := range rapid.IntRange(1, 700).Draw(t, "calls") {
			c := Call{
				Time: epoch.Add(time.Duration(i) * time.Second), Method: "m", Tool: fmt.Sprint(i), Outcome: Outcomes[i%len(Outcomes)],
				Duration: rapid.SampledFrom([]time.Duration{10, 1e3, 1e6}).Draw(t, "unit") * time.Duration(rapid.IntRange(200, 99_999).Draw(t, "took")),
			}
			m.Count(&c)
			took = append(took, c.Duration)
			if c.Outcome.Failed() {
				failures++
			}
			if i > 50 && i%7 == 0 {
				u := m.Take()
				require.LessOrEqual(t, len(u.Tools), maxEventTools+1)
				sum.Add(u)
			}
		}
		sum.Add(m.Take())
		all := sum.Tools.Together()
		for _, b := range sum.Bursts {
			inBursts += b.Calls
		}
		n := uint64(len(took))
		require.Equal(t, []uint64{n, n, n, failures}, []uint64{all.Calls(), sum.CallsSoFar, inBursts, all.Failures()})
		require.Equal(t, took[0], sum.FirstCall)
		require.LessOrEqual(t, len(sum.Tools), maxSumTools+1)
		require.LessOrEqual(t, len(sum.Bursts), maxBursts)
		slices.Sort(took)
		require.Equal(t, took[n-1], all.Slowest)
		if n > 2 && len(all.Durations) > 1 {
			require.InEpsilon(t, took[(n-1)/2], all.Median(), 0.17)
		}
	})
}

// due counts the events of an hour in which a sample comes every two seconds.
func due(sample func(m *Meter, now time.Time, i int)) (n int) {
	var m Meter
	m.Sample(epoch, 60*mib, 0)
	m.Take() // as when it is ready
	for i := 1; i <= 1800; i++ {
		now := epoch.Add(time.Duration(i) * 2 * time.Second)
		sample(&m, now, i)
		if m.TakeIfDue(now) != nil {
			n++
		}
	}
	return n
}

func TestOnlyWorkIsWorthAnEvent(t *testing.T) {
	idle := func(m *Meter, now time.Time, i int) {
		m.Sample(now, uint64(50+i%30)*mib, time.Duration(i)*20*time.Millisecond)
	}
	assert.Zero(t, due(idle))
	assert.Equal(t, 1, due(func(m *Meter, now time.Time, i int) {
		idle(m, now, i)
		if i == 1 {
			m.Count(&Call{Time: now})
		}
	}))
	assert.InDelta(t, 63, due(func(m *Meter, now time.Time, _ int) { m.Count(&Call{Time: now}) }), 3, "calls without end")
	assert.InDelta(t, 63, due(func(m *Meter, now time.Time, _ int) { m.Sample(now, 60*mib, now.Sub(epoch)) }), 3, "a spin")
	assert.InDelta(t, 8, due(func(m *Meter, now time.Time, i int) { m.Sample(now, uint64(60+i)*mib, 0) }), 1, "a leak")
}

func TestTheCurveKeepsItsShape(t *testing.T) {
	var m Meter
	for i := range 5000 {
		memory := uint64(100+i%2*20) * mib
		if i == 1234 {
			memory = 900 * mib
		}
		m.Sample(epoch.Add(time.Duration(i)*time.Second), memory, 0)
	}
	u := m.Take()
	assert.LessOrEqual(t, len(u.Memory), maxEventPoints)
	assert.EqualValues(t, 900*mib, u.PeakMemory)
	assert.Contains(t, u.Memory, events.MemoryPoint{At: events.UnixMilli(epoch.UnixMilli() + 1234_000), Bytes: 900 * mib})
}

func TestCountingACallAllocatesNothing(t *testing.T) {
	var m Meter
	c := Call{Time: epoch, Method: "tools/call", Tool: "echo", Duration: time.Millisecond, Outcome: OK}
	assert.Zero(t, testing.AllocsPerRun(100, func() { m.Count(&c) }))
}
