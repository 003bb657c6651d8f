package engine_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/platform"
)

// orphans has a gateway start a deaf server for each spec, and crash.
func (r *rig) orphans(specs ...engine.Spec) (trees []*fixture.Tree) {
	if !platform.HasSignals {
		r.t.Skip("a Job Object leaves no orphans")
	}
	gateway := owner.Start(r.t, engine.Options{Dir: r.dir, NoKeeper: true, NoCgroup: true, Grace: time.Minute})
	for _, spec := range specs {
		spec, tree := r.spec(spec, fixture.Deaf)
		gateway.MustSpawn(spec)
		tree.Await(1)
		trees = append(trees, tree)
	}
	gateway.Kill()
	return trees
}

func living(trees ...*fixture.Tree) (counts []int) {
	for _, tree := range trees {
		counts = append(counts, len(tree.Alive()))
	}
	return counts
}

func TestReapTakesOnlyWhatItIsAskedTo(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	trees := r.orphans(engine.Spec{Name: "x", Scope: "a"}, engine.Spec{Name: "y", Scope: "a"}, engine.Spec{Name: "x"}, engine.Spec{Name: "y", Scope: "b"})
	trees = append(trees, r.spawn(engine.Spec{Name: "own"}, fixture.Deaf).Tree)
	trees = append(trees, newRig(t, engine.Options{Dir: r.dir, Recovery: engine.RecoverOnRequest}).spawn(engine.Spec{}, fixture.Deaf).Tree)
	reap := func(opts engine.ReapOptions, want int) []engine.Reaping {
		reapings, err := r.Reap(t.Context(), opts)
		require.NoError(t, err)
		require.Len(t, reapings, want)
		return reapings
	}

	preview := reap(engine.ReapOptions{DryRun: true, Active: true}, 5)
	require.Len(t, preview[0].Processes, 1)
	require.Equal(t, []int{1, 1, 1, 1, 1, 1}, living(trees...))
	require.Empty(t, r.events(events.RunCrashed))

	reap(engine.ReapOptions{Filter: engine.Filter{Scope: ptr.To("a"), Server: "x"}}, 1)
	require.Equal(t, []int{0, 1, 1, 1, 1, 1}, living(trees...))
	reap(engine.ReapOptions{Filter: engine.Filter{Scope: ptr.To("")}}, 1)
	require.Equal(t, []int{0, 1, 0, 1, 1, 1}, living(trees...))
	require.Equal(t, events.SIGTERM, reap(engine.ReapOptions{}, 2)[0].Signal)
	require.Equal(t, []int{0, 0, 0, 0, 1, 1}, living(trees...))
	require.Equal(t, "own", reap(engine.ReapOptions{Active: true}, 1)[0].Server)
	require.Equal(t, []int{0, 0, 0, 0, 0, 1}, living(trees...))
}

func TestShutdownScopeReapsItsOwnOrphans(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	trees := r.orphans(engine.Spec{Scope: "a"}, engine.Spec{Scope: "b"})
	require.NoError(t, r.ShutdownScope(t.Context(), "a"))
	require.Equal(t, []int{0, 1}, living(trees...))
}

func TestCloseWaitsForARecoveryInTheBackground(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	trees := r.orphans(engine.Spec{})
	require.NoError(t, newRig(t, engine.Options{Dir: r.dir, Recovery: engine.RecoverInBackground}).Close())
	require.Equal(t, []int{0}, living(trees...))
}

func TestAnotherHostsRunIsLeftAloneAndHoldsNoCap(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	local := r.spawn(engine.Spec{Name: "local"}, fixture.Stubborn)
	leader := r.events(events.Spawned)[0].Leader // the same numbers mean something else over there
	logtest.Write(t, r.dir,
		events.Event{Kind: events.RunStarted, Run: "far", Place: &events.Place{Host: "far", Machine: "far", Boot: "far"}},
		events.Event{Kind: events.SpawnRequested, Run: "far", Instance: "i", Server: "one"},
		events.Event{Kind: events.Spawned, Run: "far", Instance: "i", Server: "one", PID: leader.PID, Leader: leader},
	)
	r.spawn(engine.Spec{Name: "one", Max: 1}, fixture.Polite)
	reapings, err := r.Reap(t.Context(), engine.ReapOptions{})
	require.NoError(t, err)
	require.Empty(t, reapings)
	_, err = r.StopInstances(t.Context(), "i")
	require.ErrorContains(t, err, "host far")
	require.Empty(t, local.Find(fixture.Leader).Signals())

	status, err := engine.Inspect(t.Context(), r.dir)
	require.NoError(t, err)
	require.Equal(t, engine.Foreign, status.Active[1].Owner)
	require.True(t, status.Active[1].Unverified)
	require.Equal(t, 1, status.Active[0].Count)
}

func TestACopyOfTheStateDirectoryKillsNothingThatLives(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{NoKeeper: true})
	s := r.spawn(engine.Spec{}, fixture.Stubborn)
	require.True(t, fixture.Eventually(func() bool { // a copy made during a commit is torn
		copied := filepath.Join(t.TempDir(), "copy")
		require.NoError(t, os.Mkdir(copied, 0o700))
		require.NoError(t, os.CopyFS(copied, os.DirFS(r.dir)))
		eng, err := engine.Open(t.Context(), engine.Options{Dir: copied})
		require.NoError(t, err)
		defer eng.Close()
		ledgers, err := eng.Ledgers(t.Context())
		require.NoError(t, err)
		require.Len(t, s.Alive(), 1)
		return len(ledgers.Active) == 1
	}))
	require.Empty(t, s.Find(fixture.Leader).Signals())
}

func TestCloseLeavesABackgroundRecoveryToTheKeeper(t *testing.T) {
	t.Parallel()
	if !platform.HasSignals {
		t.Skip("there is no keeper")
	}
	r := newRig(t, engine.Options{})
	gateway := owner.Start(t, engine.Options{Dir: r.dir, Grace: forever})
	spec, tree := r.spec(engine.Spec{}, fixture.Deaf)
	gateway.MustSpawn(spec)
	tree.Await(1)
	gateway.Kill()

	require.NoError(t, newRig(t, engine.Options{Dir: r.dir, Recovery: engine.RecoverInBackground, ShutdownTimeout: forever}).Close())
	require.Len(t, tree.Alive(), 1, "its grace is not over")
	graceCtx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Reap(graceCtx, engine.ReapOptions{})
	require.NoError(t, err)
	require.Empty(t, tree.Alive())
}
