package scenarios

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// holdTheLock is a writer that hangs in the middle of a transaction until it is released.
func holdTheLock(t *testing.T, r *rig.Rig) (release func()) {
	t.Helper()
	log, err := store.Open(r.Options.Dir, new(projector.Ledgers), store.Options{})
	require.NoError(t, err)
	held, released := make(chan struct{}), make(chan struct{})
	done := log.Post(func(store.Emit) {
		close(held)
		<-released
	})
	<-held
	release = sync.OnceFunc(func() {
		close(released)
		assert.NoError(t, <-done)
		assert.NoError(t, log.Close())
	})
	t.Cleanup(release)
	return release
}

// requireCaughtUp waits for the whole story of a stubborn server's stop, told once.
func requireCaughtUp(t *testing.T, r *rig.Rig, id events.InstanceID) {
	t.Helper()
	r.Await(id, events.Reaped)
	log := r.Log().Of(id)
	require.Equal(t, []events.Kind{events.StopRequested, events.Exited, events.Reaped},
		log.Only(events.StopRequested, events.Exited, events.Reaped).Kinds())
	require.NotEmpty(t, log.Only(events.KillSent))
}

func TestAStuckLockRefusesSpawnsButNotStops(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		r.Options.LockTimeout = 300 * time.Millisecond
		eng := r.Open()
		spec, tree := r.Spec(fixture.Stubborn)
		srv := r.Spawn(eng, spec)
		r.Greet(srv)
		release := holdTheLock(t, r)

		next, nextTree := r.Spec(fixture.Polite)
		_, err := eng.Spawn(r.Context(), next)
		require.ErrorIs(t, err, engine.ErrLog)
		assert.ErrorContains(t, err, "lock")
		_ = srv.Stop(r.Context())
		assert.Empty(t, tree.Alive())

		release()
		requireCaughtUp(t, r, srv.ID())
		r.Greet(r.Spawn(eng, next))
		assert.Len(t, nextTree.All(), 1, "the refused spawn started all the same")
		assert.Len(t, r.Log().Only(events.SpawnRequested), 2)
	})
}

func TestAStuckLockDoesNotHoldUpTheCleanUpAfterACrash(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		spec, tree := r.Spec(fixture.Stubborn)
		o := r.Owner()
		r.Await(o.MustSpawn(spec).ID, events.Spawned)
		tree.Await(1)
		r.Options.LockTimeout = time.Second
		eng := r.Open()
		release := holdTheLock(t, r)
		o.Kill()

		reaped := make(chan struct{})
		go func() {
			defer close(reaped)
			if r.Options.NoKeeper {
				_, _ = eng.Reap(t.Context(), engine.ReapOptions{})
			}
		}()
		tree.AwaitGone()

		release()
		<-reaped
		require.NoError(t, eng.Close())
		r.Recover()
		r.RequireSettled()
	})
}

func TestACooldownHoldsWhileServiceGoesOnUnrecorded(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.ServeUnrecorded, r.Options.LockTimeout, r.Options.Cooldown.Base = true, 300*time.Millisecond, time.Hour
	eng := r.Open()
	release := holdTheLock(t, r)
	spec, _ := r.Spec(fixture.Polite, fixture.ExitAtOnce, fixture.Status(3))
	crashed := r.Spawn(eng, spec)
	r.Wait(crashed)
	_, err := eng.Spawn(r.Context(), spec)
	require.ErrorIs(t, err, engine.ErrCooldown)

	release()
	r.Await(crashed.ID(), events.CooldownStarted)
	_, err = eng.ClearCooldowns(r.Context(), engine.Filter{})
	require.NoError(t, err)
	r.Wait(r.Spawn(eng, spec))
}
