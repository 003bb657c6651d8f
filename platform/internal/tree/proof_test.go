package tree

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

// scene is a machine after a crash: its keeper is dead and it has no box, unless a test
// gives it one. Its processes have environments, and strangers run on it too.
type scene struct {
	*machine
	claim Claim
	// The owner runs in the session of the shell, which is its parent.
	init, shell, owner, leader *process
	markers                    map[*process]string
	box                        *fakeBox
	adopts                     bool
	// beforePin runs each time that a process is about to be read.
	beforePin func(pid int)
	// beforeVariable, if set, runs each time that an environment is about to be read.
	beforeVariable func()
	unreadable     int
}

func newScene() *scene {
	m, leader := newMachine()
	s := &scene{machine: m, leader: leader, markers: map[*process]string{}, adopts: true, beforePin: func(int) {}}
	old := func(pid, ppid, sid int) *process {
		m.live[pid] = &process{Info: Info{Identity: identity(pid), PPID: ppid, PGID: sid, SID: sid}}
		return m.live[pid]
	}
	s.init, s.shell, s.owner = old(1, 0, 1), old(5, 1, 5), old(6, 5, 5)
	s.claim = Claim{
		Instance: "ID", Leader: leader.Process(),
		Owner: s.owner.Process(), Ancestors: []events.Identity{s.shell.Identity},
	}
	return s
}

func (s *scene) withKeeper() { s.claim.Cleanup.Keeper = identity(keeperPID) }

func (s *scene) withBox(proof events.Proof, inside ...*process) {
	s.claim.Cleanup.Box, s.box = "box", &fakeBox{proof: proof, inside: inside, on: s.machine}
}

// die ends a process and passes its children to pid 1.
func (s *scene) die(p *process) {
	delete(s.live, p.PID)
	for _, child := range s.live {
		if child.PPID == p.PID {
			child.PPID = 1
		}
	}
}

// reuse ends a process and gives its pid to a stranger in the shell's session.
func (s *scene) reuse(p *process) *process {
	s.die(p)
	s.newest++
	stranger := &process{Info: Info{Identity: events.Identity{PID: p.PID, Start: uint64(s.newest)}, PPID: s.shell.PID, SID: s.shell.SID}}
	s.live[p.PID] = stranger
	return stranger
}

// orphan returns a descendant of parent that pid 1 has inherited.
func (s *scene) orphan(parent *process) *process {
	between := s.fork(parent)
	defer s.die(between)
	return s.fork(between)
}

func (s *scene) mark(p *process) *process {
	s.markers[p] = string(s.claim.Instance)
	return p
}

// whenRead makes a change once, after the scan and just before p is read afresh.
func (s *scene) whenRead(p *process, change func()) {
	s.beforePin = func(pid int) {
		if pid == p.PID {
			s.beforePin = func(int) {}
			change()
		}
	}
}

func (s *scene) Adopts() bool { return s.adopts }

func (s *scene) Pin(pid int) (Handle, error) {
	s.beforePin(pid)
	if pid == s.unreadable {
		return nil, errUnreadable
	}
	return s.machine.Pin(pid)
}

func (s *scene) Variable(pid int, name string) string {
	if s.beforeVariable != nil {
		s.beforeVariable()
	}
	if name != MarkerVariable {
		return ""
	}
	return s.markers[s.live[pid]]
}

func (s *scene) Box(name string) Box {
	if s.box == nil || name != "box" {
		return nil
	}
	return s.box
}

var errUnreadable = errors.New("too many open files")

type fakeBox struct {
	Box
	on     *machine
	proof  events.Proof
	inside []*process
	// beforeListing, if set, runs each time that the box is listed.
	beforeListing func()
}

func (b *fakeBox) Terms() (events.Proof, events.Evidence) { return b.proof, "" }

func (b *fakeBox) Members() (pids []int, _ error) {
	if b.beforeListing != nil {
		b.beforeListing()
	}
	for _, p := range b.inside {
		if b.on.live[p.PID] == p {
			pids = append(pids, p.PID)
		}
	}
	return pids, nil
}

// proofs is all that a tree must prove, by pid. Any other member fails the test.
type proofs map[int]events.Proof

func requireProofs(t *testing.T, tree *Tree, want proofs) {
	t.Helper()
	members, err := tree.Members()
	require.NoError(t, err)
	got := proofs{}
	for _, m := range members {
		got[m.PID] = m.Proof
	}
	require.Equal(t, want, got)
}

// checkScenes runs each case on a new scene, and compares the tree with what it returns.
func checkScenes(t *testing.T, cases map[string]func(*scene) proofs) {
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			want := cases[name](s)
			requireProofs(t, New(s, s.claim, nil), want)
		})
	}
}

func TestProofByRecord(t *testing.T) {
	checkScenes(t, map[string]func(*scene) proofs{
		"the leader": func(*scene) proofs { return proofs{leaderPID: events.ProofRecorded} },
		"a member with no other tie to the tree": func(s *scene) proofs {
			p := s.orphan(s.leader).setsid()
			s.claim.Members = []events.Process{p.Process()}
			s.die(s.leader)
			return proofs{p.PID: events.ProofRecorded}
		},
		"not the same process if it was never recorded": func(s *scene) proofs {
			s.orphan(s.leader).setsid()
			s.die(s.leader)
			return proofs{}
		},
		"not a later process with the pid, nor its child": func(s *scene) proofs {
			s.fork(s.reuse(s.leader))
			return proofs{}
		},
		"not another process with the same pid and start time": func(s *scene) proofs {
			s.claim.Leader.Inode, s.leader.Inode = 7, 8
			return proofs{}
		},
		"not a zombie": func(s *scene) proofs {
			s.leader.Ended = true
			return proofs{}
		},
	})
}

func TestAnUnreadableMemberIsNotTakenForGone(t *testing.T) {
	s := newScene()
	tree := New(s, s.claim, nil)
	s.unreadable = leaderPID
	_, err := tree.Members()
	require.ErrorIs(t, err, errUnreadable)
	s.unreadable = 0
	requireProofs(t, tree, proofs{leaderPID: events.ProofRecorded})
}

func TestProofByCgroupOrJob(t *testing.T) {
	for _, proof := range []events.Proof{events.ProofCgroup, events.ProofJob} {
		// boxed leaves one process of the tree, with no tie to it but the box.
		boxed := func(s *scene) *process {
			p := s.orphan(s.leader).setsid()
			s.die(s.leader)
			s.withBox(proof, p)
			return p
		}
		t.Run(string(proof), func(t *testing.T) {
			checkScenes(t, map[string]func(*scene) proofs{
				"what is inside": func(s *scene) proofs { return proofs{boxed(s).PID: proof} },
				"not what is inside another box": func(s *scene) proofs {
					boxed(s)
					s.claim.Cleanup.Box = "removed"
					return proofs{}
				},
				"not a stranger that took the pid after the listing": func(s *scene) proofs {
					p := boxed(s)
					s.whenRead(p, func() { s.reuse(p) })
					return proofs{}
				},
				"not a stranger that had the pid between two processes inside": func(s *scene) proofs {
					p := boxed(s)
					s.whenRead(p, func() {
						stranger := s.reuse(p)
						s.box.beforeListing = func() { s.box.inside = []*process{s.reuse(stranger)} }
					})
					return proofs{}
				},
			})
		})
	}
}

func TestProofByParent(t *testing.T) {
	checkScenes(t, map[string]func(*scene) proofs{
		"descendants, whatever their sessions": func(s *scene) proofs {
			child := s.fork(s.leader).setsid()
			grandchild := s.fork(child).setsid()
			return proofs{leaderPID: events.ProofRecorded, child.PID: events.ProofParent, grandchild.PID: events.ProofParent}
		},
		"the keeper's children, but not the keeper": func(s *scene) proofs {
			s.withKeeper()
			stray := s.fork(s.leader).setsid()
			s.exit(s.leader)
			return proofs{stray.PID: events.ProofParent}
		},
		"not the children of a stranger with the keeper's pid": func(s *scene) proofs {
			s.withKeeper()
			s.fork(s.reuse(s.live[keeperPID]))
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not the owner's other children": func(s *scene) proofs {
			s.fork(s.owner)
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not one older than the parent that it names": func(s *scene) proofs {
			s.shell.PPID = leaderPID // Windows keeps a dead parent's pid on record
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not a stranger that took a child's pid after the scan": func(s *scene) proofs {
			child := s.fork(s.leader)
			s.whenRead(child, func() { s.reuse(child) })
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not the child of a stranger that took the parent's pid after the scan": func(s *scene) proofs {
			child := s.fork(s.leader).setsid()
			s.whenRead(child, func() { s.reuse(child).PPID = s.reuse(s.leader).PID })
			return proofs{leaderPID: events.ProofRecorded} // as it was read before it died
		},
	})
}

func TestProofByMarker(t *testing.T) {
	// daemon leaves one process of the tree, which has the marker and a session of its own.
	daemon := func(s *scene) *process {
		defer s.die(s.leader)
		return s.mark(s.orphan(s.leader).setsid())
	}
	checkScenes(t, map[string]func(*scene) proofs{
		"in the dead leader's session": func(s *scene) proofs {
			p := s.mark(s.fork(s.leader))
			s.die(s.leader)
			p.PPID = keeperPID // no place for an orphan of the tree
			return proofs{p.PID: events.ProofMarker}
		},
		"inherited by pid 1": func(s *scene) proofs { return proofs{daemon(s).PID: events.ProofMarker} },
		"inherited by the owner": func(s *scene) proofs {
			p := daemon(s)
			p.PPID = s.owner.PID
			return proofs{p.PID: events.ProofMarker}
		},
		"inherited by an ancestor of the owner": func(s *scene) proofs {
			p := daemon(s)
			p.PPID = s.shell.PID
			return proofs{p.PID: events.ProofMarker}
		},
		"a leader that was never recorded": func(s *scene) proofs {
			s.claim.Leader = events.Process{}
			s.die(s.live[keeperPID])
			return proofs{s.mark(s.leader).PID: events.ProofMarker}
		},
		"below a keeper that inherits no orphans": func(s *scene) proofs {
			s.withKeeper()
			s.adopts = false
			return proofs{daemon(s).PID: events.ProofMarker}
		},
		"not with another instance's id": func(s *scene) proofs {
			s.markers[daemon(s)] = "OTHER"
			return proofs{}
		},
		"not if it is older than the leader": func(s *scene) proofs {
			daemon(s).Start = s.leader.Start - 1
			return proofs{}
		},
		"not if it is older than the leader, in a session of that number": func(s *scene) proofs {
			p := daemon(s)
			p.Start, p.SID = s.leader.Start-1, leaderPID
			return proofs{}
		},
		"not a copy that the owner, an ancestor or pid 1 started itself": func(s *scene) proofs {
			for _, parent := range []*process{s.owner, s.shell, s.init} {
				s.mark(s.fork(parent))
			}
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not a copy below a stranger": func(s *scene) proofs {
			s.mark(s.fork(s.fork(s.init).setsid()).setsid())
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not a copy below a stranger with the owner's pid": func(s *scene) proofs {
			s.mark(s.fork(s.reuse(s.owner)).setsid())
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not a copy in a session that the leader only shared": func(s *scene) proofs {
			s.leader.SID, s.claim.Leader.SID = s.shell.SID, s.shell.SID
			s.mark(s.fork(s.owner))
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not a stranger that took the pid after the scan": func(s *scene) proofs {
			p := daemon(s)
			s.whenRead(p, func() { s.reuse(p).PPID = 1 })
			return proofs{}
		},
		"not a copy that took the pid after the scan": func(s *scene) proofs {
			p := daemon(s)
			s.whenRead(p, func() { s.mark(s.reuse(p)) })
			return proofs{}
		},
		"not a copy that took a pid of the leader's session after the scan": func(s *scene) proofs {
			p := s.fork(s.leader)
			s.die(s.leader)
			s.whenRead(p, func() { s.mark(s.reuse(p)) })
			return proofs{}
		},
		"not a stranger for the environment of its successor": func(s *scene) proofs {
			p := daemon(s)
			s.whenRead(p, func() {
				stranger := s.reuse(p)
				stranger.PPID = 1
				s.beforeVariable = sync.OnceFunc(func() { s.mark(s.reuse(stranger)) })
			})
			return proofs{}
		},
		"not while a keeper inherits the orphans": func(s *scene) proofs {
			s.withKeeper()
			daemon(s)
			return proofs{}
		},
		"not outside a cgroup that exists": func(s *scene) proofs {
			s.withBox(events.ProofCgroup)
			daemon(s)
			return proofs{}
		},
	})
}

func TestProofBySession(t *testing.T) {
	checkScenes(t, map[string]func(*scene) proofs{
		"in the live leader's session": func(s *scene) proofs {
			return proofs{leaderPID: events.ProofRecorded, s.orphan(s.leader).PID: events.ProofSession}
		},
		"in a session that a child began": func(s *scene) proofs {
			child := s.fork(s.leader).setsid()
			return proofs{leaderPID: events.ProofRecorded, child.PID: events.ProofParent, s.orphan(child).PID: events.ProofSession}
		},
		"in the dead leader's session, beside a proven process": func(s *scene) proofs {
			marked, bare := s.mark(s.fork(s.leader)), s.fork(s.leader)
			s.die(s.leader)
			return proofs{marked.PID: events.ProofMarker, bare.PID: events.ProofSession}
		},
		"not with nothing proven left in it": func(s *scene) proofs {
			s.fork(s.leader)
			s.die(s.leader)
			return proofs{}
		},
		"not in a session that a stranger began with the leader's pid": func(s *scene) proofs {
			s.orphan(s.reuse(s.leader).setsid())
			return proofs{}
		},
		"not in a session that the leader only shares": func(s *scene) proofs {
			s.leader.SID, s.claim.Leader.SID = s.shell.SID, s.shell.SID
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not if the proven process left it after the scan": func(s *scene) proofs {
			member, p := s.fork(s.leader), s.fork(s.leader)
			s.claim.Members = []events.Process{member.Process()}
			s.die(s.leader)
			s.claim.Leader.SID = 0 // keeps the marker's search from reading p first
			s.whenRead(p, func() { member.setsid() })
			return proofs{member.PID: events.ProofRecorded}
		},
		"not a stranger that took the pid after the scan": func(s *scene) proofs {
			p := s.orphan(s.leader)
			s.whenRead(p, func() { s.reuse(p) })
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not while a keeper inherits the orphans": func(s *scene) proofs {
			s.withKeeper()
			s.orphan(s.leader)
			return proofs{leaderPID: events.ProofRecorded}
		},
		"not outside a cgroup that exists": func(s *scene) proofs {
			s.withBox(events.ProofCgroup, s.leader)
			s.orphan(s.leader)
			return proofs{leaderPID: events.ProofRecorded}
		},
	})
}
