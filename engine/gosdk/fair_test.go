package gosdk_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/engine/metrics"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/replay"
)

// tenantSpec is a server whose secret is its scope.
func tenantSpec(scope, name string) engine.Spec {
	spec := withSecret(scope, true)
	spec.Scope, spec.Name = scope, name
	return spec
}

func secretOf(ctx context.Context, pool *gosdk.Pool, spec engine.Spec) (string, error) {
	result, err := pool.CallTool(ctx, spec, &mcp.CallToolParams{Name: "secret"})
	if err != nil {
		return "", err
	}
	return result.Content[0].(*mcp.TextContent).Text, nil
}

// served asks for a tenant's secret in the background. The function waits for the right answer.
func served(t *testing.T, pool *gosdk.Pool, spec engine.Spec) (await func()) {
	var caller sync.WaitGroup
	caller.Go(func() {
		secret, err := secretOf(t.Context(), pool, spec)
		assert.NoError(t, err)
		assert.Equal(t, spec.Scope, secret)
	})
	return caller.Wait
}

func requireAnswered(t *testing.T, finish func() (string, error)) {
	t.Helper()
	_, err := finish()
	require.NoError(t, err)
}

func (h *host) metrics() string {
	var text bytes.Buffer
	require.NoError(h.t, (&metrics.Handler{Dir: h.dir}).WriteText(h.t.Context(), &text))
	return text.String()
}

func (h *host) explained() string {
	explanation, err := replay.Explain(h.t.Context(), h.dir, replay.Query{})
	require.NoError(h.t, err)
	var text bytes.Buffer
	require.NoError(h.t, explanation.WriteText(&text))
	return text.String()
}

func TestNothingStartsForCallersWhoHaveLeft(t *testing.T) {
	h := newHost(t, engine.Options{MaxServers: 1})
	pool := h.pool(gosdk.PoolOptions{})
	finish := longCall(t, pool, ask(t, pool, tenantSpec("ann", "busy")))
	for i := range 8 {
		// One that gives up before its start has joined the line leaves no trace, and asks again.
		spec := tenantSpec("ann", fmt.Sprint("left", i))
		require.True(t, fixture.Eventually(func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
			defer cancel()
			_, err := secretOf(ctx, pool, spec)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			return slices.ContainsFunc(h.logged(events.SpawnWaited), func(e events.Event) bool { return e.Server == spec.Name && e.GaveUp > 0 })
		}))
	}
	await := served(t, pool, tenantSpec("ann", "last"))
	requireAnswered(t, finish)
	await()
	assert.Len(t, h.logged(events.SpawnRequested), 2)
	assert.Empty(t, h.logged(events.SpawnFailed))
	served(t, pool, tenantSpec("ann", "left0"))()
	assert.Regexp(t, `waits_given_up_total\{scope="ann",server="left7"\} [1-9]`, h.metrics())
}

func TestTheScopeWithMostServersDrainsOneForAScopeWithNone(t *testing.T) {
	h := newHost(t, engine.Options{MaxServers: 3})
	pool := h.pool(gosdk.PoolOptions{})
	finish := map[string]func() (string, error){}
	for _, spec := range []engine.Spec{tenantSpec("noisy", "a"), tenantSpec("noisy", "b"), tenantSpec("modest", "c")} {
		finish[spec.Name] = longCall(t, pool, ask(t, pool, spec))
	}
	await := served(t, pool, tenantSpec("quiet", "d"))
	drained := h.await(events.StopRequested)
	require.Equal(t, "noisy", drained.Scope)
	require.Equal(t, events.CauseEvicted, drained.Cause)
	requireAnswered(t, finish[drained.Server])
	await()
	for _, finish := range finish {
		requireAnswered(t, finish)
	}
	assert.Len(t, h.logged(events.StopRequested), 1)
	assert.Contains(t, h.metrics(), `mcplc_waits_total{scope="quiet",server="d"} 1`+"\n")
	assert.NotContains(t, h.metrics(), `mcplc_wait_seconds_total{scope="quiet",server="d"} 0`+"\n")
	assert.Regexp(t, `d.* waited in line for a place: 1 wait of up to .*, 0 given up, .*MaxServers`, h.explained())
}

func TestACallThatNeverEndsKeepsAPlaceOnlyForADrain(t *testing.T) {
	h := newHost(t, engine.Options{MaxServers: 1, Drain: 100 * time.Millisecond})
	pool := h.pool(gosdk.PoolOptions{})
	finish := longCall(t, pool, ask(t, pool, tenantSpec("noisy", "a")))
	served(t, pool, tenantSpec("quiet", "a"))()
	_, err := finish()
	assert.ErrorContains(t, err, "stopped (evicted): its scope had the most servers")
}

func TestMaxPerScopeCapsOneScopeAndEveryRefusalIsCounted(t *testing.T) {
	h := newHost(t, engine.Options{MaxPerScope: 1, FullWait: -1})
	pool := h.pool(gosdk.PoolOptions{})
	finish := longCall(t, pool, ask(t, pool, tenantSpec("ann", "a")))
	began := time.Now()
	for range 50 {
		_, err := secretOf(t.Context(), pool, tenantSpec("ann", "b"))
		require.ErrorIs(t, err, engine.ErrFull)
		require.ErrorContains(t, err, "raise MaxPerScope")
	}
	took := time.Since(began)
	served(t, pool, tenantSpec("bob", "b"))()
	requireAnswered(t, finish)
	served(t, pool, tenantSpec("ann", "b"))()
	assert.Equal(t, "ann", h.await(events.StopRequested).Scope)

	require.NoError(t, h.Close())
	assert.LessOrEqual(t, len(h.logged(events.SpawnRefused)), 3+int(took.Seconds()))
	assert.Contains(t, h.metrics(), `mcplc_refusals_total{scope="ann",server="b"} 50`+"\n")
	assert.Regexp(t, `all places were in use: 50 refusals on record.*MaxPerScope`, h.explained())
}

func TestADrainedShutdownAnswersCallsInFlightAndTakesNoOther(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*host) error{
		"Close":         func(h *host) error { return h.Close() },
		"Shutdown":      func(h *host) error { return h.Shutdown(context.Background()) },
		"ShutdownScope": func(h *host) error { return h.ShutdownScope(context.Background(), "ann") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, engine.Options{Drain: time.Hour})
			pool, spec := h.pool(gosdk.PoolOptions{}), tenantSpec("ann", "a")
			session := ask(t, pool, spec)
			finish, server := longCall(t, pool, session), pool.ServerOf(session)
			task := make(chan context.Context, 1)
			require.NoError(t, h.Go("reader", func(ctx context.Context) error { task <- ctx; return nil }))
			ended := make(chan error, 1)
			go func() { ended <- end(h) }()
			<-server.Stopping()

			refusal := engine.ErrStopped
			if name == "Close" {
				refusal = engine.ErrClosed
			}
			_, err := secretOf(t.Context(), pool, spec)
			require.ErrorIs(t, err, refusal)
			_, err = h.Spawn(t.Context(), tenantSpec("ann", "b"))
			require.ErrorIs(t, err, refusal)
			require.NoError(t, (<-task).Err())
			answer, err := finish()
			require.NoError(t, err)
			assert.Equal(t, "ann <nil>", answer)
			require.NoError(t, <-ended)
			assert.Empty(t, h.Servers())
			if name != "Close" {
				served(t, pool, spec)()
			}
		})
	}
}

func TestADrainEndsWithItsLimitOrTheCallersDeadline(t *testing.T) {
	t.Parallel()
	for _, limits := range [][2]time.Duration{{100 * time.Millisecond, time.Hour}, {time.Hour, 300 * time.Millisecond}} {
		t.Run(fmt.Sprint(limits), func(t *testing.T) {
			h := newHost(t, engine.Options{Drain: limits[0]})
			pool := h.pool(gosdk.PoolOptions{})
			finish := longCall(t, pool, ask(t, pool, tenantSpec("ann", "a")))
			ctx, cancel := context.WithTimeout(t.Context(), limits[1])
			defer cancel()
			require.NoError(t, h.Shutdown(ctx))
			assert.Empty(t, h.Servers())
			assert.Less(t, h.await(events.StopRequested).Drain, 300*time.Millisecond)
			_, err := finish()
			assert.ErrorContains(t, err, "stopped (shutdown)")
		})
	}
}

// interfering returns a pool whose client has each tools/call sent by a function.
func (h *host) interfering(send func(server *engine.Server, next func() (mcp.Result, error)) (mcp.Result, error)) (pool *gosdk.Pool) {
	client := newClient()
	client.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method != "tools/call" {
				return next(ctx, method, req)
			}
			return send(pool.ServerOf(req.GetSession().(*mcp.ClientSession)), func() (mcp.Result, error) { return next(ctx, method, req) })
		}
	})
	pool = gosdk.NewPool(h.Engine, client, &gosdk.PoolOptions{DiscoverTimeout: fixture.Patience})
	return pool
}

// whileStopping sends a call to a server that takes no more, and is still there.
func whileStopping(server *engine.Server, stop func(), next func() (mcp.Result, error)) (mcp.Result, error) {
	_, _ = server.Stdin().Write([]byte(`{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"block","arguments":{"text":"never"}}}` + "\n"))
	go stop()
	<-server.Stopping()
	return next()
}

func TestCallToolRepeatsOnlyWhatWasNotSent(t *testing.T) {
	t.Parallel()
	evict := func(server *engine.Server) func() {
		return func() {
			_ = server.StopWith(context.Background(), engine.StopRequest{Cause: events.CauseEvicted, Drain: time.Minute})
		}
	}
	options := engine.Options{Drain: 500 * time.Millisecond}
	t.Run("unsent", func(t *testing.T) {
		h, tries := newHost(t, options), 0
		pool := h.interfering(func(server *engine.Server, next func() (mcp.Result, error)) (mcp.Result, error) {
			tries++
			if tries == 1 {
				return whileStopping(server, evict(server), next)
			}
			return next()
		})
		params := &mcp.CallToolParams{Name: "secret"}
		_, err := pool.CallTool(t.Context(), sdkSpec(modern), params)
		require.NoError(t, err)
		assert.Equal(t, 2, tries)
		assert.Equal(t, &mcp.CallToolParams{Name: "secret"}, params)
		_, err = pool.CallTool(t.Context(), sdkSpec(modern), nil)
		assert.ErrorIs(t, err, engine.ErrInvalid)
	})
	t.Run("a second round", func(t *testing.T) {
		h := newHost(t, options)
		pool := h.interfering(func(server *engine.Server, next func() (mcp.Result, error)) (mcp.Result, error) {
			_, err := next()
			require.NoError(t, err)
			return whileStopping(server, evict(server), next)
		})
		_, err := secretOf(t.Context(), pool, tenantSpec("ann", "a"))
		require.ErrorIs(t, err, mcp.ErrConnectionClosed)
		assert.NotErrorIs(t, err, engine.ErrStopped)
		assert.Len(t, h.logged(events.SpawnRequested), 1)
	})
	t.Run("a shutdown", func(t *testing.T) {
		h := newHost(t, options)
		over := make(chan error, 1)
		pool := h.interfering(func(server *engine.Server, next func() (mcp.Result, error)) (mcp.Result, error) {
			defer func() { assert.NoError(t, <-over) }()
			return whileStopping(server, func() { over <- h.Shutdown(context.Background()) }, next)
		})
		_, err := secretOf(t.Context(), pool, tenantSpec("ann", "a"))
		require.ErrorIs(t, err, engine.ErrStopped)
		assert.Len(t, h.logged(events.SpawnRequested), 1)
	})
	t.Run("a crash", func(t *testing.T) {
		h := newHost(t, options)
		pool := h.pool(gosdk.PoolOptions{})
		server := pool.ServerOf(ask(t, pool, tenantSpec("ann", "a")))
		go func() {
			fixture.Eventually(func() bool {
				return slices.ContainsFunc(server.InFlight(), func(r events.Request) bool { return r.Tool == "wait" })
			})
			if p, err := os.FindProcess(server.PID()); assert.NoError(t, err) {
				assert.NoError(t, p.Kill())
			}
		}()
		_, err := pool.CallTool(t.Context(), tenantSpec("ann", "a"), &mcp.CallToolParams{Name: "wait", Arguments: toolInput{filepath.Join(t.TempDir(), "never")}})
		require.ErrorAs(t, err, new(*gosdk.ExitError))
		assert.Len(t, h.logged(events.SpawnRequested), 1)
	})
}

func TestSecretsUsedByTurnsAreWarnedOfOnce(t *testing.T) {
	t.Parallel()
	for secrets, want := range map[string]int{"1 2 1 2 1 2": 1, "1 2 3 1 2": 1, "1 2 1 3 4": 0} {
		t.Run(secrets, func(t *testing.T) {
			var warnings bytes.Buffer
			h := newHost(t, engine.Options{Logger: slog.New(slog.NewTextHandler(&warnings, nil))})
			pool := h.pool(gosdk.PoolOptions{})
			for _, secret := range strings.Fields(secrets) {
				got, err := secretOf(t.Context(), pool, withSecret("hunter"+secret, true))
				require.NoError(t, err)
				require.Equal(t, "hunter"+secret, got)
			}
			require.NoError(t, h.Close())
			assert.Equal(t, want, strings.Count(warnings.String(), "an old and a new Env by turns; give"))
			assert.NotContains(t, warnings.String(), "hunter")
		})
	}
}
