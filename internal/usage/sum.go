package usage

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

// How many points of its curve, and how many bursts, an instance's sum keeps.
const (
	maxSumPoints = 40
	maxBursts    = 40
)

// Sum is the usage of one instance over all its events, in bounded memory.
type Sum struct {
	Version    string
	CPU        time.Duration
	PeakMemory uint64
	Memory     []events.MemoryPoint
	Tools      Tools
	Bursts     []Burst
	CallsSoFar uint64
	// FirstCall and FirstWake are the duration and the wake of its first call, made at FirstAt.
	FirstCall, FirstWake time.Duration
	FirstAt              events.UnixMilli
}

// Burst is a time in which calls were made.
type Burst struct {
	From, To        events.UnixMilli
	Calls, Failures uint64
}

// Add adds the next event's usage, which may be nil.
func (s *Sum) Add(u *events.Usage) {
	if u == nil {
		return
	}
	s.Version = cmp.Or(u.Version, s.Version)
	s.CPU += u.CPU
	s.PeakMemory = max(s.PeakMemory, u.PeakMemory)
	for _, point := range u.Memory {
		s.Memory = thin(append(s.Memory, point), maxSumPoints)
	}
	if len(u.Tools) == 0 {
		return
	}
	s.Tools.Add(u.Tools)
	s.CallsSoFar = max(s.CallsSoFar, u.CallsSoFar)
	if u.FirstCall > 0 {
		s.FirstCall, s.FirstWake, s.FirstAt = u.FirstCall, u.FirstWake, u.From
	}
	burst := Burst{From: u.From, To: u.To}
	for i := range u.Tools {
		burst.Calls += (*Tool)(&u.Tools[i]).Calls()
		burst.Failures += (*Tool)(&u.Tools[i]).Failures()
	}
	s.Bursts = append(s.Bursts, burst)
	if len(s.Bursts) > maxBursts {
		s.joinBursts()
	}
}

// joinBursts joins the two neighbours that are shortest together.
func (s *Sum) joinBursts() {
	all, at := s.Bursts, 0
	for i := range len(all) - 1 {
		if all[i+1].To-all[i].From < all[at+1].To-all[at].From {
			at = i
		}
	}
	a, b := all[at], all[at+1]
	s.Bursts = slices.Replace(all, at, at+2, Burst{min(a.From, b.From), max(a.To, b.To), a.Calls + b.Calls, a.Failures + b.Failures})
}
