package story

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/projector"
)

// window is how many closed instances and runs are held back for events that come
// after the end: a cooldown, or a kill that another process recorded late.
const window = 512

// Folder turns a stream of events into instances and runs. It holds only those that are
// open or lately closed, and emits each once, when its story is complete.
type Folder struct {
	onInstance func(*Instance)
	onRun      func(*Run)

	instances map[events.InstanceID]*Instance
	runs      map[events.RunID]*Run
	dormant   map[events.InstanceID]events.RunID
	// cooling holds the instance whose failure began each cooldown, until it is emitted.
	cooling map[projector.CooldownKey]*Instance
	copies  map[serverKey][]*Instance // the open instances
	closed  []func()                  // each emits one; oldest first
	latest  *Run                      // the one that started last
	gapEnd  uint64                    // the last seq known to be missing
	next    uint64
}

type serverKey struct{ scope, server string }

// NewFolder returns a folder for the events that follow a checkpoint.
func NewFolder(checkpoint projector.View, onInstance func(*Instance), onRun func(*Run)) *Folder {
	f := &Folder{
		onInstance: onInstance, onRun: onRun, copies: map[serverKey][]*Instance{},
		instances: map[events.InstanceID]*Instance{}, runs: map[events.RunID]*Run{}, dormant: map[events.InstanceID]events.RunID{}, cooling: map[projector.CooldownKey]*Instance{},
	}
	for _, r := range checkpoint.Runs {
		f.runs[r.ID] = &Run{
			ID: r.ID, Start: r.Time, Command: r.Command, PID: r.PID, Host: r.Place.Host, Client: r.Client,
			over: r.State != projector.RunOpen, crashed: r.State == projector.RunCrashed, partial: true,
			place: r.Place, firstSeq: r.Seq,
		}
		f.noteStart(f.runs[r.ID])
	}
	for _, in := range checkpoint.Dormant {
		f.dormant[in.ID] = in.Run
	}
	for _, in := range slices.Concat(checkpoint.Active, checkpoint.Orphans) {
		inst := f.begin(&events.Event{Seq: in.Seq, Time: in.Time, Run: in.Run, Instance: in.ID, Scope: in.Scope, Server: in.Server})
		inst.Command, inst.PID, inst.Grace, inst.containment = in.Command, in.PID, in.Cleanup.Grace, in.Containment
		inst.host, inst.Run.guard = in.Cleanup.Host, in.Cleanup.Host
		inst.wasReady, inst.hadExited, inst.hadCause = in.State == projector.Ready, in.Exited, in.Cause
		inst.labelled, inst.containerClient = in.Cleanup.Containers != nil, sys.ContainerClient(in.Processes...)
		if inst.Run.crashed {
			inst.Run.Left = append(inst.Run.Left, inst)
		}
	}
	return f
}

// Recall takes an event from before the checkpoint, about a run or an instance in it.
func (f *Folder) Recall(e *events.Event) {
	if e.Kind == events.RunStarted {
		f.run(e.Run).add(e)
	} else if inst := f.instances[e.Instance]; inst != nil && e.Kind.Known() {
		inst.add(e)
	}
}

// Apply takes the next event. It keeps the slices of e, but not e itself.
func (f *Folder) Apply(e *events.Event) {
	if e.Kind == events.Lost || f.next != 0 && e.Seq > f.next {
		f.gapEnd = e.Seq
	}
	f.next = e.Seq + 1
	if r := f.runs[cmp.Or(e.By, e.Run)]; r != nil {
		r.lastSeq = e.Seq
	}
	switch {
	case !e.Kind.Known():
	case e.Kind == events.RunStarted || e.Kind == events.RunEnded || e.Kind == events.RunCrashed:
		maps.DeleteFunc(f.dormant, func(_ events.InstanceID, run events.RunID) bool { return run == e.Run })
		f.applyToRun(e)
	case e.Kind == events.CooldownCleared:
		if inst := f.cooling[cooldownKey(e)]; inst != nil && e.Time.Before(inst.First(events.CooldownStarted).Until) {
			inst.add(e)
		}
		delete(f.cooling, cooldownKey(e))
	case e.Instance != "":
		f.applyToInstance(e)
	}
	for len(f.closed) > window {
		f.closed[0]()
		f.closed[0], f.closed = nil, f.closed[1:]
	}
}

func (f *Folder) applyToRun(e *events.Event) {
	r := f.run(e.Run)
	if r.over {
		return
	}
	r.add(e)
	f.noteStart(r)
	if r.crashed && r.open > 0 {
		for _, inst := range f.openInstances() {
			if inst.Run == r {
				r.Left = append(r.Left, inst)
			}
		}
	}
	f.closeRun(r)
}

func (f *Folder) noteStart(r *Run) {
	if r.place.Boot != "" && (f.latest == nil || r.firstSeq > f.latest.firstSeq) {
		f.latest = r
	}
}

// findSuccessors marks the open runs that have been silent since another host began the latest.
func (f *Folder) findSuccessors() {
	for _, r := range f.runs {
		if !r.over && r.place.Boot != "" && f.latest != nil && !r.place.SameHost(f.latest.place) && r.lastSeq < f.latest.firstSeq {
			r.successor = f.latest
		}
	}
}

// applyToDormant takes an event about an instance that has yet to begin, if it is one.
func (f *Folder) applyToDormant(e *events.Event) bool {
	_, dormant := f.dormant[e.Instance]
	if e.Kind == events.RestartRequested {
		return dormant
	}
	delete(f.dormant, e.Instance)
	if e.Kind == events.Dormant {
		f.dormant[e.Instance] = e.Run
	}
	return e.Kind == events.Dormant || dormant && e.Kind == events.StopRequested
}

func (f *Folder) applyToInstance(e *events.Event) {
	inst := f.instances[e.Instance]
	if inst == nil {
		dormant := f.applyToDormant(e)
		if dormant {
			return
		}
		if slices.Contains([]events.Kind{events.CooldownStarted, events.KillSent, events.KillRefused, events.ContainersRemoved, events.SharedEnded, events.UsageSeen, events.Mended}, e.Kind) {
			return // a late event about an instance that was emitted, or that ended before the kept history
		}
		inst = f.begin(e)
	}
	inst.add(e)
	if e.Kind == events.StopRequested && byClient(e.Cause) {
		inst.Run.clientClosed = true
	}
	if e.Kind == events.CooldownStarted {
		f.cooling[cooldownKey(e)] = inst
	}
	key := serverKey{inst.Scope, inst.Server}
	if e.Kind == events.Exited && !inst.Served() {
		running := func(other *Instance) bool {
			return other.Seq < inst.Seq && other.Served() && other.First(events.Exited) == nil
		}
		if i := slices.IndexFunc(f.copies[key], running); i >= 0 {
			inst.Beside = f.copies[key][i].ID
		}
	}
	if inst.open && (e.Kind == events.Reaped || e.Kind == events.SpawnFailed) {
		f.copies[key] = slices.DeleteFunc(f.copies[key], func(other *Instance) bool { return other == inst })
		if len(f.copies[key]) == 0 {
			delete(f.copies, key)
		}
		inst.open, inst.Gap = false, f.gapEnd >= inst.Seq
		f.closed = append(f.closed, func() { f.emit(inst) })
		inst.Run.open--
		f.closeRun(inst.Run)
	}
}

func (f *Folder) emit(inst *Instance) {
	delete(f.instances, inst.ID)
	if e := inst.First(events.CooldownStarted); e != nil && f.cooling[cooldownKey(e)] == inst {
		delete(f.cooling, cooldownKey(e))
	}
	f.onInstance(inst)
}

func cooldownKey(e *events.Event) projector.CooldownKey {
	return projector.CooldownKey{Scope: e.Scope, Server: e.Server, Fingerprint: e.Fingerprint}
}

func (f *Folder) begin(e *events.Event) *Instance {
	inst := &Instance{ID: e.Instance, Scope: e.Scope, Server: e.Server, Run: f.run(e.Run), Seq: e.Seq, Start: e.Time, Partial: true, open: true}
	f.instances[inst.ID] = inst
	key := serverKey{e.Scope, e.Server}
	f.copies[key] = append(f.copies[key], inst)
	inst.Run.open++
	inst.Run.Starts++
	inst.Run.clientClosed = false
	return inst
}

func (f *Folder) run(id events.RunID) *Run {
	if f.runs[id] == nil {
		f.runs[id] = &Run{ID: id}
	}
	return f.runs[id]
}

func (f *Folder) closeRun(r *Run) {
	if !r.over || r.open > 0 {
		return
	}
	f.closed = append(f.closed, func() {
		if f.runs[r.ID] == r {
			delete(f.runs, r.ID)
			f.onRun(r)
		}
	})
}

func (f *Folder) openInstances() []*Instance {
	var open []*Instance
	for _, inst := range f.instances {
		if inst.open {
			open = append(open, inst)
		}
	}
	slices.SortFunc(open, func(a, b *Instance) int { return cmp.Compare(a.Seq, b.Seq) })
	return open
}

// Flush emits all that is left, the open ones last.
func (f *Folder) Flush() {
	f.findSuccessors()
	for _, emit := range f.closed {
		emit()
	}
	for _, inst := range f.openInstances() {
		inst.Gap = f.gapEnd >= inst.Seq
		f.onInstance(inst)
	}
	for _, id := range slices.Sorted(maps.Keys(f.runs)) {
		f.onRun(f.runs[id])
	}
}
