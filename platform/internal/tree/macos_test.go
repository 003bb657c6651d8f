package tree

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

// newMac returns a scene whose processes have coalitions, and a leader with a version.
func newMac() *scene {
	s := newScene()
	s.adopts = false
	s.owner.Coalition, s.leader.Coalition, s.leader.Version = 7, 7, 100
	s.claim.Owner, s.claim.Leader = s.owner.Process(), s.leader.Process()
	return s
}

func proofsOf(t *testing.T, tree *Tree) map[int]events.Proof {
	members, err := tree.Members()
	require.NoError(t, err)
	proofs := map[int]events.Proof{}
	for _, m := range members {
		proofs[m.PID] = m.Proof
	}
	return proofs
}

func TestAnAppThatAServerOpenedIsNotProvenByItsMarker(t *testing.T) {
	s := newMac()
	app := s.mark(s.fork(s.init).setsid())
	appsDaemon := s.mark(s.orphan(app).setsid())
	app.Coalition, appsDaemon.Coalition = 8, 8
	s.mark(s.orphan(app).setsid()) // whose coalition could not be read
	ours := s.mark(s.orphan(s.leader).setsid())
	ours.Coalition = 7
	want := map[int]events.Proof{s.leader.PID: events.ProofRecorded, ours.PID: events.ProofMarker}
	assert.Equal(t, want, proofsOf(t, New(s, s.claim, nil)))

	s.claim.Leader.Coalition = 0 // it was a zombie when it was read
	assert.Equal(t, want, proofsOf(t, New(s, s.claim, nil)))

	s.claim.Owner.Coalition = 0 // an earlier version recorded it
	assert.NotContains(t, proofsOf(t, New(s, s.claim, nil)), appsDaemon.PID)
}

func TestTheChildOfAMemberThatWasSeenIsProvenByItsOrigin(t *testing.T) {
	s := newMac()
	middle := s.fork(s.leader)
	middle.Version = 101
	tree := New(s, s.claim, nil)
	require.Contains(t, proofsOf(t, tree), middle.PID)

	daemon, stranger, unversioned := s.fork(middle).setsid(), s.orphan(s.shell).setsid(), s.orphan(s.shell).setsid()
	daemon.ParentVersion, stranger.ParentVersion, unversioned.ParentVersion = 101, 55, 0
	s.die(middle)
	assert.Equal(t, map[int]events.Proof{s.leader.PID: events.ProofRecorded, daemon.PID: events.ProofParent}, proofsOf(t, tree))

	proofsOf(t, tree)
	proofsOf(t, tree)
	assert.Len(t, tree.versions, 1, "the versions of those that have ended are forgotten")
}
