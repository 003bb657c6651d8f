package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

var longCooldowns = engine.CooldownPolicy{Base: forever, Max: forever, Stable: forever}

func TestShutdownScopeLiftsOnlyItsOwnCooldowns(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{Cooldown: longCooldowns})
	missing := func(scope string) error {
		_, err := r.Spawn(t.Context(), engine.Spec{Name: "same", Scope: scope, Command: "no-such-mcp-server"})
		return err
	}
	for _, scope := range []string{"a", "b"} {
		require.NotErrorIs(t, missing(scope), engine.ErrCooldown)
		require.ErrorIs(t, missing(scope), engine.ErrCooldown)
	}
	require.NoError(t, r.ShutdownScope(t.Context(), "a"))
	require.ErrorIs(t, missing("b"), engine.ErrCooldown)
	require.NotErrorIs(t, missing("a"), engine.ErrCooldown)

	require.NoError(t, r.Shutdown(t.Context()))
	ledgers, err := r.Ledgers(t.Context())
	require.NoError(t, err)
	require.Empty(t, ledgers.Cooldowns)
}

func TestShutdownTurnsToSIGKILLInTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{Grace: forever, ShutdownTimeout: 300 * time.Millisecond, Cooldown: longCooldowns})
	_, err := r.Spawn(t.Context(), engine.Spec{Name: "broken", Command: "no-such-mcp-server"})
	require.ErrorIs(t, err, engine.ErrStart)
	s := r.spawn(engine.Spec{}, fixture.Stubborn)
	if err := r.Shutdown(t.Context()); err != nil { // on a busy machine
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	s.AwaitGone()
	logtest.Await(t, r.dir, func(e events.Event) bool { return e.Kind == events.CooldownCleared })
}

func TestAShutdownThatTimesOutNamesItsServersAndStillLifts(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{ShutdownTimeout: time.Nanosecond, Cooldown: longCooldowns})
	_, err := r.Spawn(t.Context(), engine.Spec{Name: "broken", Command: "no-such-mcp-server"})
	require.ErrorIs(t, err, engine.ErrStart)
	s := r.spawn(engine.Spec{Name: "slow"}, fixture.Stubborn)
	if err := r.Shutdown(t.Context()); err != nil { // unless this goroutine was the slower one
		require.ErrorContains(t, err, `server "slow" was still being stopped`)
	}
	<-s.Done()
	require.Empty(t, s.Alive())
	logtest.Await(t, r.dir, func(e events.Event) bool { return e.Kind == events.CooldownCleared })
}

func TestShutdownTakesServersThatAreStillStarting(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{Grace: forever})
	old := r.spawn(engine.Spec{Name: "one"}, fixture.Stubborn)
	spec, successor := r.spec(engine.Spec{Name: "one", Replace: true}, fixture.Polite)
	spawned := make(chan error)
	go func() {
		_, err := r.Spawn(t.Context(), spec)
		spawned <- err
	}()
	<-old.Stopping() // the successor now waits for a grace that never ends

	graceCtx, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, r.Shutdown(graceCtx))
	require.ErrorIs(t, <-spawned, engine.ErrStopped)
	require.Empty(t, old.Alive())
	require.Empty(t, successor.All())
	r.spawn(engine.Spec{Grace: time.Second}, fixture.Polite) // the engine stays usable
}

func TestShutdownWithNothingToStopRecordsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{Grace: forever})
	require.NoError(t, r.Shutdown(t.Context()))
	require.NoError(t, r.ShutdownScope(t.Context(), "unused"))
	require.Len(t, logtest.Events(t, r.dir), 1)
}

func TestCloseIfIdleNeverTakesTheEngineFromUnderASpawn(t *testing.T) {
	t.Parallel()
	for range 10 {
		r := newRig(t, engine.Options{})
		spec, tree := r.spec(engine.Spec{}, fixture.Polite)
		var closed bool
		var probe sync.WaitGroup
		probe.Go(func() {
			var err error
			closed, err = r.CloseIfIdle()
			assert.NoError(t, err)
		})
		srv, err := r.Spawn(t.Context(), spec)
		probe.Wait()
		if closed {
			require.ErrorIs(t, err, engine.ErrClosed)
			require.Empty(t, tree.All())
			continue
		}
		require.NoError(t, err)
		require.NoError(t, fixture.NewClient(srv.Stdin(), srv.Stdout()).Initialize())
		require.NoError(t, srv.Stop(t.Context()))
		closed, err = r.CloseIfIdle()
		require.NoError(t, err)
		require.True(t, closed)
	}
}

func TestCloseDrainsTasksAndNamesTheDeaf(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	release := make(chan struct{})
	defer close(release)
	for name, run := range map[string]func(context.Context) error{
		"tidy":   func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"late":   func(ctx context.Context) error { <-ctx.Done(); return errors.New("could not flush") },
		"panics": func(context.Context) error { panic("oh no") },
		"deaf":   func(context.Context) error { <-release; return nil },
	} {
		require.NoError(t, r.Go(name, run))
	}
	require.NoError(t, r.spawn(engine.Spec{}, fixture.Polite).client.Initialize())

	err := r.Close()
	require.ErrorContains(t, err, `tasks ["deaf"] ignored Close`)
	require.Equal(t, err, r.Close())
	var told []string
	for _, e := range r.events(events.TaskFailed) {
		told = append(told, fmt.Sprint(e.Task, " ", e.Reason))
	}
	require.ElementsMatch(t, []string{"late failed: could not flush", "panics panicked: oh no", "deaf ignored Close for 3s"}, told)
	all := logtest.Events(t, r.dir)
	require.Equal(t, events.RunEnded, all[len(all)-1].Kind)
}
