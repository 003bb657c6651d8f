package engine

import (
	"errors"
	"io/fs"

	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
)

// Liveness is what can be told about a run from here.
type Liveness string

// The livenesses.
const (
	Live    Liveness = "live"
	Dead    Liveness = "dead"
	Foreign Liveness = "foreign" // it belongs to another host, and is left alone
)

// liveness goes by the run's lock, which no clock step and no reused pid can fool, and
// which an exec releases. In doubt a run is live: that kills nothing.
func liveness(sys system, run projector.Run) Liveness {
	here, placed := sys.place(), run.Place.Boot != ""
	if placed && !run.Place.SameHost(here) {
		return Foreign
	}
	if run.State != projector.RunOpen {
		return Dead
	}
	held, err := sys.held(runLock(run.ID))
	if errors.Is(err, fs.ErrNotExist) {
		if !run.Place.SamePIDs(here) {
			return Dead
		}
		owner, err := platform.Reread(sys.table(), run.Owner.Identity)
		if errors.Is(err, platform.ErrGone) || owner.Ended {
			return Dead
		}
	} else if err == nil && !held {
		return Dead
	}
	return Live
}

// runOf returns an instance's run. If the log has lost it, the run has no place, so
// none of its pids is ever trusted.
func runOf(l *projector.Ledgers, in projector.Instance) projector.Run {
	if run, ok := l.Run(in.Run); ok {
		return run
	}
	return projector.Run{ID: in.Run, State: projector.RunOpen}
}

// treeOf returns the tree that the log describes. The run's pids must be valid here.
func treeOf(sys system, run projector.Run, in projector.Instance) *platform.Tree {
	return platform.NewTree(sys.table(), platform.Claim{
		Instance: in.ID, Cleanup: in.Cleanup, Leader: in.Leader, Members: in.Processes,
		Owner: run.Owner, Ancestors: run.Ancestors,
	}, nil)
}

// entry is an open instance with its run.
type entry struct {
	projector.Instance
	run  projector.Run
	fate Liveness
}

// roll is a copy of the ledgers, with each run's liveness.
type roll struct {
	projector.View
	fates   map[string]Liveness // by the name of the run's lock
	entries []entry
}

// copyRoll copies the ledgers. It is quick, as it runs within the log's callbacks.
func copyRoll(l *projector.Ledgers) *roll {
	r := &roll{View: l.View(), fates: map[string]Liveness{}}
	for _, ledger := range [][]projector.Instance{r.Active, r.Orphans} {
		for _, in := range ledger {
			r.entries = append(r.entries, entry{Instance: in, run: runOf(l, in)})
		}
	}
	return r
}

// call finds out which runs are alive.
func (r *roll) call(sys system) {
	for i, e := range r.entries {
		r.entries[i].fate = r.fate(sys, e.run)
	}
}

func (r *roll) fate(sys system, run projector.Run) Liveness {
	lock := runLock(run.ID)
	if r.fates[lock] == "" {
		r.fates[lock] = liveness(sys, run)
	}
	return r.fates[lock]
}

// abandoned reports whether no owner will end the instance.
func (e entry) abandoned() bool {
	return e.fate == Dead || e.fate == Live && e.State == projector.Stuck
}
