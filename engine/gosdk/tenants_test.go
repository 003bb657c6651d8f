package gosdk_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/platform"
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
					result, err := g.callTool(t.Context(), fmt.Sprint(tenant), secret, &mcp.CallToolParams{Name: "secret"})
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

func TestTheExampleGatewayBearsANoisyTenantAndDrainsAtItsEnd(t *testing.T) {
	if os.Getenv("MCPLC_TEST_LONG") == "" {
		t.Skip("it starts some 400 servers; set MCPLC_TEST_LONG=1")
	}
	dir := filepath.Join(t.TempDir(), "state")
	g, err := openGateway(t.Context(), dir, fixture.Executable(), serverArg, string(legacy))
	require.NoError(t, err)
	defer g.eng.Close()

	// The noisy tenant asks for every place, and two callers keep each of its servers busy.
	var noise sync.WaitGroup
	noiseCtx, quiet := context.WithCancel(t.Context())
	defer quiet()
	for i := range 100 {
		noise.Go(func() {
			spec := g.spec("noisy", "noise")
			spec.Name = fmt.Sprint("notes", i/2)
			for noiseCtx.Err() == nil {
				result, err := g.pool.CallTool(noiseCtx, spec, &mcp.CallToolParams{Name: "slow", Arguments: toolInput{fmt.Sprint(500+i, "ms")}})
				if noiseCtx.Err() == nil && !errors.Is(err, engine.ErrFull) && assert.NoError(t, err) {
					assert.Equal(t, "noise", result.Content[0].(*mcp.TextContent).Text)
				}
			}
		})
	}
	require.True(t, fixture.Eventually(func() bool { return len(g.eng.Servers()) == 50 }))

	// Every fifth tenant gives up on its first call.
	var callers sync.WaitGroup
	for tenant := range 200 {
		callers.Go(func() {
			scope, secret := fmt.Sprint(tenant), fmt.Sprint("secret of ", tenant)
			patience := fixture.Patience
			if tenant%5 == 0 {
				patience = 50 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			result, err := g.callTool(ctx, scope, secret, &mcp.CallToolParams{Name: "secret"})
			if (tenant%5 != 0 || !errors.Is(err, context.DeadlineExceeded)) && assert.NoError(t, err, scope) {
				assert.Equal(t, secret, result.Content[0].(*mcp.TextContent).Text)
			}
		})
	}
	callers.Wait()
	quiet()
	noise.Wait()

	var finishers []func() (string, error)
	var last *engine.Server
	for tenant := range 10 {
		session := ask(t, g.pool, g.spec(fmt.Sprint(tenant), fmt.Sprint("secret of ", tenant)))
		finishers, last = append(finishers, longCall(t, g.pool, session)), g.pool.ServerOf(session)
	}
	closed := make(chan error, 1)
	go func() { closed <- g.eng.Close() }()
	<-last.Stopping()
	for tenant, finish := range finishers {
		answer, err := finish()
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint("secret of ", tenant, " <nil>"), answer)
	}
	require.NoError(t, <-closed)

	running, most, gaveUp := 0, 0, 0
	for _, e := range logtest.Events(t, dir) {
		switch e.Kind {
		case events.SpawnRequested:
			running++
		case events.Spawned:
			_, err := platform.Reread(platform.Local(), e.Leader.Identity)
			assert.ErrorIs(t, err, platform.ErrGone)
		case events.Reaped, events.SpawnFailed:
			running--
		case events.SpawnRefused:
			assert.Equal(t, "noisy", e.Scope)
		}
		most, gaveUp = max(most, running), gaveUp+e.GaveUp
	}
	assert.Equal(t, 50, most)
	assert.Zero(t, running)
	assert.Positive(t, gaveUp)
	logtest.Verify(t, dir)
}

func TestASecondListingOfEveryTenantsToolsStartsNothing(t *testing.T) {
	tenants := 4
	if os.Getenv("MCPLC_TEST_LONG") != "" {
		tenants = 200
	}
	h := newHost(t, engine.Options{MaxServers: 50})
	// Of each tenant's three servers, one has a tool that no other has.
	var specs []engine.Spec
	for tenant := range tenants {
		private, _ := withTools(t, legacy, fmt.Sprint("only-", tenant))
		for i, spec := range []engine.Spec{private, sdkSpec(legacy), sdkSpec(legacy)} {
			spec.Scope, spec.Name = fmt.Sprint(tenant), fmt.Sprint("server", i)
			specs = append(specs, spec)
		}
	}
	list := func(pool *gosdk.Pool) {
		var listers errgroup.Group
		listers.SetLimit(10)
		for _, spec := range specs {
			listers.Go(func() error {
				tools, err := pool.Tools(t.Context(), spec)
				var got, want []string
				for _, tool := range tools {
					if strings.HasPrefix(tool.Name, "only-") {
						got = append(got, tool.Name)
					}
				}
				if spec.Name == "server0" {
					want = []string{"only-" + spec.Scope}
				}
				assert.NotEmpty(t, tools)
				assert.Equal(t, want, got)
				return err
			})
		}
		require.NoError(t, listers.Wait())
		require.Equal(t, len(specs), h.starts())
	}
	pool := h.pool(gosdk.PoolOptions{})
	list(pool)
	list(pool)
	h.stopAll()
	list(pool)
	list(h.pool(gosdk.PoolOptions{}))

	answers, err := os.ReadDir(filepath.Join(h.dir, "catalogue", "answers"))
	require.NoError(t, err)
	assert.LessOrEqual(t, len(answers), tenants+3, "each tenant's own list, and what all have in common")
}
