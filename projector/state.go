package projector

import (
	"slices"

	"github.com/mcplc/mcplc/events"
)

// State is how far an instance has come.
type State string

// The states of an instance, in the only order in which it passes through them.
const (
	Starting State = "starting" // its intent is recorded
	Running  State = "running"  // its leader started
	Ready    State = "ready"    // it has answered a request
	Stopping State = "stopping" // it was asked to end, or its leader has ended
	Orphaned State = "orphaned" // it outlived its leader or its owner
	Stuck    State = "stuck"    // a reap failed; any run may try again
	Shared   State = "shared"   // it is closed, but a back end of it runs on for its users
)

// Dormant is the state of a server that has no process, in a ledger of its own.
const Dormant State = "dormant"

var order = []State{Starting, Running, Ready, Stopping, Orphaned, Stuck}

// leadsTo is the whole state machine. SpawnFailed and Reaped close an instance in
// any state, and the end of its run makes it Orphaned.
var leadsTo = map[events.Kind]State{
	events.Spawned:        Running,
	events.Adopted:        Running,
	events.Ready:          Ready,
	events.StopRequested:  Stopping,
	events.Exited:         Stopping,
	events.OrphanDetected: Orphaned,
	events.ReapFailed:     Stuck,
}

// Orphan reports whether the state belongs in the orphans ledger.
func (s State) Orphan() bool { return s == Orphaned || s == Stuck }

// advance never goes back: several processes write about one instance, and their
// events may land out of order.
func (in *Instance) advance(to State) {
	if slices.Index(order, to) > slices.Index(order, in.State) {
		in.State = to
	}
}
