//go:build unix

package scenarios

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestALeaderlessGroupIsReaped(t *testing.T) {
	t.Parallel()
	t.Run("live", func(t *testing.T) {
		t.Parallel()
		withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
			spec, tree := r.Spec(fixture.Grandchild, fixture.ExitAtOnce)
			srv := r.Spawn(r.Open(), spec)
			r.Await(srv.ID(), events.Reaped)
			assert.Empty(t, tree.Alive())
			orphans := r.Await(srv.ID(), events.OrphanDetected)
			assert.Equal(t, events.CauseLeaderExited, orphans.Cause)
			assert.Equal(t, []int{tree.Find(fixture.Child).PID}, rig.Log{orphans}.PIDs())
		})
	})
	t.Run("by replay, sampled", func(t *testing.T) {
		t.Parallel()
		r := direct(t)
		spec, tree := r.Spec(fixture.Grandchild)
		o := r.Owner()
		id := o.MustSpawn(inShell(`exec env -i "$@"`, spec)).ID
		tree.Await(2)
		r.AwaitSampled(id, tree)
		o.Kill()
		awaitLeaderGone(t, r, id)
		require.Len(t, tree.Alive(), 1)
		r.Recover()
		assert.Empty(t, tree.Alive())
	})
	t.Run("by replay, marked", func(t *testing.T) {
		t.Parallel()
		r := direct(t)
		spec, tree := r.Spec(fixture.Grandchild)
		awaitLeaderGone(t, r, crashBeforeSampling(r, afterTheOwner(`exec "$@"`, spec)).ID)
		require.Len(t, tree.Alive(), 1)
		r.Recover()
		assert.Empty(t, tree.Alive())
	})
}

func TestAnOwnerThatUpgradesItselfByExec(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		spec, tree := r.Spec(fixture.Stubborn)
		spec.Max = 1
		o := r.Owner()
		oldRun, old := o.Run, o.MustSpawn(spec)
		tree.Await(1)
		r.Await(old.ID, events.Spawned)

		o.Renew(r.Options)

		assert.Empty(t, tree.Alive())
		crashes := r.Log().Only(events.RunCrashed)
		require.Len(t, crashes, 1)
		assert.Equal(t, oldRun, crashes[0].Run)
		require.NoError(t, o.Greet(o.MustSpawn(spec).ID))
		require.NoError(t, o.Close())
		r.RequireSettled()
	})
}

// A gateway that is merely suspended has not crashed.
func TestAStoppedOwnerIsLive(t *testing.T) {
	t.Parallel()
	r := direct(t)
	spec, tree := r.Spec(fixture.Stubborn)
	o := r.Owner()
	id := o.MustSpawn(spec).ID
	require.NoError(t, o.Greet(id))
	// It must not be stopped with the log's lock in its hands.
	release := holdTheLock(t, r)
	require.NoError(t, o.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(o.Process.Pid, nil, syscall.WUNTRACED, nil)
	require.NoError(t, err)
	release()

	r.Recover()

	r.AssertUntouched(tree.All()...)
	assert.Empty(t, r.Log().Only(events.RunCrashed))
	require.NoError(t, o.Process.Signal(syscall.SIGCONT))
	require.NoError(t, o.Close())
}
