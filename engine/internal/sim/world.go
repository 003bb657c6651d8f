package sim

import (
	"slices"

	"github.com/mcplc/mcplc/events"
)

const (
	// browser is a program that the engine spares by default.
	browser      = "firefox"
	maxStrangers = 6
)

// grow gives a new leader its shape.
func (m *Machine) grow(leader *process) {
	switch shape := oneOf(m, "polite", "deaf", "stubborn", "launcher", "grandchild", "setsid", "daemon", "fork loop", "hopper"); shape {
	case "polite":
		leader.polite = true
	case "stubborn":
		leader.stubborn = true
	case "launcher":
		m.fork(leader, "server")
	case "grandchild", "setsid", "daemon", "fork loop", "hopper":
		leader.polite = true
		stray := m.fork(leader, shape)
		stray.stubborn = true
		switch shape {
		case "setsid":
			stray.setsid()
		case "daemon":
			m.hop(stray.setsid()).marker = ""
		case "fork loop":
			stray.forks = 4
		case "hopper":
			stray.hops = 12
		}
	}
	if m.hidepid && m.chance(50) {
		m.scatter(m.fork(leader, "agent")).habits = habits{hidden: true, stubborn: m.chance(50)}
	}
	leader.forks = oneOf(m, 0, 0, 2)
	switch odd := m.rng.IntN(100); {
	case odd < 5:
		m.scatter(m.fork(leader, "stuck")).stuck = true
	case odd < 10:
		m.scatter(m.fork(leader, "root's")).denied = true
	case odd < 25:
		b := m.fork(leader, browser)
		b.spared = true
		if m.chance(50) {
			b.setsid()
		}
		m.fork(b, "tab").spared = true
	}
}

// scatter may move a newborn out of its parent's group or session, and wipe its marker.
func (m *Machine) scatter(p *process) *process {
	switch m.rng.IntN(3) {
	case 0:
		p.group = p
	case 1:
		p.setsid()
	}
	if m.chance(30) {
		p.marker = ""
	}
	return p
}

func (m *Machine) breed(p *process) {
	p.forks--
	child := m.scatter(m.fork(p, "worker"))
	child.stubborn, child.forks = m.chance(60), p.forks/2
}

// hop changes a process's pid: it forks, and the parent exits.
func (m *Machine) hop(p *process) *process {
	child := m.fork(p, p.name)
	child.habits = p.habits
	child.hops--
	m.exit(p, "")
	return child
}

// stir lets the world take one step.
func (m *Machine) stir() {
	switch n := m.rng.IntN(100); {
	case n < 45:
		m.intrude()
	case n < 65:
		if p := m.pick(func(p *process) bool { return p.forks > 0 }); p != nil {
			m.breed(p)
		}
	case n < 90:
		if p := m.pick(func(p *process) bool { return p.hops > 0 }); p != nil {
			m.hop(p)
		}
	case n < 94 && m.hidepid:
		if p := m.pick(func(p *process) bool { return p.killable() || p.name == "bystander" }); p != nil {
			m.note("%v hides", p)
			p.hidden = true
		}
	default:
		if p := m.pick((*process).killable); p != nil && (p != p.of.leader || m.chance(30)) {
			m.exit(p, "")
			m.intrude()
		}
	}
}

// intrude gives a pid that was just freed to a bystander.
func (m *Machine) intrude() {
	if m.reusable() < 0 {
		return
	}
	strangers := slices.DeleteFunc(slices.Clone(m.procs[3:]), func(p *process) bool { return p.of != nil || p.host != nil || p.ended })
	p := m.fork(oneOf(m, m.shell, m.terminal), oneOf(m, "bystander", "bystander", browser))
	switch m.rng.IntN(4) {
	case 0: // the number is a group's and a session's again
		m.fork(p.setsid(), "bystander")
	case 1: // and outlives its process
		m.fork(p.setsid(), "bystander")
		m.exit(p, "")
	case 2:
		p.group = p
	case 3:
		if len(m.instances) > 0 {
			p.marker = oneOf(m, m.instances...).ID
			m.tally["marker copied"]++
		}
	}
	for _, old := range strangers[:max(0, len(strangers)-maxStrangers)] {
		m.exit(old, "")
	}
}

// Disturb lets the world take a step, and now and then harms a keeper, a server or the disk.
func (m *Machine) Disturb() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stir()
	switch keeper := m.pick(func(p *process) bool { return p.keeps != nil }); m.rng.IntN(30) {
	case 0, 1:
		if keeper != nil {
			keeper.host.crash()
		}
	case 2:
		if keeper != nil && keeper.keeps.leader != nil {
			m.note("somebody stops %v", keeper)
			m.tally["keeper stopped"]++
			keeper.keeps.frozen = true
			m.deliver(keeper, sigstop)
		}
	case 3:
		if p := m.pick((*process).killable); p != nil {
			m.note("somebody stops %v", p)
			m.deliver(p, sigstop)
		}
	case 4:
		if p := m.pick((*process).killable); p != nil {
			m.die(p, events.SIGKILL)
		}
	case 5, 6:
		m.disk.outage = oneOf(m, nil, errFull, errLocked)
		m.note("the log's outage is now: %v", m.disk.outage)
	}
}

// Mend ends the faults of the disk and of the process table.
func (m *Machine) Mend() {
	m.locked(func() {
		m.note("the machine is mended")
		m.disk.outage, m.diskFaults, m.misreads = nil, 0, 0
	})
}
