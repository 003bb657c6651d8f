package gosdk

import (
	"slices"
	"strconv"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestAPoolKeepsOnlyItsLatestDormantServers(t *testing.T) {
	t.Parallel()
	eng, err := engine.Open(t.Context(), engine.Options{NoLog: true})
	require.NoError(t, err)
	defer eng.Close()
	pool := NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "gateway"}, nil), nil)
	pool.maxDormant = 2
	command, args := fixture.NewTree(t).Command(fixture.Polite)
	sleep := func(n int) {
		session, err := pool.Session(t.Context(), engine.Spec{Name: strconv.Itoa(n), Command: command, Args: args})
		require.NoError(t, err)
		require.NoError(t, pool.ServerOf(session).StopWith(t.Context(), engine.StopRequest{Cause: events.CauseIdle}))
	}
	awaitDormant := func(want ...string) {
		require.True(t, fixture.Eventually(func() bool {
			view, err := eng.Ledgers(t.Context())
			require.NoError(t, err)
			var names []string
			for _, in := range view.Dormant {
				names = append(names, in.Server)
			}
			slices.Sort(names)
			return slices.Equal(names, want) && pool.Size() == 2*len(want) // each has a slot and a place in the list
		}), "waiting for %v", want)
	}
	sleep(0)
	awaitDormant("0")
	sleep(1)
	awaitDormant("0", "1")
	sleep(2)
	awaitDormant("1", "2")
	sleep(0) // one that was let go starts like a new one
	awaitDormant("0", "2")
}
