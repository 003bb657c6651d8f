package projector

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
)

// View is a copy of the ledgers, each in the order of the log.
type View struct {
	// Seq is the last event folded in.
	Seq       uint64     `json:"seq"`
	Runs      []Run      `json:"runs"`
	Active    []Instance `json:"active"`
	Orphans   []Instance `json:"orphans"`
	Cooldowns []Cooldown `json:"cooldowns"`
	Dormant   []Instance `json:"dormant"`
	// Shared are the closed instances whose back ends run on for their users.
	Shared []Instance `json:"shared,omitempty"`
}

// View copies the ledgers. No array in it but Shared is nil.
func (l *Ledgers) View() View {
	v := l.ViewInstances()
	v.Cooldowns = inOrder(l.Cooldowns())
	return v
}

// ViewInstances is View without the cooldowns, of which there may be many.
func (l *Ledgers) ViewInstances() View {
	v := View{Seq: l.seq, Runs: []Run{}, Active: []Instance{}, Orphans: []Instance{}, Cooldowns: []Cooldown{}}
	for _, run := range l.runs {
		v.Runs = append(v.Runs, *run)
	}
	slices.SortFunc(v.Runs, func(a, b Run) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, in := range slices.SortedFunc(maps.Values(l.instances), func(a, b *Instance) int { return cmp.Compare(a.Seq, b.Seq) }) {
		if in.State.Orphan() {
			v.Orphans = append(v.Orphans, *in)
		} else {
			v.Active = append(v.Active, *in)
		}
	}
	v.Dormant = slices.AppendSeq([]Instance{}, l.Dormant())
	slices.SortFunc(v.Dormant, func(a, b Instance) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, in := range l.shared {
		v.Shared = append(v.Shared, *in)
	}
	slices.SortFunc(v.Shared, func(a, b Instance) int { return cmp.Compare(a.Seq, b.Seq) })
	return v
}

// Run looks up a run that is open or still has instances.
func (l *Ledgers) Run(id events.RunID) (Run, bool) {
	run, ok := l.runs[id]
	return valueOf(run), ok
}

// Instance looks up an instance that is not closed.
func (l *Ledgers) Instance(id events.InstanceID) (Instance, bool) {
	in, ok := l.instances[id]
	return valueOf(in), ok
}

// Shared looks up a closed instance whose back end runs on.
func (l *Ledgers) Shared(id events.InstanceID) (Instance, bool) {
	in, ok := l.shared[id]
	return valueOf(in), ok
}

// Copies yields the open instances of one server, in no order.
func (l *Ledgers) Copies(scope, server string) iter.Seq[Instance] {
	return func(yield func(Instance) bool) {
		for _, in := range l.instances {
			if in.Server == server && in.Scope == scope && !yield(*in) {
				return
			}
		}
	}
}

// Dormant yields every dormant server, in no order.
func (l *Ledgers) Dormant() iter.Seq[Instance] { return maps.Values(l.dormant) }
