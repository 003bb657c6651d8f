package tree

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
)

// This file is what differs for a host: a gateway or client, whose tree holds its servers
// and may hold wrappers and keepers, which have trees of their own.

// SpareVariable carries a server's globs, as a JSON array, in its leader's environment.
// A host's tree goes by them too, since it inherits what a wrapper has left running.
const SpareVariable = "MCPLC_SPARE"

// KeeperName is a keeper's argv[0].
const KeeperName = "mcplc-keeper"

// Forward sends a signal to the leader alone.
func (t *Tree) Forward(sig events.Signal) {
	_ = t.signal(Member{Info: Info{Identity: t.claim.Leader.Identity}}, sig) // it may have ended
}

// SignalOwner is for a keeper to stop or continue its owner.
func (t *Tree) SignalOwner(sig events.Signal) {
	_ = t.signal(Member{Info: Info{Identity: t.claim.Owner.Identity}}, sig) // its death is noticed elsewhere
}

// SpareWith has a host's tree leave alone what other instances have spared. The ladder asks
// for their list before it signals. It must be called before the tree is used.
func (t *Tree) SpareWith(spared func() []events.Process) { t.sparedBelow = spared }

// learnSpared notes what is on record as spared.
func (t *Tree) learnSpared() {
	if t.sparedBelow == nil {
		return
	}
	spared := t.sparedBelow()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sparedOnRecord = spared
}

// spareReason adds to the instance's own rules, in a host's tree, those of the servers below it.
func (s *snapshot) spareReason(p Info, program Program) events.Sparing {
	rules := s.claim.Cleanup
	if rules.Host {
		for _, r := range s.sparedOnRecord {
			// The other reasons show in the process itself.
			if r.Same(p.Identity) && (r.Spared == events.SparedGlob || r.Spared == events.SparedDescendant || r.Spared == events.SparedDetached) {
				return r.Spared
			}
		}
		var globs []string
		_ = json.Unmarshal([]byte(s.table.Variable(p.PID, SpareVariable)), &globs) // most have none
		rules.Spare = append(globs, rules.Spare...)
	}
	return spareReason(rules, p, program)
}

// awaitServers is a host's first rung. Its end has closed its servers' stdin, and they get
// the grace to notice. A host that still runs has no stdin of ours to close.
func (t *Tree) awaitServers(ctx context.Context) (hostEnded bool) {
	defer t.serversAwaited.Store(true)
	l := t.newLadder(func(events.Event) {}) // End looks again, and records what it finds
	deadline := time.Now().Add(t.claim.Cleanup.Grace)
	for t.learnSpared(); ; {
		s, _, emptied := l.look()
		if emptied {
			return true
		}
		targets := s.members.targets()
		if slices.ContainsFunc(targets, func(m Member) bool { return m.Same(t.claim.Leader.Identity) }) {
			return false
		}
		inTime := l.await(ctx, deadline, targets)
		if !inTime {
			return true
		}
	}
}

// awaitWrappers lets the wrappers in a host's tree end their own trees, before anything that may
// be theirs is signalled. First their clients go down the ladder, since a wrapper ends with its
// client. Then they have the time of a whole ladder.
func (l *ladder) awaitWrappers(ctx context.Context) {
	defer l.learnSpared()
	wrappers, members := l.wrappers()
	if len(wrappers) == 0 {
		return
	}
	orphaned := l.orphaned
	l.only = l.clientsOf(wrappers, members)
	_, ended := l.terminate(ctx)
	if !ended {
		l.kill(context.WithoutCancel(ctx)) // what survives is tried again with the rest
	}
	l.only, l.orphaned = nil, orphaned
	deadline := time.Now().Add(2*l.claim.Cleanup.Grace + KillLimit)
	for len(wrappers) > 0 {
		inTime := l.await(ctx, deadline, wrappers)
		if !inTime {
			break
		}
		wrappers, _ = l.wrappers()
	}
}

// role is a member's part in mcplc. Most have none.
type role byte

const (
	noRole role = iota
	wrapperRole
	keeperRole
)

// roleOf recognises mcplc run and keepers by their arguments. That proves nothing, but all
// that it earns them is time. A process shows no arguments while it execs or exits. It then
// keeps its role, or is judged by its name.
func roleOf(m Member, args []string) role {
	switch {
	case len(args) == 0 && m.Name == KeeperName:
		return keeperRole
	case len(args) == 0 && baseName(m.Name) == "mcplc":
		return wrapperRole
	case len(args) == 0:
		return m.role
	case len(args) > 1 && args[0] == KeeperName:
		return keeperRole
	case baseName(args[0]) == "mcplc" && slices.Contains(args, "run"):
		return wrapperRole
	}
	return noRole
}

// wrappers returns the wrappers and keepers to wait for, and all members that must end.
func (l *ladder) wrappers() (wrappers, members Members) {
	if wait.Closed(l.emptied) {
		return nil, nil
	}
	l.leftToKeeper = map[events.Identity]bool{}
	s, _ := l.snapshot(l.scan) // the ladder looks again, and reports what cannot be read
	members = s.members.targets()
	// A wrapper in a session of its own is marked with a server that has a dashboard open, say,
	// but ends that all the same. One below a back end has its client still, and a keeper may stay.
	shared := s.members.shared()
	if slices.ContainsFunc(shared, func(m Member) bool { return m.role == keeperRole }) {
		for _, m := range shared {
			l.leftToKeeper[m.Identity] = true
		}
	}
	leaving := shared.where(func(m Member) bool {
		return !slices.ContainsFunc(shared, func(parent Member) bool { return parent.PID == m.PPID })
	})
	return slices.Concat(members, leaving).where(func(m Member) bool {
		return !m.Protected && (m.role == keeperRole && m.Spared == "" || m.role == wrapperRole)
	}), members
}

// clientsOf returns the leader, and the members that are above wrappers but below none.
func (l *ladder) clientsOf(wrappers, members Members) map[events.Identity]bool {
	byPID, wraps := map[int]Member{}, map[int]bool{}
	for _, m := range members {
		byPID[m.PID] = m
	}
	for _, w := range wrappers {
		wraps[w.PID] = true
	}
	clients := map[events.Identity]bool{byPID[l.claim.Leader.PID].Identity: true}
	for _, w := range wrappers {
		var above Members
		// Readings from different instants could form a loop.
		for m, ok := byPID[w.PPID]; ok && len(above) < len(members); m, ok = byPID[m.PPID] {
			above = append(above, m)
		}
		if !slices.ContainsFunc(above, func(m Member) bool { return wraps[m.PID] }) {
			for _, m := range above {
				clients[m.Identity] = true
			}
		}
	}
	return clients
}

// sparedForNow marks a member in one snapshot, and never reaches the log.
const sparedForNow events.Sparing = "for now"

// snapshot is the tree's, in which all count as spared that are not to end yet.
func (l *ladder) snapshot(list func(*snapshot) (*Census, error)) (*snapshot, error) {
	s, err := l.Tree.snapshot(list)
	for i, m := range s.members {
		if l.only != nil && !l.only[m.Identity] {
			s.members[i].Spared = sparedForNow
		} else if l.leftToKeeper[m.Identity] && !m.Ended && m.Spared == "" {
			s.members[i].Spared = events.SparedShared
		}
	}
	return s, err
}
