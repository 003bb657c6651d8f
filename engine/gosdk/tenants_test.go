package gosdk_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

type footprint struct{ heap, descriptors, goroutines int }

func measure() footprint {
	runtime.GC()
	runtime.GC() // empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	open, _ := os.ReadDir("/proc/self/fd")
	return footprint{int(m.HeapAlloc), len(open), runtime.NumGoroutine()}
}

// It is not parallel, since it measures the whole process.
func TestTheExampleGatewayServes200TenantsWith50Servers(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it counts descriptors in /proc")
	}
	dir := filepath.Join(t.TempDir(), "state")
	g, err := openGateway(t.Context(), dir, fixture.Executable(), serverArg, string(legacy))
	require.NoError(t, err)
	defer g.eng.Close()

	// Each wave has more callers than there are places. Every fourth tenant's secret
	// rotates between its two calls.
	wave := func(first, last int) footprint {
		var callers sync.WaitGroup
		for tenant := first; tenant < last; tenant++ {
			callers.Go(func() {
				for _, rotated := range []bool{false, tenant%4 == 0} {
					secret := fmt.Sprint("secret of ", tenant, rotated)
					result, err := callTool(t.Context(), g.pool, g.spec(fmt.Sprint(tenant), secret), &mcp.CallToolParams{Name: "secret"})
					if assert.NoError(t, err) {
						assert.Equal(t, secret, result.Content[0].(*mcp.TextContent).Text)
					}
				}
			})
		}
		callers.Wait()
		require.NoError(t, g.eng.Shutdown(t.Context()))
		require.True(t, fixture.Eventually(func() bool { return g.pool.Size() == 0 }))
		return measure()
	}
	idle := measure()
	early := wave(0, 70)
	late := wave(70, 200)
	fixture.Eventually(func() bool { late = measure(); return late.goroutines <= idle.goroutines })
	t.Logf("before %+v, after 70 tenants %+v, after 200 %+v", idle, early, late)
	assert.LessOrEqual(t, late.goroutines, idle.goroutines)
	assert.LessOrEqual(t, late.descriptors, early.descriptors)
	assert.Less(t, late.heap, early.heap+130*4<<10, "a server that is kept takes over 32 KiB")

	require.NoError(t, g.eng.Close())
	running, most, causes := 0, 0, map[events.Cause]int{}
	for _, e := range logtest.Events(t, dir) {
		switch e.Kind {
		case events.SpawnRequested:
			running++
		case events.Reaped:
			running--
		case events.StopRequested:
			causes[e.Cause]++
		}
		most = max(most, running)
	}
	t.Log(causes)
	assert.Equal(t, 50, most)
	assert.Positive(t, causes[events.CauseEvicted])
	assert.Positive(t, causes[events.CauseReplaced])
}
