package engine

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// Status is the ledgers held against the process table. No array in it is nil.
type Status struct {
	Runs   []RunStatus      `json:"runs"`
	Active []InstanceStatus `json:"active"`
	// Orphans includes the instances of runs whose death is not yet on record.
	Orphans   []InstanceStatus `json:"orphans"`
	Cooldowns []CooldownStatus `json:"cooldowns"`
}

// RunStatus is a run and whether it lives.
type RunStatus struct {
	projector.Run
	Liveness Liveness `json:"liveness"`
}

// InstanceStatus is an instance with its Processes as they are now. If they cannot be
// seen from here, it lists none and is Unverified.
type InstanceStatus struct {
	projector.Instance
	// Owner is the liveness of its run, and Client the MCP client that the run serves.
	Owner  Liveness `json:"owner_liveness"`
	Client string   `json:"client,omitempty"`
	// Abandoned is set if a reap would take it.
	Abandoned  bool `json:"abandoned,omitempty"`
	Unverified bool `json:"unverified,omitempty"`
	// Count, Memory (resident) and CPU (time used) are sums over the tree.
	Count  int           `json:"process_count"`
	Memory uint64        `json:"memory_bytes"`
	CPU    time.Duration `json:"cpu_ns"`
	Age    time.Duration `json:"age_ns"`
}

// CooldownStatus is a cooldown and what is left of it. With nothing left, it still
// counts the failures in a row.
type CooldownStatus struct {
	projector.Cooldown
	Left time.Duration `json:"left_ns"`
}

// Inspect reports on a state directory, or on the default one if dir is empty, without
// starting a run. It writes nothing and signals nothing. If the log is damaged it
// returns what is readable together with the error.
func Inspect(ctx context.Context, dir string) (Status, error) {
	dir, err := statedir.Resolve(dir)
	if err != nil {
		return Status{}, logError(err)
	}
	sys, err := newLocal(dir)
	if err != nil {
		return Status{}, err
	}
	ledgers := &projector.Ledgers{}
	reader, err := store.NewReader(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return statusOf(sys, copyRoll(ledgers)), nil // nothing has run yet
	} else if err != nil {
		return Status{}, logError(err)
	}
	if err = reader.Load(ctx, ledgers, 0); err != nil {
		if err = logError(err); !errors.Is(err, store.ErrDamaged) {
			return Status{}, err
		}
	}
	return statusOf(sys, copyRoll(ledgers)), err
}

func statusOf(sys system, r *roll) Status {
	r.call(sys)
	status := Status{Runs: []RunStatus{}, Active: []InstanceStatus{}, Orphans: []InstanceStatus{}, Cooldowns: []CooldownStatus{}}
	for _, run := range r.Runs {
		status.Runs = append(status.Runs, RunStatus{run, r.fate(sys, run)})
	}
	for _, c := range r.Cooldowns {
		status.Cooldowns = append(status.Cooldowns, CooldownStatus{c, c.Left(time.Now(), clockOf(sys))})
	}
	all := make([]InstanceStatus, len(r.entries))
	var surveys sync.WaitGroup // at once, so that they share their scans
	for i, in := range r.entries {
		surveys.Go(func() { all[i], _ = in.status(sys) }) // it is Unverified then
	}
	surveys.Wait()
	for _, in := range all {
		if in.State.Orphan() {
			status.Orphans = append(status.Orphans, in)
		} else {
			status.Active = append(status.Active, in)
		}
	}
	return status
}

func (in entry) status(sys system) (_ InstanceStatus, err error) {
	var members platform.Members
	visible := in.run.Place.SamePIDs(sys.place())
	if visible {
		members, err = treeOf(sys, in.run, in.Instance).Members()
	}
	s := InstanceStatus{
		Instance: in.Instance, Owner: in.fate, Client: in.run.Client, Abandoned: in.abandoned(),
		Unverified: err != nil || !visible,
		Count:      len(members), Age: max(0, time.Since(in.Time)),
	}
	s.Processes = members.Processes()
	s.Memory, s.CPU = members.Usage()
	if in.fate == Dead && !s.State.Orphan() {
		s.State = projector.Orphaned
	}
	return s, err
}
