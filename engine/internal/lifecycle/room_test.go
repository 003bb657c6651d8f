package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

// evict returns the occupant whose place goes at once to an applicant of the same scope, or -1.
func evict(occupants []Occupant, now time.Time) int {
	turn := Room{Max: len(occupants)}.Assign(occupants, []Applicant{{Since: now}}, now)[0]
	if turn.Move != TakeOver {
		return -1
	}
	return turn.Occupant
}

func TestWhichServerIsIdlest(t *testing.T) {
	now := time.Unix(1e9, 0)
	used := func(ago time.Duration, change func(*Occupant)) Occupant {
		o := Occupant{Called: true, Use: Tick{LastUse: now.Add(-ago), LastRequest: now.Add(-ago)}}
		if change != nil {
			change(&o)
		}
		return o
	}
	waiting := func(o *Occupant) { o.Use.Waiting = true }
	for name, test := range map[string]struct {
		other Occupant
		goes  bool // in place of one that was used a second ago
	}{
		"used earlier":             {used(time.Minute, nil), true},
		"used later":               {used(0, nil), false},
		"busy":                     {used(time.Minute, func(o *Occupant) { o.Use.Busy = true }), false},
		"pinned":                   {used(time.Minute, func(o *Occupant) { o.Pinned = true }), false},
		"waiting for the person":   {used(time.Minute, waiting), false},
		"waiting for over an hour": {used(61*time.Minute, waiting), true},
		"telling of work":          {used(time.Minute, func(o *Occupant) { o.Use.LastWork = now.Add(-time.Second) }), false},
		"done with its work":       {used(time.Minute, func(o *Occupant) { o.Use.LastWork = now.Add(-workPause) }), true},
		"never called":             {used(time.Minute, func(o *Occupant) { o.Called = false }), true},
		"leaving":                  {used(0, func(o *Occupant) { o.Leaving = true }), true},
		"draining":                 {used(time.Minute, func(o *Occupant) { o.Leaving, o.Use.Busy = true, true }), false},
	} {
		assert.Equal(t, test.goes, evict([]Occupant{used(time.Second, nil), test.other}, now) == 1, name)
	}
	assert.Equal(t, -1, evict([]Occupant{used(0, func(o *Occupant) { o.Called = false })}, now), "its first call is yet to come")
	assert.Equal(t, 0, evict([]Occupant{used(0, nil)}, now))
}

func TestAssign(t *testing.T) {
	now := time.Unix(1e9, 0)
	idle := func(scope string) Occupant { return Occupant{Scope: scope, Called: true, Since: now} }
	busy := func(scope string, changes ...func(*Occupant)) Occupant {
		o := idle(scope)
		o.Use.Busy, o.Use.OldestCall = true, now
		for _, change := range changes {
			change(&o)
		}
		return o
	}
	draining := func(since time.Duration) func(*Occupant) {
		return func(o *Occupant) { o.Leaving, o.Since = true, now.Add(-since) }
	}
	taken := func(o *Occupant) { o.Leaving, o.Taken = true, true }
	uncalled := func(o *Occupant) { o.Called = false }
	pinned := func(o *Occupant) { o.Pinned = true }
	longCall := func(o *Occupant) { o.Use.OldestCall = now.Add(-time.Minute) }
	task := func(o *Occupant) { o.Use.Waiting = true }
	asks := func(scope string, ago time.Duration) Applicant { return Applicant{scope, now.Add(-ago)} }
	const all, own, s = events.LimitServers, events.LimitScope, time.Second
	stay, refuse := Turn{Limit: all}, Turn{Move: TurnAway, Limit: all}
	type in = []Occupant
	type line = []Applicant
	type want = []Turn
	for name, test := range map[string]struct {
		max, perScope int
		in            in
		line          line
		want          want
	}{
		"free places go in order":            {2, 0, in{busy("a", pinned)}, line{asks("b", 0), asks("c", 0)}, want{{Move: TakeFree}, stay}},
		"the poorer scope goes first":        {2, 0, in{busy("a")}, line{asks("a", s), asks("b", 0)}, want{stay, {Move: TakeFree}}},
		"a scope's second waits for a first": {2, 0, nil, line{asks("a", 0), asks("a", 0), asks("b", 0)}, want{{Move: TakeFree}, stay, {Move: TakeFree}}},
		"an idle one before any drain":       {3, 0, in{busy("a"), busy("a"), idle("c")}, line{asks("b", 0)}, want{{TakeOver, 2, all}}},
		"the richest scope drains":           {5, 0, in{busy("c"), busy("c"), busy("a", longCall), busy("a", task), busy("a")}, line{asks("b", 0)}, want{{DrainOne, 4, all}}},
		"one drain for each scope with none": {3, 0, in{busy("a"), busy("a"), busy("a")}, line{asks("b", 0), asks("b", 0), asks("c", 0), asks("d", 0)}, want{{DrainOne, 0, all}, stay, {DrainOne, 1, all}, stay}},
		"none for a scope that has a server": {3, 0, in{busy("a"), busy("a"), busy("b")}, line{asks("b", 9*s), asks("b", 10*s)}, want{stay, refuse}},
		"an only server after a while":       {1, 0, in{busy("a")}, line{asks("b", s)}, want{{DrainOne, 0, all}}},
		"but not before its first call":      {1, 0, in{busy("a", uncalled)}, line{asks("b", s)}, want{stay}},
		"unless that never comes":            {1, 0, in{busy("a", uncalled, func(o *Occupant) { o.Since = now.Add(-30 * s) })}, line{asks("b", s)}, want{{DrainOne, 0, all}}},
		"never an adopted one":               {2, 0, in{busy("a", pinned), busy("a", pinned)}, line{asks("b", 10*s)}, want{refuse}},
		"a drain under way outlasts a wait":  {3, 0, in{busy("a", draining(29*s)), busy("a"), busy("a")}, line{asks("b", 29*s)}, want{stay}},
		"and is cut short in the end":        {2, 0, in{busy("a", draining(s)), busy("a", draining(30*s))}, line{asks("b", 0)}, want{{CutShort, 1, all}}},
		"only for a scope with none":         {2, 0, in{busy("a", draining(30*s)), busy("b")}, line{asks("b", 0)}, want{stay}},
		"a capped scope holds up no other":   {3, 1, in{busy("a"), idle("c")}, line{asks("a", s), asks("b", 0)}, want{{Limit: own}, {Move: TakeFree}}},
		"it gives up its own idle server":    {0, 1, in{idle("c"), idle("a")}, line{asks("a", 0), asks("a", 10*s)}, want{{TakeOver, 1, own}, {Move: TurnAway, Limit: own}}},
		"a place that is taken counts once":  {2, 1, in{busy("a", taken), busy("b")}, line{asks("a", 0), asks("c", 0)}, want{{Limit: own}, {Move: TakeFree}}},
	} {
		room := Room{Max: test.max, PerScope: test.perScope, Wait: 10 * s, Drain: 30 * s}
		assert.Equal(t, test.want, room.Assign(test.in, test.line, now), name)
	}
	assert.Equal(t, want{refuse}, Room{Max: 2, Wait: -1}.Assign(in{busy("a"), busy("a")}, line{asks("b", 0)}, now), "nothing drains for one that cannot wait")
}
