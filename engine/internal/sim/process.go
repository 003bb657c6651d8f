package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/platform"
)

const sigstop events.Signal = "SIGSTOP"

type process struct {
	m *Machine
	events.Identity
	serial uint64
	name   string
	// group and session are the processes that began them, which may be long gone.
	parent, group, session *process
	marker                 events.InstanceID
	adopts                 bool
	waited                 uint64 // how many children it has collected

	// of is the tree that it really belongs to, and keeps the one that it is keeper of.
	of, keeps *Instance
	host      *Host
	habits

	stopped, dying, ended, collected bool
	pending                          events.Signal // arrived while it was stopped
	status                           platform.Status
	gone, resumed                    chan struct{}
	// moved is when it was born or last got another parent or session, and recorded
	// when the log first listed it, if it has.
	moved, recorded, endedAt time.Duration
	got                      []events.Signal
}

// habits are how a process of a tree behaves.
type habits struct {
	polite   bool // exits when stdin closes
	stubborn bool // outlives every signal but SIGKILL
	stuck    bool // outlives that too
	denied   bool // belongs to another user
	spared   bool // belongs to the person
	hidden   bool // the table does not show it
	forks    int  // how many more children it may start
	hops     int  // how many more times it may fork and exit
}

type freedPID struct {
	pid   int
	start uint64
}

func (p *process) String() string {
	return fmt.Sprintf("%s (pid %d, birth %d)", p.name, p.PID, p.serial)
}

func (p *process) running() bool { return !p.ended && !p.dying && !p.stopped }

func (p *process) info() platform.Info {
	info := platform.Info{Identity: p.Identity, PGID: p.group.PID, SID: p.session.PID, Name: p.name, Ended: p.ended, Exiting: p.dying || p.ended, Waited: p.waited}
	if p.parent != nil {
		info.PPID = p.parent.PID
	}
	return info
}

// glimpse is what can be learnt of a hidden process.
func (p *process) glimpse() platform.Info {
	return platform.Info{Identity: events.Identity{PID: p.PID, Inode: p.Inode}, PGID: p.group.PID, SID: p.session.PID, Ended: p.ended, Exiting: p.ended}
}

// is reports whether an event could mean this process. One that was first seen hidden has no start time.
func (p *process) is(listed events.Identity) bool {
	return listed == p.Identity || p.hidden && listed == p.glimpse().Identity
}

func (p *process) setsid() *process {
	p.group, p.session, p.moved = p, p, p.m.Uptime()
	return p
}

func (m *Machine) byPID(pid int) *process {
	for _, p := range m.procs {
		if p.PID == pid {
			return p
		}
	}
	return nil
}

// reusable finds the pid that was freed last and that no group or session still has.
// Without inodes nothing could tell apart two that share a pid and a tick.
func (m *Machine) reusable() int {
	for i, f := range slices.Backward(m.freed) {
		held := slices.ContainsFunc(m.procs, func(p *process) bool { return p.group.PID == f.pid || p.session.PID == f.pid })
		if !held && (m.inodes || f.start != m.ticks()) {
			return i
		}
	}
	return -1
}

func (m *Machine) nextPID() int {
	i := m.reusable()
	if i < 0 {
		m.highest++
		return m.highest
	}
	f := m.freed[i]
	m.freed = slices.Delete(m.freed, i, i+1)
	if f.start == m.ticks() {
		m.tally["pid reused within a tick"]++
	}
	return f.pid
}

func (m *Machine) fork(parent *process, name string) *process {
	m.births++
	m.newest = m.nextPID()
	p := &process{
		m: m, Identity: events.Identity{PID: m.newest, Start: m.ticks()}, serial: m.births, name: name,
		parent: parent, gone: make(chan struct{}), moved: m.Uptime(),
	}
	if m.inodes {
		p.Inode = p.serial
	}
	if parent != nil {
		p.group, p.session, p.marker = parent.group, parent.session, parent.marker
		m.note("%v forks %v", parent, p)
		if parent.of != nil {
			parent.of.add(p)
		}
	}
	m.procs = append(m.procs, p)
	return p
}

// exit ends a process, by a signal or else with a status of its own.
func (m *Machine) exit(p *process, sig events.Signal) {
	if p.ended {
		return
	}
	p.ended, p.endedAt, p.status = true, m.Uptime(), platform.Status{Signal: sig}
	if sig == "" {
		p.status.Code = ptr.To(int(p.serial % 3))
	}
	m.note("%v ends %s", p, sig)
	close(p.gone)
	heir := p.parent
	for !heir.adopts {
		heir = heir.parent
	}
	for _, child := range slices.Clone(m.procs) {
		if child.parent == p {
			child.parent, child.moved = heir, m.Uptime()
			m.offer(child)
		}
	}
	m.offer(p)
	for _, in := range m.instances {
		in.child.catchUp()
	}
}

// offer shows a zombie to its parent. Owners and keepers collect in their own time.
func (m *Machine) offer(p *process) {
	switch {
	case !p.ended, p.parent.host != nil:
	case m.chance(80):
		m.collect(p)
	default:
		m.later(10*m.moment(), func() { m.collect(p) })
	}
}

func (m *Machine) collect(p *process) {
	if p.ended && !p.collected {
		p.collected = true
		p.parent.waited++
		m.procs = slices.DeleteFunc(m.procs, func(q *process) bool { return q == p })
		m.freed = append(m.freed, freedPID{p.PID, p.Start})
	}
}

// deliver is what a signal does to a process.
func (m *Machine) deliver(p *process, sig events.Signal) {
	p.got = append(p.got, sig)
	switch {
	case p.ended, p.dying, p.stuck:
	case sig == events.SIGKILL:
		m.die(p, sig)
	case sig == sigstop:
		if !p.stopped {
			p.stopped, p.resumed = true, make(chan struct{})
		}
	case sig == events.SIGCONT:
		m.resume(p)
	case p.stopped:
		p.pending = sig
	case p.forks > 0 && m.chance(50):
		m.breed(p)
	case !p.stubborn:
		m.die(p, sig)
	}
}

func (m *Machine) resume(p *process) {
	if !p.stopped {
		return
	}
	p.stopped = false
	close(p.resumed)
	if sig := p.pending; sig != "" {
		p.pending = ""
		m.deliver(p, sig)
	}
	if p.keeps != nil {
		p.keeps.child.catchUp()
	}
}

// die ends a process, now or in a moment.
func (m *Machine) die(p *process, sig events.Signal) {
	p.dying = true
	if p.host != nil || m.chance(50) {
		m.exit(p, sig)
	} else {
		m.later(m.moment(), func() { m.exit(p, sig) })
	}
}
