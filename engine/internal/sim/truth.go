package sim

import (
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

// Instance is the truth about one spawn.
type Instance struct {
	ID      events.InstanceID
	owner   *Host
	child   *child
	leader  *process
	members []*process // all that ever were

	// kept says that it was given a keeper and nobody but the product has killed that,
	// and frozen that somebody has stopped the keeper.
	kept, frozen, boxed bool
	// doomed says that somebody asked for its end.
	doomed bool
	// What the log says of it.
	opened, exited, closed bool
}

// instance finds the latest with the id: a spawn that has to reap first prepares twice.
func (m *Machine) instance(id events.InstanceID) *Instance {
	for _, in := range slices.Backward(m.instances) {
		if in.ID == id {
			return in
		}
	}
	return nil
}

func (in *Instance) add(p *process) { p.of, in.members = in, append(in.members, p) }

func (in *Instance) alive() []*process {
	return slices.DeleteFunc(slices.Clone(in.members), func(p *process) bool { return p.ended })
}

// over reports whether there is any reason to end the instance.
func (in *Instance) over() bool {
	return in.doomed || in.owner.closing || in.owner.Dead() || in.leader != nil && in.leader.ended
}

// killable reports whether a process is of a tree, and should and can be ended with it.
func (p *process) killable() bool { return p.of != nil && !p.spared && !p.stuck && !p.denied }

// owed lists the live processes that the product must have found if it has looked since
// the given moment. In a cgroup or under a keeper that is all of them. Else it is those
// with a proof that has held all that time, and so it is for what a keeper had to give up.
func (in *Instance) owed(since time.Duration) []*process {
	alive := in.alive()
	proven := in.provable(alive, since)
	return slices.DeleteFunc(alive, func(p *process) bool {
		kept := in.kept && (p.killable() || !in.child.keeper.Dead())
		return p.spared || !in.boxed && !kept && !slices.Contains(proven, p)
	})
}

// lookedSince is a moment that the last look at an ended tree cannot have preceded.
func (in *Instance) lookedSince() time.Duration {
	if in.leader != nil && in.leader.ended {
		return in.leader.endedAt
	}
	return in.owner.m.Uptime()
}

func (in *Instance) provable(alive []*process, since time.Duration) (proven []*process) {
	recorded := func(p *process) bool { return p.recorded != 0 && p.recorded < since }
	inSession := func(p *process) bool { return p.session == in.leader && recorded(in.leader) }
	holds := func(p *process) bool {
		if p.hidden {
			return recorded(p) && p.m.inodes
		}
		return recorded(p) || p.moved < since && (slices.Contains(proven, p.parent) && !p.parent.hidden ||
			p.marker == in.ID && (inSession(p) || p.parent.adopts) ||
			inSession(p) && slices.ContainsFunc(proven, func(q *process) bool { return inSession(q) && !q.hidden }))
	}
	for before := -1; before < len(proven); {
		before = len(proven)
		for _, p := range alive {
			if !slices.Contains(proven, p) && holds(p) {
				proven = append(proven, p)
			}
		}
	}
	return proven
}

// Doom says that the end of an instance is about to be asked for.
func (m *Machine) Doom(id events.InstanceID) {
	m.locked(func() {
		if in := m.instance(id); in != nil {
			in.doomed = true
		}
	})
}

// Closing says that the host is about to close its engine.
func (h *Host) Closing() { h.m.locked(func() { h.closing = true }) }

// Instances lists the instances whose intent is on record: all, and those of dead owners.
func (m *Machine) Instances() (all, abandoned []events.InstanceID) {
	m.locked(func() {
		for _, in := range m.instances {
			if in.opened {
				all = append(all, in.ID)
			}
			if in.opened && !in.closed && in.owner.Dead() {
				abandoned = append(abandoned, in.ID)
			}
		}
	})
	return all, abandoned
}
