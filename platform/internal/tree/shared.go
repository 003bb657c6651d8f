package tree

import (
	"context"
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
		} else {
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
func (t *Tree) EndUnused(record Record) events.Event {
	pause := min(max(t.claim.Cleanup.Grace/2, 50*time.Millisecond), time.Second)
	for unused := 0; unused < unusedLooks && !wait.Within(pause, t.emptied); {
		s, err := t.snapshot(t.glance)
		unused++
		if err != nil || len(s.members.shared()) > 0 {
			unused = 0
		}
	}
	l := t.newLadder(record)
	l.orphaned = true // which they are not
	return l.end(context.Background())
}
