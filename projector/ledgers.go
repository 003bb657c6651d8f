// Package projector folds events into the ledgers: runs, active instances, orphans,
// dormant servers and cooldowns. It has no clock and does no I/O, so the engine and a postmortem
// reach the same ledgers from the same events.
package projector

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
)

// Ledgers is the state of the world as the log tells it. The zero value is that of
// an empty log. It is not safe for concurrent use.
type Ledgers struct {
	seq       uint64
	runs      map[events.RunID]*Run
	instances map[events.InstanceID]*Instance
	dormant   map[events.InstanceID]Instance
	shared    map[events.InstanceID]*Instance
	cooldowns cooldowns
	open      map[events.RunID]int // how many of the instances each run has
}

// Apply folds the next event in. It skips kinds that it does not know, and events
// about an instance whose beginning it has not seen. It keeps the slices of e, but
// not e itself.
func (l *Ledgers) Apply(e *events.Event) {
	if l.runs == nil {
		l.reset()
	}
	l.seq = e.Seq
	if run := l.runs[e.Run]; run != nil && run.State == RunOpen && writtenByOwner(e) && e.Time.After(run.LastSeen) {
		run.LastSeen = e.Time
	}
	switch e.Kind {
	case events.RunStarted:
		l.startRun(e)
	case events.RunEnded:
		l.endRun(e.Run, RunEnded)
	case events.RunCrashed:
		l.endRun(e.Run, RunCrashed)
	case events.CooldownStarted:
		key := CooldownKey{e.Scope, e.Server, e.Fingerprint}
		l.cooldowns.set(Cooldown{
			CooldownKey: key, Seq: e.Seq, Time: e.Time, Until: e.Until, Duration: e.Duration,
			Failures: e.Failures, Reason: e.Reason, Instance: e.Instance, Clock: valueOf(e.Clock),
		})
	case events.CooldownCleared:
		l.cooldowns.clear(CooldownKey{e.Scope, e.Server, e.Fingerprint})
	case events.Dormant:
		l.sleep(e)
	case events.SpawnRequested, events.Adopted:
		l.openInstance(e)
	case events.SharedEnded:
		if in := l.shared[e.Instance]; in != nil {
			l.closeInstance(in)
		}
	default:
		if in := l.instances[e.Instance]; in != nil {
			l.updateInstance(in, e)
		} else if e.Kind == events.StopRequested {
			delete(l.dormant, e.Instance)
		}
	}
}

func (l *Ledgers) reset() {
	*l = Ledgers{
		runs:      map[events.RunID]*Run{},
		instances: map[events.InstanceID]*Instance{},
		dormant:   map[events.InstanceID]Instance{},
		shared:    map[events.InstanceID]*Instance{},
		cooldowns: cooldowns{changed: map[CooldownKey]*Cooldown{}},
		open:      map[events.RunID]int{},
	}
}

func writtenByOwner(e *events.Event) bool {
	return e.By == "" && (e.Actor == "" || e.Actor == events.ActorOwner)
}

func (l *Ledgers) startRun(e *events.Event) {
	if l.runs[e.Run] != nil {
		return
	}
	owner := valueOf(e.Owner)
	run := &Run{
		ID: e.Run, Seq: e.Seq, Time: e.Time, State: RunOpen, LastSeen: e.Time,
		PID: owner.PID, Owner: owner, Ancestors: e.Ancestors, Place: valueOf(e.Place),
		Command: e.Command, Dir: e.Dir, Client: e.Client, ClientPID: e.ClientPID,
	}
	l.runs[e.Run] = run
}

func (l *Ledgers) endRun(id events.RunID, state RunState) {
	run := l.runs[id]
	if run == nil || run.State != RunOpen {
		return
	}
	maps.DeleteFunc(l.dormant, func(_ events.InstanceID, in Instance) bool { return in.Run == id })
	if l.open[id] == 0 {
		delete(l.runs, id)
		return
	}
	run.State = state
	for _, in := range l.instances {
		if in.Run == id {
			in.advance(Orphaned)
		}
	}
}

func (l *Ledgers) sleep(e *events.Event) {
	delete(l.dormant, e.Previous) // if its start was never recorded
	if run := l.runs[e.Run]; run != nil && run.State == RunOpen && l.instances[e.Instance] == nil {
		l.dormant[e.Instance] = Instance{
			ID: e.Instance, Run: e.Run, Seq: e.Seq, Time: e.Time, Scope: e.Scope, Server: e.Server, State: Dormant,
			Command: e.Command, Dir: e.Dir, Previous: e.Previous, Cause: e.Cause, Cleanup: valueOf(e.Cleanup),
		}
	}
}

func (l *Ledgers) openInstance(e *events.Event) {
	if l.instances[e.Instance] != nil || l.shared[e.Instance] != nil {
		return
	}
	in := &Instance{
		ID: e.Instance, Run: e.Run, Seq: e.Seq, Time: e.Time, Scope: e.Scope, Server: e.Server, State: Starting,
		Command: e.Command, Dir: e.Dir, Fingerprint: e.Fingerprint, Cleanup: valueOf(e.Cleanup),
		Previous: l.dormant[e.Instance].Previous, StartedFor: e.Reason, Restartable: e.Restartable,
	}
	delete(l.dormant, in.ID)
	l.instances[in.ID] = in
	l.open[in.Run]++
	if run := l.runs[in.Run]; run != nil && run.State != RunOpen {
		in.advance(Orphaned)
	}
	l.updateInstance(in, e)
}

func (l *Ledgers) updateInstance(in *Instance, e *events.Event) {
	switch e.Kind {
	case events.Spawned, events.Adopted:
		in.Leader, in.PID, in.PGID, in.Containment = valueOf(e.Leader), e.PID, e.PGID, e.Containment
		in.Processes = merge(in.Processes, []events.Process{in.Leader})
	case events.DescendantsSeen:
		in.Processes = e.Processes
	case events.OrphanDetected:
		in.Processes = merge(in.Processes, e.Processes)
	case events.ReapFailed:
		in.Processes, in.Reason = merge(in.Processes, e.Processes), e.Reason
		in.Survivors, in.StuckSince = e.Processes, cmp.Or(in.StuckSince, e.Time)
	case events.KeeperLost:
		in.Containment = e.Containment
	case events.StopRequested:
		if in.Cause == "" {
			in.Cause = e.Cause
		}
	case events.Exited:
		in.Exited = true
	case events.SpawnFailed, events.Reaped:
		if e.Shares() {
			delete(l.instances, in.ID)
			in.State, in.Processes, in.Reason, l.shared[in.ID] = Shared, e.Processes, "", in
		} else {
			l.closeInstance(in)
		}
		return
	}
	if to, ok := leadsTo[e.Kind]; ok {
		in.advance(to)
	}
}

func (l *Ledgers) closeInstance(in *Instance) {
	delete(l.instances, in.ID)
	delete(l.shared, in.ID)
	l.open[in.Run]--
	if l.open[in.Run] > 0 {
		return
	}
	delete(l.open, in.Run)
	if run := l.runs[in.Run]; run != nil && run.State != RunOpen {
		delete(l.runs, run.ID)
	}
}

// merge returns known with the newcomers among seen, in a slice of its own.
func merge(known, seen []events.Process) []events.Process {
	all := slices.Clip(known)
	for _, p := range seen {
		if !slices.ContainsFunc(known, func(k events.Process) bool { return k.Same(p.Identity) }) {
			all = append(all, p)
		}
	}
	return all
}

func valueOf[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
