package tree

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
)

// Connector is a [Table] that knows who is connected to whom.
type Connector interface {
	// Accepted lists at least the local connections that the servers have accepted and
	// that are open at both ends. It looks for their holders among servers and others.
	Accepted(servers, others []int) ([]Connection, error)
}

// Connection is the pids that hold each end of a connection. It has no Clients if none
// of those asked about holds that end.
type Connection struct{ Servers, Clients []int }

// Peers are the keepers that have stayed for the shared back ends of other closed instances.
type Peers interface {
	// Publish tells them which processes make up this instance's back ends.
	Publish([]events.Identity)
	// BackEnds returns what each of them has published.
	BackEnds() [][]events.Identity
}

// markShared spares the back ends that are in use: detached members that serve a process
// outside the tree, or another such back end. The tree does not remember the mark, which
// lasts only as long as the connection.
func (s *snapshot) markShared() {
	connector, ok := s.table.(Connector)
	if !ok || s.claim.Cleanup.NoDefaultSpare || s.ignoreUsers.Load() {
		return
	}
	var servers, others []int
	detached := map[int]*Member{}
	for i, m := range s.members {
		if !m.Ended && m.Spared == "" && s.detached(m.Info) {
			servers, detached[m.PID] = append(servers, m.PID), &s.members[i]
		} else if m.Spared != events.SparedDetached { // that one has left the tree, so it is a user
			others = append(others, m.PID)
		}
	}
	if len(servers) == 0 {
		return
	}
	connections, err := connector.Accepted(servers, others)
	if err != nil {
		s.err = err
	}
	shared := func(pid int) bool { return detached[pid] != nil && detached[pid].Spared != "" }
	for found := true; found; {
		found = false
		for _, c := range connections {
			for _, pid := range c.Servers {
				if detached[pid] != nil && !shared(pid) && (len(c.Clients) == 0 || slices.ContainsFunc(c.Clients, shared)) {
					found = true
					s.shareJob(detached[pid], detached)
				}
			}
		}
	}
	s.unmarkWithoutRealUser(connector)
}

// unmarkWithoutRealUser takes the marks back if the only users are the back ends of other closed
// instances, and the same holds for those. They would keep each other alive for ever.
func (s *snapshot) unmarkWithoutRealUser(connector Connector) {
	peers := s.peers.Load()
	if peers == nil || s.err != nil {
		return
	}
	var own []events.Identity
	for _, m := range s.members.shared() {
		own = append(own, m.Identity)
	}
	(*peers).Publish(own)
	if len(own) == 0 || s.hasRealUser(connector, append([][]events.Identity{own}, (*peers).BackEnds()...)) {
		return
	}
	for i, m := range s.members {
		if m.Spared == events.SparedShared {
			s.members[i].Spared = ""
		}
	}
}

// hasRealUser reports whether a process outside all the instances uses the first of them,
// directly or through the others. Each instance is given as its back ends. In doubt it is true.
func (s *snapshot) hasRealUser(connector Connector, instances [][]events.Identity) bool {
	if len(instances) == 1 {
		return true
	}
	instancesOf := map[int][]int{} // a guarded host shares what the servers below it share
	for i, backEnds := range instances {
		for _, id := range backEnds {
			_, err := Reread(s.table, id)
			if err == nil {
				instancesOf[id.PID] = append(instancesOf[id.PID], i)
			} else if !errors.Is(err, ErrGone) {
				return true
			}
		}
	}
	connections, err := connector.Accepted(slices.Collect(maps.Keys(instancesOf)), nil)
	if err != nil {
		return true
	}
	used := make([]bool, len(instances))
	isUsed := func(pid int) bool {
		return slices.ContainsFunc(instancesOf[pid], func(i int) bool { return used[i] })
	}
	for found := true; found; {
		found = false
		for _, c := range connections {
			if len(c.Clients) > 0 && !slices.ContainsFunc(c.Clients, isUsed) {
				continue
			}
			for _, pid := range c.Servers {
				for _, i := range instancesOf[pid] {
					found = found || !used[i]
					used[i] = true
				}
			}
		}
	}
	return used[0]
}

// detached reports whether a member has left the leader's process group. A leader that
// was adopted has none of its own, so there it takes leaving the session.
func (s *snapshot) detached(p Info) bool {
	leader := s.claim.Leader
	return leader.PID != 0 && p.PID != leader.PID && (p.SID != leader.SID || s.ownSession() != 0 && p.PGID != leader.PID)
}

// shareJob marks a back end with all that it needs: its workers, its supervisor, its group
// and any session but the leader's.
func (s *snapshot) shareJob(m *Member, detached map[int]*Member) {
	m.Spared = events.SparedShared
	for _, other := range detached {
		together := other.PGID == m.PGID || other.SID == m.SID && m.SID != s.claim.Leader.SID
		if other.Spared == "" && (together || other.PPID == m.PID || other.PID == m.PPID) {
			s.shareJob(other, detached)
		}
	}
}

// IgnoreUsers makes [Tree.End] end shared back ends too.
func (t *Tree) IgnoreUsers() { t.ignoreUsers.Store(true) }

// unusedLooks is how many looks in a row must find a back end without a user, so that
// one who reconnects at once does not lose it.
const unusedLooks = 3

// EndUnused waits until none of the back ends that [Tree.End] has left is in use, and then
// is End again. No system announces that a stranger's socket was closed, so it polls.
// With nil peers, every client outside the tree counts as a user.
func (t *Tree) EndUnused(peers Peers, record Record) events.Event {
	if peers != nil {
		t.peers.Store(&peers)
	}
	pause := min(max(t.claim.Cleanup.Grace/2, 50*time.Millisecond), time.Second)
	for unused := 0; unused < unusedLooks; {
		emptied := wait.Within(pause, t.emptied)
		if emptied {
			break
		}
		s, err := t.snapshot(t.glance)
		unused++
		if err != nil || len(s.members.shared()) > 0 {
			unused = 0
		}
	}
	l := t.newLadder(record)
	l.orphaned = true // so that no orphans are recorded: a back end is none
	return l.end(context.Background())
}
