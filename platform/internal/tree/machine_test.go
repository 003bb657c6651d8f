package tree

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	keeperPID, leaderPID = 10, 11
	grace                = time.Second
)

// machine is a table with a keeper on it, for one goroutine in a synctest bubble. Its
// processes yield only to SIGKILL and SIGSTOP, and move only when a hook has them.
type machine struct {
	Table
	live    map[int]*process
	newest  int
	emptied chan struct{}

	hidesNewest bool
	// The hooks run between a scan's list and its readings, before a signal by pid
	// arrives, and after a kill.
	duringScan   func()
	beforeSignal func(*process)
	afterKill    func()
}

type process struct {
	Info
	stopped, denied bool
}

// newMachine returns a machine, and the leader that its keeper has started.
func newMachine() (*machine, *process) {
	m := &machine{
		live: map[int]*process{}, newest: keeperPID - 1, emptied: make(chan struct{}),
		duringScan: func() {}, beforeSignal: func(*process) {}, afterKill: func() {},
	}
	keeper := m.fork(&process{}).setsid()
	return m, m.fork(keeper).setsid()
}

func identity(pid int) events.Identity { return events.Identity{PID: pid, Start: uint64(pid)} }

func (m *machine) fork(parent *process) *process {
	m.newest++
	p := &process{Info: Info{Identity: identity(m.newest), PPID: parent.PID, PGID: parent.PGID, SID: parent.SID, Name: "server"}}
	m.live[p.PID] = p
	return p
}

func (p *process) setsid() *process {
	p.PGID, p.SID = p.PID, p.PID
	return p
}

// exit leaves no zombie, and passes the children to the keeper.
func (m *machine) exit(p *process) {
	delete(m.live, p.PID)
	if p.PPID == keeperPID {
		m.live[keeperPID].Waited++
	}
	for _, child := range m.live {
		if child.PPID == p.PID {
			child.PPID = keeperPID
		}
	}
	if len(m.live) == 1 {
		close(m.emptied)
	}
}

// hop changes the pid of a process that is able to run.
func (m *machine) hop(p *process) *process {
	if p.stopped || m.live[p.PID] == nil {
		return p
	}
	defer m.exit(p)
	return m.fork(p)
}

// below lists all but the keeper, oldest first.
func (m *machine) below() (all []*process) {
	for _, pid := range slices.Sorted(maps.Keys(m.live))[1:] {
		all = append(all, m.live[pid])
	}
	return all
}

// end climbs the ladder as the owner does, and returns the closing event.
func (m *machine) end() events.Event { return m.endThrough(m) }

func (m *machine) endThrough(table Table) events.Event {
	claim := Claim{
		Instance: "ID", Cleanup: events.Cleanup{Keeper: identity(keeperPID), Grace: grace},
		Leader: events.Process{Identity: identity(leaderPID), SID: leaderPID},
	}
	return New(table, claim, m.emptied).End(context.Background(), false, func(events.Event) {})
}

func (*machine) Adopts() bool    { return true }
func (*machine) Lineage() []Info { return []Info{{Identity: identity(2), SID: 2}} }

func (m *machine) Newest() int {
	if m.hidesNewest {
		return 0
	}
	return m.newest
}

func (m *machine) Program(pid int) (program Program) {
	if p := m.live[pid]; p != nil {
		program.Args = []string{p.Name}
	}
	return program
}

func (m *machine) Scan() (*Census, error) {
	listed := m.below()
	m.duringScan()
	var all []Info
	for _, p := range listed {
		if m.live[p.PID] != nil {
			all = append(all, p.Info)
		}
	}
	return NewCensus(m.Newest(), all), nil
}

func (m *machine) KillGroup(pgid int) error {
	for _, p := range m.below() {
		if p.PGID == pgid && !p.denied {
			m.exit(p)
		}
	}
	m.afterKill()
	return nil
}

func (m *machine) Pin(pid int) (Handle, error) {
	if p := m.live[pid]; p != nil {
		return pinned{m, p, p.Info}, nil
	}
	return nil, ErrGone
}

type pinned struct {
	on   *machine
	p    *process
	info Info
}

func (h pinned) Info() Info { return h.info }
func (pinned) Close()       {}

func (h pinned) Signal(sig events.Signal) error {
	h.on.beforeSignal(h.p)
	if h.on.live[h.p.PID] == nil {
		return ErrGone
	}
	if h.p.denied {
		return ErrDenied
	}
	h.p.stopped = sig == sigstop
	if sig == events.SIGKILL {
		h.on.exit(h.p)
		h.on.afterKill()
	}
	return nil
}

// Await is only ever for a live process, and nothing ends while the ladder waits.
func (pinned) Await(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
