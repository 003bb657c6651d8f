package story

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

// window is how many closed instances and runs are held back for events that come
// after the end: a cooldown, or a kill that another process recorded late.
const window = 512

// Folder turns a stream of events into lives and runs. It holds only those that are
// open or lately closed, and hands each over once, when its story is complete.
type Folder struct {
	onLife func(*Life)
	onRun  func(*Run)

	lives map[events.InstanceID]*Life
	runs  map[events.RunID]*Run
	// cooling holds the life whose failure began each cooldown, until it is handed over.
	cooling map[projector.CooldownKey]*Life
	closed  []func() // each hands one over; oldest first
	gapEnd  uint64   // the last seq known to be missing
	next    uint64
}

// NewFolder returns a folder for the events that follow a checkpoint.
func NewFolder(checkpoint projector.View, onLife func(*Life), onRun func(*Run)) *Folder {
	f := &Folder{
		onLife: onLife, onRun: onRun,
		lives: map[events.InstanceID]*Life{}, runs: map[events.RunID]*Run{}, cooling: map[projector.CooldownKey]*Life{},
	}
	for _, r := range checkpoint.Runs {
		f.runs[r.ID] = &Run{
			ID: r.ID, Start: r.Time, Command: r.Command, PID: r.PID, Host: r.Place.Host, Client: r.Client,
			over: r.State != projector.RunOpen, crashed: r.State == projector.RunCrashed,
		}
	}
	for _, in := range slices.Concat(checkpoint.Active, checkpoint.Orphans) {
		l := f.begin(&events.Event{Seq: in.Seq, Time: in.Time, Run: in.Run, Instance: in.ID, Scope: in.Scope, Server: in.Server})
		l.Command, l.PID, l.Grace, l.containment = in.Command, in.PID, in.Cleanup.Grace, in.Containment
		l.wasReady, l.hadExited, l.hadCause = in.State == projector.Ready, in.Exited, in.Cause
		if l.Run.crashed {
			l.Run.Left = append(l.Run.Left, l)
		}
	}
	return f
}

// Apply takes the next event. It keeps the slices of e, but not e itself.
func (f *Folder) Apply(e *events.Event) {
	if e.Kind == events.Lost || f.next != 0 && e.Seq > f.next {
		f.gapEnd = e.Seq
	}
	f.next = e.Seq + 1
	switch {
	case !e.Kind.Known():
	case e.Kind == events.RunStarted || e.Kind == events.RunEnded || e.Kind == events.RunCrashed:
		f.applyToRun(e)
	case e.Kind == events.CooldownCleared:
		if l := f.cooling[cooldownKey(e)]; l != nil && e.Time.Before(l.First(events.CooldownStarted).Until) {
			l.add(e)
		}
		delete(f.cooling, cooldownKey(e))
	case e.Instance != "":
		f.applyToLife(e)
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
	if r.crashed && r.open > 0 {
		for _, l := range f.openLives() {
			if l.Run == r {
				r.Left = append(r.Left, l)
			}
		}
	}
	f.closeRun(r)
}

func (f *Folder) applyToLife(e *events.Event) {
	l := f.lives[e.Instance]
	if l == nil {
		if slices.Contains([]events.Kind{events.CooldownStarted, events.KillSent, events.KillRefused, events.ContainersRemoved}, e.Kind) {
			return // an afterword to a life that was handed over, or that ended before the kept history
		}
		l = f.begin(e)
	}
	l.add(e)
	if e.Kind == events.StopRequested && byClient(e.Cause) {
		l.Run.clientClosed = true
	}
	if e.Kind == events.CooldownStarted {
		f.cooling[cooldownKey(e)] = l
	}
	if l.open && (e.Kind == events.Reaped || e.Kind == events.SpawnFailed) {
		l.open, l.Gap = false, f.gapEnd >= l.Seq
		f.closed = append(f.closed, func() { f.handOver(l) })
		l.Run.open--
		f.closeRun(l.Run)
	}
}

func (f *Folder) handOver(l *Life) {
	delete(f.lives, l.ID)
	if e := l.First(events.CooldownStarted); e != nil && f.cooling[cooldownKey(e)] == l {
		delete(f.cooling, cooldownKey(e))
	}
	f.onLife(l)
}

func cooldownKey(e *events.Event) projector.CooldownKey {
	return projector.CooldownKey{Scope: e.Scope, Server: e.Server, Fingerprint: e.Fingerprint}
}

func (f *Folder) begin(e *events.Event) *Life {
	l := &Life{ID: e.Instance, Scope: e.Scope, Server: e.Server, Run: f.run(e.Run), Seq: e.Seq, Start: e.Time, Partial: true, open: true}
	f.lives[l.ID] = l
	l.Run.open++
	l.Run.Starts++
	l.Run.clientClosed = false
	return l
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

func (f *Folder) openLives() []*Life {
	var open []*Life
	for _, l := range f.lives {
		if l.open {
			open = append(open, l)
		}
	}
	slices.SortFunc(open, func(a, b *Life) int { return cmp.Compare(a.Seq, b.Seq) })
	return open
}

// Flush hands over all that is left, the open ones last.
func (f *Folder) Flush() {
	for _, handOver := range f.closed {
		handOver()
	}
	for _, l := range f.openLives() {
		l.Gap = f.gapEnd >= l.Seq
		f.onLife(l)
	}
	for _, id := range slices.Sorted(maps.Keys(f.runs)) {
		f.onRun(f.runs[id])
	}
}
