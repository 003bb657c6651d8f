package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

// Room is an engine's limits on servers. A limit of zero is none.
type Room struct {
	Max, PerScope int
	// Wait is how long an applicant may stand in line, unless a drain is under way for it.
	Wait time.Duration
	// Drain is how long calls may keep a place from a scope that has none.
	Drain time.Duration
}

// Occupant is an instance that counts toward those limits.
type Occupant struct {
	Scope string
	Use   Tick
	// Called is set once it has had a call, and Leaving once its end has begun.
	Called, Leaving bool
	// Pinned is set if its use cannot be judged: it is starting, or was adopted.
	Pinned bool
	// Taken is set once its place has gone to another. It then counts only in its scope.
	Taken bool
	// Since is when it got its place, or when it was first seen leaving.
	Since time.Time
}

// Applicant is a start that stands in line.
type Applicant struct {
	Scope string
	Since time.Time
}

// Move is what is to be done for an applicant.
type Move uint8

// The moves.
const (
	Stay     Move = iota
	TakeFree      // it starts in a free place
	TakeOver      // it starts once the occupant, which has no call, is gone
	CutShort      // the same, but the occupant's drain has run out
	DrainOne      // the occupant takes no new call, and the applicant stays in line
	TurnAway      // it is refused
)

// Turn is a move, with the index of its occupant if it has one. Limit is what holds the applicant up.
type Turn struct {
	Move     Move
	Occupant int
	Limit    events.Limit
}

const (
	// firstCallWait is how long a server is left alone for the call that it was started for.
	firstCallWait = 500 * time.Millisecond
	// workPause is how long a server that works between requests may be silent.
	workPause = 5 * time.Second
	// lastServerWait is how long a scope with no server waits for an idle one, before it has
	// another scope's only server drained.
	lastServerWait = time.Second
)

// Assign returns a turn for each applicant of a line that is in the order of arrival. Those whose
// scopes have the fewest servers go first.
//
// A drain is tied to no applicant: whichever place comes free first goes to the first in line. So
// calls are cut short only while a scope is still without a server.
func (r Room) Assign(occupants []Occupant, line []Applicant, now time.Time) []Turn {
	a := assignment{
		Room: r, now: now, occupants: slices.Clone(occupants),
		all: map[string]int{}, staying: map[string]int{}, awaited: map[string]bool{}, promised: map[int]bool{},
	}
	for _, o := range occupants {
		a.all[o.Scope]++
		if !o.Taken {
			a.used++
		}
		if !o.Taken && !o.Leaving {
			a.staying[o.Scope]++
		}
	}
	order, rank, ahead := make([]int, len(line)), make([]int, len(line)), map[string]int{}
	for i, applicant := range line {
		order[i], rank[i] = i, a.staying[applicant.Scope]+ahead[applicant.Scope]
		ahead[applicant.Scope]++
	}
	slices.SortStableFunc(order, func(i, j int) int { return rank[i] - rank[j] })
	turns := make([]Turn, len(line))
	for _, i := range order {
		turns[i] = a.serve(line[i])
	}
	return turns
}

// assignment is the room as the turns so far have left it.
type assignment struct {
	Room
	now       time.Time
	occupants []Occupant
	used      int
	// all counts each scope's servers, and staying those whose end has not begun.
	all, staying map[string]int
	// awaited has the scopes that wait for a drain, and promised the occupants that they wait for.
	awaited  map[string]bool
	promised map[int]bool
}

func (a *assignment) serve(applicant Applicant) Turn {
	scope, limit := applicant.Scope, events.LimitServers
	atOwnCap := a.PerScope > 0 && a.all[scope] >= a.PerScope
	if atOwnCap {
		limit = events.LimitScope
	} else if a.Max == 0 || a.used < a.Max {
		a.used++
		a.place(scope)
		return Turn{Move: TakeFree}
	}
	eligible := func(o Occupant) bool { return !o.Pinned && !o.Taken && (!atOwnCap || o.Scope == scope) }

	if i := a.idlest(eligible); i >= 0 {
		a.take(i, scope)
		return Turn{TakeOver, i, limit}
	}
	if a.Wait > 0 && a.staying[scope] == 0 && !a.awaited[scope] {
		switch i := a.longestLeaving(eligible); {
		case i >= 0 && a.now.Sub(a.occupants[i].Since) >= a.Drain:
			a.take(i, scope)
			return Turn{CutShort, i, limit}
		case i >= 0:
			a.awaited[scope], a.promised[i] = true, true
			return Turn{Limit: limit}
		}
		if i := a.richest(eligible, a.now.Sub(applicant.Since)); i >= 0 {
			a.leave(i)
			a.awaited[scope], a.promised[i] = true, true
			return Turn{DrainOne, i, limit}
		}
	}
	if a.now.Sub(applicant.Since) >= a.Wait {
		return Turn{Move: TurnAway, Limit: limit}
	}
	return Turn{Limit: limit}
}

func (a *assignment) place(scope string) {
	a.all[scope]++
	a.staying[scope]++
}

func (a *assignment) leave(i int) {
	if o := &a.occupants[i]; !o.Leaving {
		o.Leaving = true
		a.staying[o.Scope]--
	}
}

func (a *assignment) take(i int, scope string) {
	a.leave(i)
	a.occupants[i].Taken = true
	a.place(scope)
}

// first returns the index of the occupant that sorts first among those that fit, or -1.
func (a *assignment) first(fits func(int, Occupant) bool, compare func(x, y Occupant) int) int {
	chosen := -1
	for i, o := range a.occupants {
		if fits(i, o) && (chosen < 0 || compare(o, a.occupants[chosen]) < 0) {
			chosen = i
		}
	}
	return chosen
}

// idlest returns one that is leaving anyway and has no call, or else the least recently used idle one.
func (a *assignment) idlest(eligible func(Occupant) bool) int {
	return a.first(
		func(i int, o Occupant) bool {
			return eligible(o) && !a.promised[i] && (o.Leaving && !o.Use.Busy || o.idle(a.now))
		},
		func(x, y Occupant) int {
			return cmp.Or(trueFirst(x.Leaving, y.Leaving), x.Use.LastUse.Compare(y.Use.LastUse))
		},
	)
}

func (a *assignment) longestLeaving(eligible func(Occupant) bool) int {
	return a.first(
		func(i int, o Occupant) bool { return eligible(o) && o.Leaving && !a.promised[i] },
		func(x, y Occupant) int { return x.Since.Compare(y.Since) },
	)
}

// richest returns a server of the scope that has the most. Of those it prefers one with no task,
// which no drain waits for, and then the one whose calls are youngest, and likely to end soon.
func (a *assignment) richest(eligible func(Occupant) bool, waited time.Duration) int {
	return a.first(
		func(_ int, o Occupant) bool {
			// Without its first call, scopes could take a place from each other for ever.
			hadItsTurn := o.Called || a.now.Sub(o.Since) >= a.Drain
			return eligible(o) && !o.Leaving && (a.staying[o.Scope] > 1 || hadItsTurn && waited >= lastServerWait)
		},
		func(x, y Occupant) int {
			return cmp.Or(a.staying[y.Scope]-a.staying[x.Scope], trueFirst(!x.Use.Waiting, !y.Use.Waiting),
				trueFirst(x.Called, y.Called), y.Use.OldestCall.Compare(x.Use.OldestCall))
		},
	)
}

func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}

func (o Occupant) idle(now time.Time) bool {
	use := o.Use
	working := use.Waiting || use.LastWork.After(use.LastUse) && now.Sub(use.LastWork) < workPause
	if o.Leaving || use.Busy || working && now.Sub(use.LastRequest) < workLimit {
		return false
	}
	return o.Called || now.Sub(use.LastUse) >= firstCallWait
}
