package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// sampled is a leader of pid 10 with forty steady children, sampled every two seconds.
type sampled struct {
	*roster
	now     time.Time
	samples int
}

func newSampled() *sampled {
	return &sampled{roster: newRoster(events.Process{Identity: events.Identity{PID: 10}}, time.Time{})}
}

// next takes a sample with more members, given as pid and parent, and returns the recorded pids.
func (s *sampled) next(more ...[2]int) (pids []int) {
	all := [][2]int{{10, 9}}
	for pid := 11; pid <= 50; pid++ {
		all = append(all, [2]int{pid, 10})
	}
	members := make(platform.Members, len(all)+len(more))
	for i, p := range slices.Concat(all, more) {
		members[i].PID, members[i].PPID = p[0], p[1]
	}
	s.now, s.samples = s.now.Add(2*time.Second), s.samples+1
	for _, p := range s.update(members, s.now) {
		pids = append(pids, p.PID)
	}
	return pids
}

// passing is a child that is replaced every so many samples.
func (s *sampled) passing(life int) [2]int { return [2]int{1000 + s.samples/life, 10} }

func TestPassingChildrenAreSeldomRecorded(t *testing.T) {
	const hour = 1800
	for life, most := range map[int]int{1: 2, 2: hour / 25, 3: hour / 25, 10: hour / 25} {
		s, records := newSampled(), 0
		for range hour {
			if s.next(s.passing(life)) != nil {
				records++
			}
		}
		assert.LessOrEqual(t, records, most, "children that last %d samples", life)
	}
}

func TestWhatARecoveryNeedsIsRecordedInTime(t *testing.T) {
	s := newSampled()
	assert.Len(t, s.next(), 41)
	assert.Contains(t, s.next([2]int{60, 10}), 60, "a tree that only grows")
	for range 300 {
		s.next(s.passing(3))
	}

	stray, child := [2]int{70, 9}, [2]int{71, 10}
	s.next(s.passing(3), stray)
	assert.Contains(t, s.next(s.passing(3), stray), 70, "one that has lost its parent")

	for since := s.now; !slices.Contains(s.next(s.passing(3), stray, child), 71); {
		if s.now.Sub(since) > maxRosterPause {
			t.Fatal("a lasting child was not recorded")
		}
	}
}
