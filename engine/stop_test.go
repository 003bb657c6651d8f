package engine_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestAPoliteServerNeedsNoSignal(t *testing.T) {
	t.Parallel()
	for _, opts := range []engine.Options{{}, {NoCgroup: true}, {NoKeeper: true}, {NoKeeper: true, NoCgroup: true}} {
		opts.Grace = forever
		r := newRig(t, opts)
		s := r.spawn(engine.Spec{}, fixture.Polite)
		require.NoError(t, s.client.Initialize())
		require.NoError(t, s.Stop(t.Context()))
		require.NoError(t, s.Stop(t.Context()))

		require.Empty(t, s.Alive())
		exit, err := s.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, ptr.To(0), exit.Code)
		require.Equal(t, events.CauseRequested, exit.Cause)
		require.ElementsMatch(t, []events.Kind{
			events.SpawnRequested, events.Spawned, events.Ready, events.StopRequested, events.Exited, events.Reaped,
		}, r.story(s.ID()))
		require.Empty(t, r.events(events.Spawned)[0].Reason, "it fell back to no keeper")
		_, err = s.Stdin().Write([]byte("late\n"))
		require.ErrorIs(t, err, engine.ErrStopped)
	}
}

func TestAnEndedContextHurriesAStop(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{Grace: forever})
	s := r.spawn(engine.Spec{}, fixture.Stubborn)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, s.Stop(ctx))
	require.Empty(t, s.Alive())
	kills := r.events(events.KillSent)
	require.Equal(t, events.SIGKILL, kills[len(kills)-1].Signal)
}

func TestAQuickClientDoesNotTurnACrashIntoAStop(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{Cooldown: engine.CooldownPolicy{Base: forever, Stable: forever}})
	s := r.spawn(engine.Spec{}, fixture.Polite, fixture.Stderr("out of cheese"))
	require.NoError(t, s.client.Begin("crash", ""))
	_, err := io.Copy(io.Discard, s.Stdout())
	require.NoError(t, err)
	require.NoError(t, s.Stdin().Close())
	require.NoError(t, s.Stop(t.Context()))

	exit, err := s.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, ptr.To(1), exit.Code)
	require.Contains(t, exit.Stderr, "out of cheese")
	require.Equal(t, "crash", exit.Unanswered[0].Tool)
	require.Len(t, r.events(events.CooldownStarted), 1)
}

func TestClosingStdinIsAskingForTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	s := r.spawn(engine.Spec{}, fixture.Polite)
	require.NoError(t, s.Stdin().Close())
	<-s.Done()
	exit, err := s.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, events.CauseClientClosed, exit.Cause)
	require.Empty(t, r.events(events.CooldownStarted))
}

func TestFailCountsOnceEvenAfterAStop(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	for _, name := range []string{"running", "stopped"} {
		s := r.spawn(engine.Spec{Name: name}, fixture.Polite)
		if name == "stopped" {
			require.NoError(t, s.Stop(t.Context()))
		}
		require.NoError(t, s.Fail(t.Context(), errors.New("bad handshake")))
		require.NoError(t, s.Fail(t.Context(), errors.New("bad handshake")))
	}
	cooldowns := r.events(events.CooldownStarted)
	require.Len(t, cooldowns, 2)
	for _, c := range cooldowns {
		require.Equal(t, 1, c.Failures)
		require.Equal(t, "bad handshake", c.Reason)
	}
}

func TestAnotherEngineStopsAnInstanceWithoutACooldown(t *testing.T) {
	t.Parallel()
	owner := newRig(t, engine.Options{})
	s := owner.spawn(engine.Spec{}, fixture.Grandchild)
	other := newRig(t, engine.Options{Dir: owner.dir})
	stopped, err := other.StopInstances(t.Context(), s.ID(), "no such instance")
	require.NoError(t, err)
	require.Len(t, stopped, 1)
	require.Empty(t, s.Alive())

	exit, err := s.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, events.CauseRequested, exit.Cause)
	<-s.Done()
	require.Equal(t, other.Run(), owner.events(events.StopRequested)[0].By)
	require.Empty(t, owner.events(events.CooldownStarted))
	require.Len(t, owner.events(events.Reaped), 1)
	var told []int
	for _, e := range owner.events(events.KillSent) {
		for _, p := range e.Processes {
			if e.Signal == events.SIGTERM {
				require.NotContains(t, told, p.PID, "it got a second SIGTERM")
				told = append(told, p.PID)
			}
		}
	}
	require.NotEmpty(t, stopped[0].Processes, "the caller learns what the owner did")
}
