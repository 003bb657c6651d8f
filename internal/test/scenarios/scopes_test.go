package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestReloadsLeaveOneCopy(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	eng := r.Open()
	spec, tree := r.Spec(fixture.Deaf)
	spec.Replace = true

	servers := make([]*engine.Server, 10)
	for i := range 4 {
		servers[i] = r.Spawn(eng, spec)
		r.Greet(servers[i])
		require.Len(t, tree.Alive(), 1)
	}
	together(6, func(i int) {
		var err error
		servers[4+i], err = eng.Spawn(r.Context(), spec)
		assert.NoError(t, err)
	})
	require.False(t, t.Failed())

	live := slices.DeleteFunc(slices.Clone(servers), ended)
	require.Len(t, live, 1)
	r.Greet(live[0])
	assert.Len(t, tree.Alive(), 1)
	for _, srv := range servers {
		assert.Equal(t, srv.PID(), r.Await(srv.ID(), events.Spawned).PID)
		if srv != live[0] {
			assert.Equal(t, events.CauseReplaced, r.Wait(srv).Cause)
		}
	}
	assert.Empty(t, r.Log().Only(events.CooldownStarted))
}

func TestShuttingDownOneScopeOfMany(t *testing.T) {
	t.Parallel()
	const scopes, names, chosen = 25, 5, 7
	r := direct(t)
	eng := r.Open()
	var trees [scopes]*fixture.Tree
	var specs [scopes]engine.Spec
	for i := range scopes {
		specs[i], trees[i] = r.Spec(fixture.Polite)
		specs[i].Scope = fmt.Sprint("chat/", i)
	}
	together(scopes, func(i int) {
		for n := range names {
			specs[i].Name = fmt.Sprint("server ", n) // every scope uses the same names
			_, err := eng.Spawn(r.Context(), specs[i])
			assert.NoError(t, err)
		}
	})
	require.False(t, t.Failed())
	for _, tree := range trees {
		tree.Await(names)
	}

	require.NoError(t, eng.ShutdownScope(r.Context(), specs[chosen].Scope))

	for i, tree := range trees {
		if i == chosen {
			assert.Empty(t, tree.Alive())
		} else {
			assert.Len(t, tree.Alive(), names)
		}
	}
	stops := r.Log().Only(events.StopRequested)
	assert.Len(t, stops, names)
	for _, stop := range stops {
		assert.Equal(t, specs[chosen].Scope, stop.Scope)
	}
	assert.Len(t, r.Log().Ledgers().Active, (scopes-1)*names)
}

func TestScopesAndNamesAreNotFileNames(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	eng := r.Open()
	spec, _ := r.Spec(fixture.Polite)
	spec.Scope, spec.Name = "../../up", `../a\b: "é" *`
	srv := r.Spawn(eng, spec)
	r.Greet(srv)
	require.NoError(t, eng.ShutdownScope(r.Context(), spec.Scope))

	reaped := r.Await(srv.ID(), events.Reaped)
	assert.Equal(t, []string{spec.Scope, spec.Name}, []string{reaped.Scope, reaped.Server})
	beside, err := os.ReadDir(filepath.Dir(r.Options.Dir))
	require.NoError(t, err)
	assert.Len(t, beside, 1)
}

func TestACapHoldsAcrossProcesses(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Polite)
	spec.Max = 2
	owners := []*owner.Owner{r.Owner(), r.Owner(), r.Owner(), r.Owner()}
	var refused atomic.Int32
	together(len(owners), func(i int) {
		if _, err := owners[i].Spawn(spec); err != nil {
			assert.ErrorIs(t, err, engine.ErrCap)
			refused.Add(1)
		}
	})
	assert.EqualValues(t, 2, refused.Load())
	assert.Len(t, tree.Await(2), 2)
	for _, o := range owners {
		require.NoError(t, o.Close())
	}
}
