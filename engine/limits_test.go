package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/wait"
)

func TestAMissedReadyTimeoutIsAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	spec, _ := r.spec(engine.Spec{ReadyTimeout: time.Millisecond}, fixture.Polite, fixture.Mute)
	srv, err := r.Spawn(t.Context(), spec)
	require.NoError(t, err)
	exit, err := srv.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, events.CauseNotReady, exit.Cause)
	require.Equal(t, "no reply within 1ms", r.events(events.CooldownStarted)[0].Reason)
}

func TestIdleAndLifetimeWaitForARequest(t *testing.T) {
	t.Parallel()
	for cause, limited := range map[events.Cause]func(time.Duration) engine.Spec{
		events.CauseIdle:     func(d time.Duration) engine.Spec { return engine.Spec{IdleTimeout: d} },
		events.CauseLifetime: func(d time.Duration) engine.Spec { return engine.Spec{MaxLifetime: d} },
	} {
		r := newRig(t, engine.Options{})
		var busy *engine.Server
		limit := 25 * time.Millisecond
		for sent := false; !sent; { // on a busy machine the limit may beat the request
			limit *= 2
			spec, _ := r.spec(limited(limit), fixture.Polite)
			var err error
			busy, err = r.Spawn(t.Context(), spec)
			require.NoError(t, err)
			_, err = busy.Stdin().Write([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"hang"}}` + "\n"))
			sent = err == nil
		}

		// An unused server with a longer limit, started later, shows that the time is up.
		spec, _ := r.spec(limited(2*limit), fixture.Polite)
		unused, err := r.Spawn(t.Context(), spec)
		require.NoError(t, err)
		<-unused.Done()
		require.NotContains(t, r.story(busy.ID()), events.StopRequested)

		_, _ = busy.Stdin().Write([]byte(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}` + "\n"))
		exit, err := busy.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, cause, exit.Cause)
		require.Empty(t, r.events(events.CooldownStarted))
	}
}

func TestATouchLeavesAWholeIdleTimeoutAhead(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	for limit := 200 * time.Millisecond; ; limit *= 2 {
		spec, _ := r.spec(engine.Spec{IdleTimeout: limit}, fixture.Polite)
		srv, err := r.Spawn(t.Context(), spec)
		require.NoError(t, err)
		time.Sleep(limit / 2)
		touched := time.Now()
		srv.Touch()
		if wait.Closed(srv.Stopping()) {
			continue // on a busy machine the limit may beat the touch
		}

		<-srv.Stopping()
		require.GreaterOrEqual(t, time.Since(touched), limit)
		exit, err := srv.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, events.CauseIdle, exit.Cause)
		return
	}
}

func TestADrainTakesNoNewRequestButLetsTheOthersFinish(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	srv := r.spawn(engine.Spec{}, fixture.Polite)
	require.NoError(t, srv.client.Begin("hang", ""))
	stopped := make(chan error)
	go func() { stopped <- srv.StopWith(t.Context(), engine.StopRequest{Drain: forever, Reason: "rotated"}) }()
	<-srv.Stopping()

	write := func(line string) error { _, err := srv.Stdin().Write([]byte(line)); return err }
	require.ErrorIs(t, srv.client.Begin("echo", ""), engine.ErrStopped)
	require.ErrorIs(t, write(`{"jsonrpc":"2.0","id":9,"meth`), engine.ErrStopped)
	require.ErrorIs(t, write(`od":"ping"}`+"\n"), engine.ErrStopped, "the rest of a line that was refused")
	require.NoError(t, write(`{"jsonrpc":"2.0","id":7,"result":{"roots":`))
	require.NoError(t, write("[]}}\n"))
	// This ends the drain, and is more than a pipe holds.
	require.NoError(t, write(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1,"reason":"`+strings.Repeat("x", 1<<19)+`"}}`+"\n"))
	require.NoError(t, <-stopped)
	exit, err := srv.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, "rotated", exit.Reason)
	require.Empty(t, exit.Unanswered)
	require.Equal(t, forever, r.events(events.StopRequested)[0].Drain)
}

func TestALifetimeEndsUnderOverlappingCalls(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	var srv server
	for limit, busy := 50*time.Millisecond, false; !busy; limit *= 2 { // on a busy machine the limit may beat the request
		spec, _ := r.spec(engine.Spec{MaxLifetime: limit}, fixture.Polite)
		var err error
		srv.Server, err = r.Spawn(t.Context(), spec)
		require.NoError(t, err)
		srv.client = fixture.NewClient(srv.Stdin(), srv.Stdout())
		busy = srv.client.Begin("hang", "") == nil && srv.client.Initialize() == nil
	}
	<-srv.Stopping()
	require.ErrorIs(t, srv.client.Begin("echo", ""), engine.ErrStopped)
	_, err := srv.Stdin().Write([]byte(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}` + "\n"))
	require.NoError(t, err)
	exit, err := srv.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, events.CauseLifetime, exit.Cause)
}

func TestAServerWhoseOutputNobodyReadsIsNotHung(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	srv := r.spawn(engine.Spec{HangTimeout: 100 * time.Millisecond}, fixture.Polite)
	require.NoError(t, srv.client.Initialize())
	require.NoError(t, srv.client.Begin("echo", ""))

	// A server with a longer limit, started later, shows that the time is up.
	spec, _ := r.spec(engine.Spec{Name: "clock", IdleTimeout: 300 * time.Millisecond}, fixture.Polite)
	clock, err := r.Spawn(t.Context(), spec)
	require.NoError(t, err)
	<-clock.Done()
	require.NotContains(t, r.story(srv.ID()), events.StopRequested)
}

func TestALimitWithoutItsUnitIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	for _, limits := range []engine.Spec{{MaxMemory: 512}, {MaxMemory: -1}, {MaxMemory: 1 << 60}, {HangTimeout: 30}, {HangTimeout: -time.Second}} {
		spec, _ := r.spec(limits, fixture.Polite)
		_, err := r.Spawn(t.Context(), spec)
		require.ErrorIs(t, err, engine.ErrInvalid)
		require.ErrorContains(t, err, "such as")
	}
}
