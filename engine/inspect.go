package engine

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// Status is the ledgers held against the process table. No array in it but Shared is nil.
type Status struct {
	Runs   []RunStatus      `json:"runs"`
	Active []InstanceStatus `json:"active"`
	// Orphans includes the instances of runs whose death is not yet on record.
	Orphans   []InstanceStatus `json:"orphans"`
	Cooldowns []CooldownStatus `json:"cooldowns"`
	// Dormant has the servers that have no process now, of runs that are not dead.
	Dormant []InstanceStatus `json:"dormant"`
	// Shared are the closed instances whose back ends run on for their users.
	Shared []InstanceStatus `json:"shared,omitempty"`
	// LogBehind is set while a process has records that it cannot write. Servers that it has
	// started since are then missing, and those that it has ended are left out.
	LogBehind bool `json:"log_behind,omitempty"`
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
	Owner     Liveness `json:"owner_liveness"`
	Client    string   `json:"client,omitempty"`
	ClientPID int      `json:"client_pid,omitempty"`
	// Abandoned is set if a reap would take it.
	Abandoned  bool `json:"abandoned,omitempty"`
	Unverified bool `json:"unverified,omitempty"`
	// Count, Memory (resident) and CPU (time used) are sums over the tree, without the
	// trees of other instances that lie within it.
	Count  int           `json:"process_count"`
	Memory uint64        `json:"memory_bytes"`
	CPU    time.Duration `json:"cpu_ns"`
	Age    time.Duration `json:"age_ns"`
	// Footprint is the tree's memory with shared pages counted once.
	Footprint uint64 `json:"footprint_bytes"`
	// LastUse and Waiting, its oldest calls in flight, are as its owner noted them, up to
	// 3 s ago. A dormant server has the last use of its previous instance.
	LastUse time.Time        `json:"last_use,omitzero"`
	Waiting []events.Request `json:"waiting,omitempty"`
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
	sys, err := localAt(dir, false)
	if err != nil {
		return Status{}, err
	}
	ledgers := &projector.Ledgers{}
	reader, err := store.NewReader(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return statusOf(sys, ledgers).heedBacklog(dir), nil // nothing is on record yet
	} else if err != nil {
		return Status{}, logError(err)
	}
	err = reader.Load(ctx, ledgers, 0)
	if err != nil {
		err = logError(err)
		if !errors.Is(err, store.ErrDamaged) {
			return Status{}, err
		}
	}
	status := statusOf(sys, ledgers).heedBacklog(dir)
	for i, in := range status.Active {
		note, _ := stderrlog.In(dir).Note(in.ID) // it may keep none
		status.Active[i].LastUse, status.Active[i].Waiting = note.LastUse, note.Waiting
	}
	for i, in := range status.Dormant {
		note, _ := stderrlog.In(dir).Note(in.Previous)
		status.Dormant[i].LastUse = note.LastUse
	}
	return status, err
}

// heedBacklog corrects, as far as the process table can, what a log that is behind says.
func (s Status) heedBacklog(dir string) Status {
	s.LogBehind = statedir.Behind(dir)
	if s.LogBehind {
		s.Active = slices.DeleteFunc(s.Active, func(in InstanceStatus) bool { return in.PID != 0 && !in.Unverified && len(in.Processes) == 0 })
	}
	return s
}

func statusOf(sys system, ledgers *projector.Ledgers) Status {
	r := copyLedgers(ledgers)
	r.checkOwners(sys)
	status := Status{Runs: []RunStatus{}, Active: []InstanceStatus{}, Orphans: []InstanceStatus{}, Dormant: []InstanceStatus{}, Cooldowns: []CooldownStatus{}}
	for _, run := range r.Runs {
		status.Runs = append(status.Runs, RunStatus{run, r.ownerOf(sys, run)})
	}
	for _, in := range r.Dormant {
		i := slices.IndexFunc(status.Runs, func(run RunStatus) bool { return run.ID == in.Run })
		if i >= 0 && status.Runs[i].Liveness != Dead {
			status.Dormant = append(status.Dormant, InstanceStatus{
				Instance: in, Owner: status.Runs[i].Liveness, Client: status.Runs[i].Client, ClientPID: status.Runs[i].ClientPID,
				Age: max(0, time.Since(in.Time)),
			})
		}
	}
	for _, c := range ledgers.View().Cooldowns {
		status.Cooldowns = append(status.Cooldowns, CooldownStatus{c, c.Left(time.Now(), clockOf(sys))})
	}
	entries := slices.Concat(r.entries, r.shared)
	all := make([]InstanceStatus, len(entries))
	trees := make([]platform.Members, len(entries))
	var surveys sync.WaitGroup // at once, so that they share their scans
	for i, in := range entries {
		surveys.Go(func() { all[i], trees[i], _ = in.survey(sys) }) // it is Unverified then
	}
	surveys.Wait()
	// A process that is in two trees, as a wrapped server is in its guarded host's, counts
	// for the inner one, which began later.
	inner := map[events.Identity]uint64{}
	for i, members := range trees {
		for _, m := range members {
			inner[m.Identity] = max(inner[m.Identity], entries[i].Seq)
		}
	}
	for i, members := range trees {
		own := slices.DeleteFunc(members, func(m platform.Member) bool { return inner[m.Identity] != entries[i].Seq })
		surveys.Go(func() { all[i].sumUp(sys, own) })
	}
	surveys.Wait()
	for _, in := range all {
		switch {
		case in.State == projector.Shared:
			status.Shared = append(status.Shared, in)
		case in.State.Orphan():
			status.Orphans = append(status.Orphans, in)
		default:
			status.Active = append(status.Active, in)
		}
	}
	return status
}

func (in entry) status(sys system) (InstanceStatus, error) {
	s, members, err := in.survey(sys)
	s.sumUp(sys, members)
	return s, err
}

func (s *InstanceStatus) sumUp(sys system, members platform.Members) {
	s.Count, s.Footprint = len(members), members.Footprint(sys.table())
	s.Memory, s.CPU = members.Usage()
}

// survey returns an instance's status without the sums, and its tree.
func (in entry) survey(sys system) (_ InstanceStatus, members platform.Members, err error) {
	visible := in.run.Place.SamePIDs(sys.place())
	if visible {
		members, err = treeOf(sys, in.run, in.Instance).Members()
	}
	s := InstanceStatus{
		Instance: in.Instance, Owner: in.owner, Client: in.run.Client, ClientPID: in.run.ClientPID, Abandoned: in.abandoned(),
		Unverified: err != nil || !visible,
		Age:        max(0, time.Since(in.Time)),
	}
	s.Processes = members.Processes()
	if in.abandoned() && !s.State.Orphan() {
		s.State = projector.Orphaned
	}
	if in.State == projector.Shared {
		s.Abandoned = err == nil && in.noKeeperOrUsers(sys, s.Processes)
	}
	return s, members, err
}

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
		if sys.ownsDir() && !lockedElsewhere(sys, run) {
			return Dead
		}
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

// lockedElsewhere reports whether another host may hold a run's lock. A file system that
// shares locks can so show that a directory is not this host's alone.
func lockedElsewhere(sys system, run projector.Run) bool {
	held, err := sys.held(runLock(run.ID))
	return held || err != nil && !errors.Is(err, fs.ErrNotExist)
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
	run   projector.Run
	owner Liveness
	// unused marks a shared back end that a reap has chosen, not a stop.
	unused bool
}

// listing is a copy of the ledgers but for the cooldowns, with each run's liveness.
type listing struct {
	projector.View
	owners  map[string]Liveness // by the name of the run's lock
	entries []entry
	// shared is the shared ledger, which entries leaves out.
	shared []entry
}

// copyLedgers copies the ledgers. It is quick, as it runs within the log's callbacks.
func copyLedgers(l *projector.Ledgers) *listing {
	r := &listing{View: l.ViewInstances(), owners: map[string]Liveness{}}
	for _, ledger := range [][]projector.Instance{r.Active, r.Orphans} {
		for _, in := range ledger {
			r.entries = append(r.entries, entry{Instance: in, run: runOf(l, in)})
		}
	}
	for _, in := range r.Shared {
		r.shared = append(r.shared, entry{Instance: in, run: runOf(l, in)})
	}
	return r
}

// checkOwners finds out which runs are alive.
func (r *listing) checkOwners(sys system) {
	for i, e := range r.entries {
		r.entries[i].owner = r.ownerOf(sys, e.run)
	}
	for i, e := range r.shared {
		r.shared[i].owner = r.ownerOf(sys, e.run)
	}
}

func (r *listing) ownerOf(sys system, run projector.Run) Liveness {
	lock := runLock(run.ID)
	if r.owners[lock] == "" {
		r.owners[lock] = liveness(sys, run)
	}
	return r.owners[lock]
}

// abandoned reports whether no owner will end the instance.
func (in entry) abandoned() bool {
	return in.owner == Dead && in.State != projector.Shared || in.owner == Live && in.State == projector.Stuck
}

// Reaping is what became of one instance, or in a dry run what would be ended.
type Reaping struct {
	Instance events.InstanceID `json:"instance"`
	Run      events.RunID      `json:"run"`
	Scope    string            `json:"scope"`
	Server   string            `json:"server"`
	// Processes are those that this call signalled, or would.
	Processes []events.Process `json:"processes,omitempty"`
	// Signal is the last that it took.
	Signal events.Signal `json:"signal,omitempty"`
	// Evidence is what showed the tree empty. It is empty in a dry run, after a failure,
	// and where the keeper or another process closed the instance meanwhile.
	Evidence events.Evidence `json:"evidence,omitempty"`
	// Reason says why the instance could not be ended, and Survivors what is left of it.
	Reason    string           `json:"reason,omitempty"`
	Survivors []events.Process `json:"survivors,omitempty"`
	// Dormant is set if the server had no process.
	Dormant bool `json:"dormant,omitempty"`
}

func reapingOf(in projector.Instance) Reaping {
	return Reaping{Instance: in.ID, Run: in.Run, Scope: in.Scope, Server: in.Server, Dormant: in.State == projector.Dormant}
}

// DryRun says what a reap that took the instance would end. Unlike [ReapOptions.DryRun]
// it needs no engine, and so adds no run to the log.
func (s InstanceStatus) DryRun() Reaping {
	reaping := reapingOf(s.Instance)
	for _, p := range s.Processes {
		if p.Spared == "" {
			reaping.Processes = append(reaping.Processes, p)
		}
	}
	return reaping
}

// note takes in a step of the ladder.
func (r *Reaping) note(step events.Event) {
	switch step.Kind {
	case events.KillSent:
		r.Signal = step.Signal
		listed := map[events.Identity]bool{}
		for _, p := range r.Processes {
			listed[p.Identity] = true
		}
		for _, p := range step.Processes {
			if !listed[p.Identity] {
				r.Processes = append(r.Processes, p)
			}
		}
	case events.Reaped, events.SharedEnded:
		r.Evidence = step.Evidence
	case events.ReapFailed:
		r.Reason, r.Survivors = step.Reason, step.Processes
	}
}
