package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store"
)

func TestScopesWithNothingInThemAreForgotten(t *testing.T) {
	t.Parallel()
	eng, err := Open(t.Context(), Options{NoLog: true, Cooldown: CooldownPolicy{Base: 1e12}})
	require.NoError(t, err)
	defer eng.Close()
	cooling := Spec{Name: "missing", Scope: "cooling", Command: "no-such-command"}
	_, err = eng.Spawn(t.Context(), cooling)
	require.ErrorIs(t, err, ErrStart)
	for n := range 3 * minScopes {
		s, _, err := eng.register(Spec{Name: "brief", Scope: fmt.Sprint(n)}, nil, nil, nil)
		require.NoError(t, err)
		s.abandon()
	}
	require.LessOrEqual(t, len(eng.scopes), minScopes)

	require.NoError(t, eng.Shutdown(t.Context()))
	view, err := eng.Ledgers(t.Context())
	require.NoError(t, err)
	require.Empty(t, view.Cooldowns, "a scope with a cooldown was forgotten")
}

func TestARunningEngineForgetsOldFailuresOnceAnHour(t *testing.T) {
	t.Parallel()
	eng, err := Open(t.Context(), Options{NoLog: true})
	require.NoError(t, err)
	defer eng.Close()
	require.NoError(t, eng.log.Update(t.Context(), func(emit store.Emit) error {
		for name, age := range map[string]time.Duration{"old": forgetAfter + time.Hour, "recent": forgetAfter - time.Hour} {
			emit(events.Event{
				Kind: events.CooldownStarted, Run: eng.Run(), Server: name, Fingerprint: "f", Failures: 1,
				Duration: time.Second, Until: time.Now().Add(-age),
			})
		}
		return nil
	}))
	afterASpawn := func() (names []string) {
		s, _, err := eng.register(Spec{Name: "brief"}, nil, nil, nil)
		require.NoError(t, err)
		s.abandon()
		require.NoError(t, eng.flush(t.Context()))
		view, err := eng.Ledgers(t.Context())
		require.NoError(t, err)
		for _, c := range view.Cooldowns {
			names = append(names, c.Server)
		}
		return names
	}
	require.ElementsMatch(t, []string{"old", "recent"}, afterASpawn())
	eng.failuresPruned.Add(-1) // the last time was in the hour before
	require.Equal(t, []string{"recent"}, afterASpawn())
}
