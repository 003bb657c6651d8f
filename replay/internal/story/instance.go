// Package story gathers the events of each instance and run, judges how it ended
// and tells that in plain words.
package story

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/internal/usage"
)

// Instance is what the log holds about one instance.
type Instance struct {
	ID            events.InstanceID
	Scope, Server string
	Run           *Run
	// Seq and Start are those of its first event, even if that is no longer kept.
	Seq     uint64
	Start   time.Time
	Command []string
	PID     int
	Grace   time.Duration
	// Events are in the order of the log. Of the samples of its tree and its usage only the last is kept.
	Events []*events.Event
	// Partial says that its beginning is not in the kept history.
	Partial bool
	// Gap says that damage took events, perhaps its own, while it was open.
	Gap bool
	// Beside is an earlier copy that was running when this one ended without a handshake.
	Beside events.InstanceID
	// Noted is set if its owner has not recorded its exit, and left files beside the log.
	Noted *Noted
	// Usage sums up all its events, those that Events no longer has included. LastCalls is
	// set only for an instance that is told of in full.
	Usage     usage.Sum
	LastCalls []usage.Call

	open        bool
	host        bool // it is a gateway or client under mcplc guard
	containment events.Containment
	// containerClient is a program such as docker that ran in its tree.
	containerClient string
	labelled        bool
	// What a checkpoint says had happened before the kept history began.
	wasReady, hadExited bool
	hadCause            events.Cause
}

// maxPerKind bounds an instance whose reaping is tried again and again.
const maxPerKind = 8

func (inst *Instance) add(e *events.Event) {
	same, last := 0, -1
	for i, kept := range inst.Events {
		if kept.Kind == e.Kind && kept.Signal == e.Signal {
			if e.Restated && (kept.Time.Equal(e.Time) || !repeats(e.Kind)) {
				return
			}
			same, last = same+1, i
		}
	}
	if same == maxPerKind || same > 0 && (e.Kind == events.DescendantsSeen || e.Kind == events.UsageSeen) {
		inst.Events = slices.Delete(inst.Events, last, last+1)
	}
	inst.Usage.Add(e.Usage)
	own := *e
	inst.Events = append(inst.Events, &own)

	if e.Kind == events.SpawnRequested || e.Kind == events.Adopted {
		inst.Start, inst.Command, inst.Partial = e.Time, e.Command, false
	}
	if e.Cleanup != nil {
		inst.Grace, inst.labelled = e.Cleanup.Grace, e.Cleanup.Containers != nil
		inst.host, inst.Run.guard = e.Cleanup.Host, e.Cleanup.Host
	}
	inst.containerClient = cmp.Or(inst.containerClient, sys.ContainerClientIn(e))
	if e.Kind == events.Spawned || e.Kind == events.Adopted {
		inst.PID, inst.containment = e.PID, e.Containment
	}
}

// repeats reports whether an instance can have several events of a kind that tell different things.
func repeats(kind events.Kind) bool {
	return !slices.Contains([]events.Kind{
		events.SpawnRequested, events.Spawned, events.SpawnFailed, events.Adopted,
		events.Ready, events.Exited, events.Reaped, events.CooldownStarted,
	}, kind)
}

// First returns the instance's first event of one of the kinds, or nil.
func (inst *Instance) First(kinds ...events.Kind) *events.Event {
	return inst.find(func(e *events.Event) bool { return slices.Contains(kinds, e.Kind) })
}

// All returns the instance's events of a kind, in the order of their times.
func (inst *Instance) All(kind events.Kind) []*events.Event {
	var all []*events.Event
	for _, e := range inst.Events {
		if e.Kind == kind {
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b *events.Event) int { return a.Time.Compare(b.Time) })
	return all
}

func (inst *Instance) find(match func(*events.Event) bool) *events.Event {
	if i := slices.IndexFunc(inst.Events, match); i >= 0 {
		return inst.Events[i]
	}
	return nil
}

// Kill returns the first event that sent signal, or nil.
func (inst *Instance) Kill(signal events.Signal) *events.Event {
	return inst.find(func(e *events.Event) bool { return e.Kind == events.KillSent && e.Signal == signal })
}

// Package returns what was started in place of npx, or nil.
func (inst *Instance) Package() *events.Package {
	if intent := inst.First(events.SpawnRequested); intent != nil {
		return intent.Package
	}
	return nil
}

// Closed returns the event that closed the instance, or nil while it is open.
func (inst *Instance) Closed() *events.Event { return inst.First(events.Reaped, events.SpawnFailed) }

// Orphans returns the processes that were found to have outlived their leader or owner.
func (inst *Instance) Orphans() []events.Process {
	var all []events.Process
	seen := map[events.Identity]bool{}
	for _, e := range inst.All(events.OrphanDetected) {
		for _, p := range e.Processes {
			if !seen[p.Identity] && p.Spared == "" {
				seen[p.Identity], all = true, append(all, p)
			}
		}
	}
	return all
}

// OwnerDeath returns the crash of the owner if the instance was open then, or nil.
func (inst *Instance) OwnerDeath() *events.Event {
	crash, closed := inst.Run.Crash, inst.Closed()
	if crash == nil || closed != nil && closed.Seq < crash.Seq && !afterOwner(closed) {
		return nil
	}
	return crash
}

// afterOwner reports whether an event is the work of those who clean up after a dead owner.
func afterOwner(e *events.Event) bool {
	return e.Actor == events.ActorKeeper || e.Actor == events.ActorRecovery
}

// Record returns the events behind the instance's story: its own, and its owner's crash.
func (inst *Instance) Record() []*events.Event {
	all := slices.Clone(inst.Events)
	if crash := inst.OwnerDeath(); crash != nil {
		all = append(all, crash)
	}
	slices.SortFunc(all, BySeq)
	return all
}

// WasReady reports whether the instance became ready before the kept history began.
func (inst *Instance) WasReady() bool { return inst.wasReady }
