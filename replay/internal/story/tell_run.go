package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// role is what the run's process is to an instance.
func (r *Run) role() string {
	if r.Client != "" {
		return "its wrapper"
	}
	return "its owner"
}

// Program returns the short name of the run's program, or "".
func (r *Run) Program() string {
	if len(r.Command) == 0 {
		return ""
	}
	// The log may come from a system with the other separator.
	return r.Command[0][strings.LastIndexAny(r.Command[0], `/\`)+1:]
}

// name tells the run apart, in parentheses.
func (r *Run) name() string {
	name := "run " + words.ID(r.ID)
	if r.PID != 0 {
		name = words.Process(events.Process{Identity: events.Identity{PID: r.PID}, Name: r.Program()}) + ", " + name
	}
	if r.Client != "" {
		name += ", for " + words.Client(r.Client)
	}
	return "(" + name + ")"
}

// death says when the run died, as closely as anyone saw.
func (t *teller) death(r *Run) string {
	switch crash := r.Crash; {
	case crash.Actor == events.ActorKeeper:
		return "died at " + t.time(crash.Time)
	case crash.LastSeen.IsZero():
		return "died at an unknown time; " + words.Actor(crash) + " found it dead at " + t.time(crash.Time)
	default:
		return fmt.Sprintf("was last seen alive at %s, and %s found it dead %s later", t.time(crash.LastSeen), words.Actor(crash), words.Duration(crash.Time.Sub(crash.LastSeen)))
	}
}

// Headline says in a line how the run ended.
func (r *Run) Headline(zone *time.Location) string {
	name, at := cmp.Or(r.Program(), "An owner"), ""
	switch {
	case r.Crash != nil && r.Crash.Actor != events.ActorKeeper && !r.Crash.LastSeen.IsZero():
		at = " after " + words.Time(r.End(), zone)
	case !r.End().IsZero():
		at = " at " + words.Time(r.End(), zone)
	}
	switch r.Outcome() {
	case Running:
		return name + " has no end on record"
	case Stopped:
		return name + " closed cleanly" + at
	case ClosedByClient:
		return name + " was presumably closed by the client" + at
	}
	if len(r.Left) == 0 {
		return name + " died" + at
	}
	return name + " died" + at + " with " + words.Count(len(r.Left), "server") + " running"
}

// maxLeft is how many of a dead run's instances its account tells of.
const maxLeft = 12

// Worst returns those of the instances left by the run that its account tells of:
// all of them, or the ones that were hardest to end.
func (r *Run) Worst() []*Life {
	if len(r.Left) <= maxLeft {
		return r.Left
	}
	ease := func(l *Life) int {
		return slices.Index([]bool{l.Closed() == nil, l.Kill(events.SIGKILL) != nil, l.Kill(events.SIGTERM) != nil, true}, true)
	}
	return slices.SortedStableFunc(slices.Values(r.Left), func(a, b *Life) int { return ease(a) - ease(b) })[:maxLeft]
}

// Tell gives the run's account, a sentence at a time.
func (r *Run) Tell(zone *time.Location) []string {
	t := &teller{zone: zone}
	if r.Start.IsZero() {
		t.say("Its start is unknown.")
	} else {
		t.say("It started at %s as pid %d on %s: %s", t.time(r.Start), r.PID, cmp.Or(r.Host, "an unknown host"), cmp.Or(words.Command(r.Command), "command unknown"))
	}
	if offset := r.Start.In(zone).Format("-07:00"); r.Zone != "" && !strings.HasSuffix(r.Zone, offset) {
		t.say("Its own time zone was %s.", r.Zone)
	}
	switch {
	case r.Ended != nil:
		t.say("It closed at %s, after %s of servers.", t.time(r.Ended.Time), words.Count(r.Starts, "start"))
	case !r.over:
		t.say("It is still running, or it died and no run has noticed yet; 'mcplc ps' on its machine tells which.")
	case r.Crash == nil:
		t.say("It ended before the kept history.")
	default:
		t.say("It never closed: it %s.", t.death(r))
		if r.Crash.Reason != "" {
			t.say("Noted then: %s.", strings.TrimSuffix(r.Crash.Reason, "."))
		}
		if r.Outcome() == ClosedByClient {
			t.say("It wrapped a server for %s. %s", words.Client(r.Client), killedWrapper)
		} else {
			t.say("Why it died is unknown: look in its own output, and in the system's log at that time.")
		}
	}
	for _, l := range r.Worst() {
		t.say("%s (%s): %s.", words.Server(l.Scope, l.Server), words.ID(l.ID), l.fate())
	}
	if more := len(r.Left) - maxLeft; more > 0 {
		t.say("And %d more; 'mcplc log --run %s' has them all.", more, words.ID(r.ID))
	}
	return t.sentences
}

// fate sums up what became of an instance once its owner was dead.
func (l *Life) fate() string {
	left, closed := "no orphans", l.Closed()
	if orphans := l.Orphans(); len(orphans) > 0 {
		left = words.Count(len(orphans), "orphan") + ", " + words.Processes(orphans)
	}
	var signals []string
	for _, e := range l.All(events.KillSent) {
		if afterOwner(e) && !slices.Contains(signals, string(e.Signal)) {
			signals = append(signals, string(e.Signal))
		}
	}
	with := "without a signal"
	if len(signals) > 0 {
		with = "with " + strings.Join(signals, " and then ")
	}
	switch {
	case closed == nil:
		return "not reaped yet, so processes of it may still run"
	case closed.Kind == events.SpawnFailed:
		return "it had not started yet"
	case closed.Evidence == events.EvidenceUnverified:
		return "closed unverified, as it belongs to an earlier boot or another PID namespace"
	}
	return fmt.Sprintf("%s; reaped by %s %s%s", left, words.Actor(closed), with, l.since(closed.Time))
}
