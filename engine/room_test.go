package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// use makes a call, a moment later than any before even on a coarse clock.
func use(t *testing.T, srv server) {
	now := time.Now()
	require.True(t, fixture.Eventually(func() bool { return time.Now().After(now) }))
	_, err := srv.client.Call("echo", "")
	require.NoError(t, err)
}

func TestTheLeastRecentlyUsedIdleServerMakesRoom(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{MaxServers: 3})
	busy := r.spawn(engine.Spec{Name: "busy"}, fixture.Polite)
	require.NoError(t, busy.client.Begin("hang", ""))
	recent, old := r.spawn(engine.Spec{Name: "recent"}, fixture.Polite), r.spawn(engine.Spec{Name: "old"}, fixture.Polite)
	use(t, old)
	use(t, recent)

	_, err := r.Spawn(t.Context(), engine.Spec{Name: "missing", Command: "no-such-command"})
	require.ErrorIs(t, err, engine.ErrStart)
	require.Len(t, r.Servers(), 3, "nothing makes room for what cannot start")

	added := r.spawn(engine.Spec{Name: "added"}, fixture.Polite)
	require.Equal(t, []*engine.Server{added.Server, busy.Server, recent.Server}, r.Servers())
	exit, err := old.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, events.CauseEvicted, exit.Cause)
}

func TestASpawnWaitsForRoomOrIsRefused(t *testing.T) {
	t.Parallel()
	full := func(wait time.Duration) (*rig, server, engine.Spec) {
		r := newRig(t, engine.Options{MaxServers: 1, FullWait: wait})
		busy := r.spawn(engine.Spec{}, fixture.Polite)
		require.NoError(t, busy.client.Begin("hang", ""))
		spec, _ := r.spec(engine.Spec{Name: "next"}, fixture.Polite)
		return r, busy, spec
	}
	for _, wait := range []time.Duration{-1, 30 * time.Millisecond} {
		r, _, spec := full(wait)
		_, err := r.Spawn(t.Context(), spec)
		require.ErrorIs(t, err, engine.ErrFull)
	}

	r, busy, spec := full(forever)
	spawned := make(chan error)
	go func() {
		_, err := r.Spawn(t.Context(), spec)
		spawned <- err
	}()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := r.Spawn(ctx, spec)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Empty(t, r.events(events.StopRequested))

	_, err = busy.Stdin().Write([]byte(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}` + "\n"))
	require.NoError(t, err)
	require.NoError(t, <-spawned)
	require.Len(t, r.Servers(), 1)
}

func TestUsageCoversTheWholeTree(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	one, two := r.spawn(engine.Spec{}, fixture.Polite), r.spawn(engine.Spec{}, fixture.Grandchild)
	require.True(t, fixture.Eventually(func() bool {
		alone, _ := one.Usage()
		both, _ := two.Usage()
		return alone > 0 && both > alone*4/3
	}))
	require.NoError(t, two.Stop(t.Context()))
	memory, cpu := two.Usage()
	require.Zero(t, memory)
	require.Zero(t, cpu)
}
