package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/fixture"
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
