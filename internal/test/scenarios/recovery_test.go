package scenarios

import (
	"bytes"
	"maps"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestALeftoverIsGoneBeforeItsSuccessorStarts(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		// This engine is open before the crash, so it is Spawn that has to reap.
		eng := r.Open()
		spec, tree := r.Spec(fixture.Stubborn, fixture.Lock(filepath.Join(t.TempDir(), "profile.lock")))
		spec.Grace = 5 * rig.Grace
		o := r.Owner()
		id := o.MustSpawn(spec).ID
		leftover := tree.Find(fixture.Leader)
		r.Await(id, events.Spawned)
		o.Kill()

		spec.Grace = 0
		successor := r.Spawn(eng, spec)
		assert.False(t, leftover.Alive())
		r.Greet(successor)
	})
}

func TestRecoveriesAtOnceCloseNothingTwice(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		spec, tree := r.Spec(fixture.Stubborn)
		o := r.Owner()
		for range 3 {
			r.Await(o.MustSpawn(spec).ID, events.Spawned)
		}
		tree.Await(3)
		o.Kill()

		together(6, func(int) {
			eng, err := engine.Open(r.Context(), r.Options)
			if assert.NoError(t, err) {
				assert.Empty(t, tree.Alive(), "those that do not reap wait for the one that does")
				assert.NoError(t, eng.Close())
			}
		})
		assert.Len(t, r.Log().Only(events.RunCrashed), 1)
		assert.Len(t, r.Log().Only(events.Reaped), 3)
	})
}

func TestInspectingOrphansChangesNothing(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a job leaves no orphans")
	}
	r := direct(t)
	spec, tree := r.Spec(fixture.Stubborn)
	o := r.Owner()
	r.Await(o.MustSpawn(spec).ID, events.Spawned)
	tree.Await(1)
	o.Kill()
	before := contents(t, r.Options.Dir)

	status, err := engine.Inspect(r.Context(), r.Options.Dir)
	require.NoError(t, err)
	assert.Len(t, status.Orphans, 1)
	assert.Empty(t, status.Active)
	assert.True(t, maps.EqualFunc(before, contents(t, r.Options.Dir), bytes.Equal), "the state directory changed")
	r.AssertUntouched(tree.All()...)
}

// The pids of another boot or host mean nothing here, even where they match exactly.
func TestRunsOfOtherPlacesAreNeverSignalledAndHoldNoCap(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]func(*events.Place){
		"earlier boot": func(p *events.Place) { p.Boot = "an earlier boot" },
		"other host":   func(p *events.Place) { p.Boot, p.Host, p.Machine = "its boot", "far", "its machine" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if runtime.GOOS == "windows" {
				t.Skip("a job leaves no orphans")
			}
			origin := direct(t)
			spec, tree := origin.Spec(fixture.Stubborn)
			spec.Max = 1
			o := origin.Owner()
			id := o.MustSpawn(spec).ID
			lookalike := tree.Find(fixture.Leader)
			origin.Await(id, events.Spawned)
			o.Kill()
			log := origin.Log()
			move(log[0].Place)
			r := direct(t)
			logtest.Write(t, r.Options.Dir, log...)

			r.Greet(r.Spawn(r.Open(), spec))

			r.AssertUntouched(lookalike)
			if name == "earlier boot" {
				assert.Equal(t, events.EvidenceUnverified, r.Await(id, events.Reaped).Evidence)
			} else {
				assert.Empty(t, r.Log().Only(events.RunCrashed, events.Reaped), "it may well be alive over there")
			}
		})
	}
}
