package engine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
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
