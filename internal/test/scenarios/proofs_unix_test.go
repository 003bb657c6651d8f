//go:build unix

package scenarios

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
)

// Each script starts a child that was never sampled, so that only one proof fits it.
func TestProofsOfOwnership(t *testing.T) {
	t.Parallel()
	const child = `"$@" --as=child`
	for name, c := range map[string]struct {
		script      string
		size        int
		leaderStays bool
		proof       events.Proof
	}{
		"recorded":               {`exec env -i ` + child, 1, true, events.ProofRecorded},
		"parent":                 {`env -i ` + child + ` ` + string(fixture.OwnSession) + ` & wait`, 1, true, events.ProofParent},
		"marker in the session":  {child + ` &`, 1, false, events.ProofMarker},
		"marker with new parent": {child + ` ` + string(fixture.OwnSession) + ` &`, 1, false, events.ProofMarker},
		"session":                {`"$@" & env -i ` + child + ` &`, 2, false, events.ProofSession},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := direct(t)
			spec, tree := r.Spec(fixture.Stubborn)
			id := crashBeforeSampling(r, afterTheOwner(c.script, spec)).ID
			tree.Await(c.size)
			if !c.leaderStays {
				awaitLeaderGone(t, r, id)
			}

			r.Recover()

			assert.Empty(t, tree.Alive())
			var proofs []events.Proof
			for _, e := range r.Log().Only(events.OrphanDetected, events.KillSent) {
				for _, p := range e.Processes {
					assert.NotEmpty(t, p.Proof)
					if p.PID == tree.Find(fixture.Child).PID {
						proofs = append(proofs, p.Proof)
					}
				}
			}
			assert.Contains(t, proofs, c.proof)
			assert.Equal(t, events.EvidenceScan, r.Await(id, events.Reaped).Evidence)
		})
	}
}

// It is the instance's, but nothing shows that: the group's number could be reused.
func TestAGroupAloneIsNoProof(t *testing.T) {
	t.Parallel()
	r := direct(t)
	spec, tree := r.Spec(fixture.Stubborn)
	id := crashBeforeSampling(r, afterTheOwner(`env -i "$@" &`, spec)).ID
	unproven := tree.Find(fixture.Leader)
	awaitLeaderGone(t, r, id)

	r.Recover()

	r.AssertUntouched(unproven)
	assert.Equal(t, []int{unproven.PID}, refusals(r, id, events.RefusedUnproven).PIDs())
}

// A tool can hand its environment to a service, which starts things for the person.
func TestAMarkerAloneIsNoProof(t *testing.T) {
	t.Parallel()
	r := direct(t)
	spec, tree := r.Spec(fixture.Stubborn)
	o := r.Owner()
	id := o.MustSpawn(spec).ID
	tree.Await(1)
	other, otherTree := r.Spec(fixture.Stubborn)
	other = inShell(`MCPLC_INSTANCE=`+string(id)+` "$@" & wait`, other)
	r.Start(exec.Command(other.Command, other.Args...))
	otherTree.Await(1)
	r.KillWithKeeper(o, id)

	r.Recover()

	assert.Empty(t, tree.Alive())
	r.AssertUntouched(otherTree.All()...)
}

// A shell tool of an orphaned server may well run the next recovery itself.
func TestARecoveryInsideTheTreeSparesItselfAndItsAncestors(t *testing.T) {
	t.Parallel()
	r := direct(t)
	options, err := json.Marshal(r.Options)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "options"), options, 0o600))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "go"), 0o600))
	spec, tree := r.Spec(fixture.Stubborn)
	spec.Dir = dir
	in := crashBeforeSampling(r, inShell(`"$@" & read line <go; "$1" `+owner.Arg+` <options >answers 2>&1; echo $? >status`, spec))
	tree.Await(1)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), []byte("\n"), 0o600))
	awaitLeaderGone(t, r, in.ID)

	status, err := os.ReadFile(filepath.Join(dir, "status"))
	require.NoError(t, err, "the ancestor was killed")
	assert.Equal(t, "0\n", string(status))
	assert.Empty(t, tree.Alive(), "the rest of the tree is reaped")
	assert.Contains(t, refusals(r, in.ID, events.RefusedProtected).PIDs(), in.PID)
	r.Recover()
	r.RequireSettled()
}
