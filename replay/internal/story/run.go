package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Run is what the log holds about one run.
type Run struct {
	ID      events.RunID
	Start   time.Time // zero if unknown
	Command []string
	PID     int
	Host    string
	Zone    string
	Client  string
	// Started, Ended and Crash are its own events, each nil if the log has none.
	Started, Ended, Crash *events.Event
	// Left holds the instances that were open when it crashed, oldest first.
	Left []*Instance
	// Starts counts its instances.
	Starts int
	// Live is set if its owner is known to run now.
	Live bool

	place events.Place
	// firstSeq and lastSeq are those of its start and of the latest event that it wrote.
	firstSeq, lastSeq uint64
	// successor is the log's latest run, if that began on another host after this one fell silent.
	successor *Run

	open         int  // instances
	over         bool // it ended or crashed, perhaps before the kept history
	crashed      bool
	partial      bool // Starts lacks the instances that had ended by a checkpoint
	guard        bool // its instances are hosts
	clientClosed bool // its latest instance was stopped because the client left
}

func (r *Run) add(e *events.Event) {
	own := *e
	switch {
	case e.Kind == events.RunStarted && r.Started == nil:
		r.Started, r.Start, r.Command, r.Zone, r.Client = &own, e.Time, e.Command, e.Zone, e.Client
		if e.Owner != nil {
			r.PID = e.Owner.PID
		}
		if e.Place != nil {
			r.Host, r.place = e.Place.Host, *e.Place
		}
		r.firstSeq = e.Seq
	case e.Kind == events.RunEnded && !r.over:
		r.Ended, r.over = &own, true
	case e.Kind == events.RunCrashed && !r.over:
		r.Crash, r.over, r.crashed = &own, true, true
	}
}

// Outcome judges how the run ended. A wrapper's crash is routine unless one of the
// instances that it left says otherwise.
func (r *Run) Outcome() Outcome {
	switch {
	case !r.over:
		return Running
	case !r.crashed:
		return Stopped
	case r.Client != "" && !slices.ContainsFunc(r.Left, func(inst *Instance) bool { return inst.Outcome() == OwnerDied }):
		return ClosedByClient
	}
	return OwnerDied
}

// Successor returns the run on another host that has since used the state directory, if this
// one has no end on record and no sign of life. A pod that moved with its volume leaves that.
func (r *Run) Successor() *Run {
	if r.Live {
		return nil
	}
	return r.successor
}

// moved tells of a run that has a [Run.Successor], which is called who.
func (w *writer) moved(r *Run, who string) {
	next := r.Successor()
	w.say("Host %s has used the state directory since, at %s. So %s was presumably killed on host %s, as when a pod moves with its volume.",
		next.Host, w.time(next.Start), who, r.Host)
	w.say("If no other host uses the directory now, 'MCPLC_OWN_DIR=1 mcplc reap' closes what is left as unverified.")
}

// End returns when the run ended or was last seen alive, or the zero time.
func (r *Run) End() time.Time {
	switch {
	case r.Ended != nil:
		return r.Ended.Time
	case r.Crash == nil:
		return time.Time{}
	case r.Crash.Actor == events.ActorKeeper || r.Crash.LastSeen.IsZero():
		return r.Crash.Time
	}
	return r.Crash.LastSeen
}

// Record returns the run's own events.
func (r *Run) Record() []*events.Event {
	return slices.DeleteFunc([]*events.Event{r.Started, r.Ended, r.Crash}, func(e *events.Event) bool { return e == nil })
}

// BySeq orders events as the log does.
func BySeq(a, b *events.Event) int { return cmp.Compare(a.Seq, b.Seq) }

// role is what the run's process is to an instance.
func (r *Run) role() string {
	if r.Client != "" {
		return "its wrapper"
	} else if r.guard {
		return "its guard"
	}
	return "its owner"
}

// Embedded reports whether the run is known to be a program that uses mcplc as a library.
func (r *Run) Embedded() bool {
	return r.Client == "" && !r.guard && r.Program() != "" && strings.TrimSuffix(r.Program(), ".exe") != "mcplc"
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
	name := "run " + text.ShortID(r.ID)
	if r.PID != 0 {
		name = words.Process(events.Process{Identity: events.Identity{PID: r.PID}, Name: r.Program()}) + ", " + name
	}
	if r.Started != nil && r.Started.Module != "" {
		name += ", built from " + r.Started.Module
	}
	if r.Client != "" {
		name += ", for " + words.Client(r.Client)
	}
	return "(" + name + ")"
}

// death says when the run died, as closely as anyone saw.
func (w *writer) death(r *Run) string {
	switch crash := r.Crash; {
	case crash.Actor == events.ActorKeeper:
		return "died at " + w.time(crash.Time)
	case crash.LastSeen.IsZero():
		return "died at an unknown time; " + words.Actor(crash) + " found it dead at " + w.time(crash.Time)
	default:
		return fmt.Sprintf("was last seen alive at %s, and %s found it dead %s later", w.time(crash.LastSeen), words.Actor(crash), text.Duration(crash.Time.Sub(crash.LastSeen)))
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
		if r.Live {
			return name + " is running"
		} else if r.Successor() != nil {
			return name + " was left on host " + r.Host + " with " + text.Count(r.open, "server") + " running"
		}
		return name + " has no end on record"
	case Stopped:
		return name + " closed cleanly" + at
	case ClosedByClient:
		return name + " was presumably closed by the client" + at
	}
	if len(r.Left) == 0 {
		return name + " died" + at
	}
	return name + " died" + at + " with " + text.Count(len(r.Left), "server") + " running"
}

// maxLeft is how many of a dead run's instances its account tells of.
const maxLeft = 12

// Worst returns those of the instances left by the run that its account tells of:
// all of them, or the ones that were hardest to end.
func (r *Run) Worst() []*Instance {
	if len(r.Left) <= maxLeft {
		return r.Left
	}
	ease := func(inst *Instance) int {
		return slices.Index([]bool{inst.Closed() == nil, inst.Kill(events.SIGKILL) != nil, inst.Kill(events.SIGTERM) != nil, true}, true)
	}
	return slices.SortedStableFunc(slices.Values(r.Left), func(a, b *Instance) int { return ease(a) - ease(b) })[:maxLeft]
}

// Sentences gives the run's account, a sentence at a time.
func (r *Run) Sentences(zone *time.Location) []string {
	w := &writer{zone: zone}
	if r.Start.IsZero() {
		w.say("Its start is unknown.")
	} else {
		w.say("It started at %s as pid %d on %s: %s", w.time(r.Start), r.PID, cmp.Or(r.Host, "an unknown host"), cmp.Or(words.Command(r.Command), "command unknown"))
	}
	if r.Started != nil && r.Started.Module != "" {
		w.say("It was built from %s, with mcplc %s.", r.Started.Module, r.Started.Version)
	}
	if offset := r.Start.In(zone).Format("-07:00"); r.Zone != "" && !strings.HasSuffix(r.Zone, offset) {
		w.say("Its own time zone was %s.", r.Zone)
	}
	switch {
	case r.Ended != nil && r.partial:
		w.say("It closed at %s.", w.time(r.Ended.Time))
	case r.Ended != nil:
		w.say("It closed at %s, after %s of servers.", w.time(r.Ended.Time), text.Count(r.Starts, "start"))
	case r.Live:
		w.say("It is running now.")
	case r.Successor() != nil:
		w.moved(r, "it")
	case !r.over:
		w.say("It is still running, or it died and no run has noticed yet; 'mcplc ps' on its machine tells which.")
	case r.Crash == nil:
		w.say("It ended before the kept history.")
	default:
		w.say("It never closed: it %s.", w.death(r))
		if r.Crash.Reason != "" {
			w.say("Noted then: %s.", strings.TrimSuffix(r.Crash.Reason, "."))
		}
		if r.Outcome() == ClosedByClient {
			w.say("It wrapped a server for %s. %s", words.Client(r.Client), killedWrapper)
		} else {
			w.say("Why it died is unknown: look in its own output, and in the system's log at that time.")
		}
	}
	for _, inst := range r.Worst() {
		w.say("%s (%s): %s.", words.Server(inst.Scope, inst.Server), text.ShortID(inst.ID), inst.cleanupSummary())
		if len(r.Left) > 1 && inst.Noted != nil { // or its own account follows
			w.lastSeen(inst)
		}
	}
	if more := len(r.Left) - maxLeft; more > 0 {
		w.say("And %d more; 'mcplc log --run %s' has them all.", more, text.ShortID(r.ID))
	}
	return w.sentences
}

// cleanupSummary sums up what became of an instance once its owner was dead.
func (inst *Instance) cleanupSummary() string {
	left, closed := "no orphans", inst.Closed()
	if orphans := inst.Orphans(); len(orphans) > 0 {
		left = text.Count(len(orphans), "orphan") + ", " + words.Processes(orphans)
	}
	var signals []string
	for _, e := range inst.All(events.KillSent) {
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
		return "closed unverified, as it belongs to an earlier boot, another host or another PID namespace"
	}
	return fmt.Sprintf("%s; reaped by %s %s%s", left, words.Actor(closed), with, inst.since(closed.Time))
}
