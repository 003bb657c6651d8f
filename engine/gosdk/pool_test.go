package gosdk_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

var (
	shortCooldown = engine.Options{Cooldown: engine.CooldownPolicy{Base: 300 * time.Millisecond}}
	longCooldown  = engine.Options{Cooldown: engine.CooldownPolicy{Base: 5 * time.Minute}}
)

func TestPoolConnectsToEveryKindOfServer(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		trait           trait
		discoverTimeout time.Duration
		version         string
	}{
		{modern, 0, "2026-07-28"},
		{legacy, 0, "2025-06-18"},
		{noisy, 0, "2026-07-28"},
		{ignoresDiscover, time.Millisecond, "2025-06-18"},
		{slowLegacy, time.Millisecond, "2025-06-18"},
		{slowModern, time.Millisecond, "2026-07-28"},
	} {
		t.Run(string(test.trait), func(t *testing.T) {
			h := newHost(t, engine.Options{})
			session := ask(t, h.pool(gosdk.PoolOptions{DiscoverTimeout: test.discoverTimeout}), sdkSpec(test.trait))
			assert.Equal(t, test.version, session.InitializeResult().ProtocolVersion)
			assert.Equal(t, "gateway elicits: true", call(t, session, "client", ""))
			assert.Len(t, h.logged(events.SpawnRequested), 1)
		})
	}
}

func TestServerThatDiesOnDiscoverConnectsTheSecondTime(t *testing.T) {
	pool := newHost(t, shortCooldown).pool(gosdk.PoolOptions{})
	_, err := pool.Session(t.Context(), sdkSpec(diesOnDiscover))
	require.ErrorContains(t, err, "exited with status 1")
	for range 2 {
		session := ask(t, pool, sdkSpec(diesOnDiscover))
		assert.Equal(t, "hello", call(t, session, "echo", "hello"))
		require.NoError(t, session.Close())
	}
}

func TestAskersShareOneStartThatOutlivesTheFirst(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(gosdk.PoolOptions{})
	gate := filepath.Join(t.TempDir(), "gate")
	spec := sdkSpec(gated)
	spec.Env = append(os.Environ(), "GATE="+gate)

	ctx, cancel := context.WithCancel(t.Context())
	first := make(chan error)
	go func() {
		_, err := pool.Session(ctx, spec)
		first <- err
	}()
	h.await(events.Spawned)
	var others sync.WaitGroup
	sessions := make([]*mcp.ClientSession, 20)
	for i := range sessions {
		others.Go(func() {
			var err error
			sessions[i], err = pool.Session(t.Context(), spec)
			assert.NoError(t, err)
		})
	}
	cancel()
	require.ErrorIs(t, <-first, context.Canceled)
	require.NoError(t, os.WriteFile(gate, nil, 0o600))
	others.Wait()

	for _, session := range sessions {
		assert.Same(t, sessions[0], session)
	}
	assert.Equal(t, "hello", call(t, sessions[0], "echo", "hello"))
	assert.Len(t, h.logged(events.SpawnRequested), 1)
}

func TestAskingForASessionCountsAsUse(t *testing.T) {
	pool, spec := newHost(t, engine.Options{}).pool(gosdk.PoolOptions{}), sdkSpec(legacy)
	ask(t, pool, spec)
	used := pool.Server(spec).LastActivity()
	require.True(t, fixture.Eventually(func() bool { return time.Now().After(used) })) // some clocks are coarse
	ask(t, pool, spec)
	assert.True(t, pool.Server(spec).LastActivity().After(used))
}

func TestCrashFailsCallsInFlightAndTheNextAskRestarts(t *testing.T) {
	h := newHost(t, shortCooldown)
	pool := h.pool(gosdk.PoolOptions{})
	spec, _ := fixtureSpec(t, fixture.Grandchild)
	spec.Max = 1
	session := ask(t, pool, spec)
	pid := call(t, session, "pid", "")

	_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "crash", Arguments: map[string]int{"status": 7}})
	require.EqualError(t, err, `calling "tools/call": the server exited with status 7; stderr: crashing as asked`)
	require.ErrorIs(t, err, mcp.ErrConnectionClosed)
	var ended *gosdk.ExitError
	require.ErrorAs(t, err, &ended)
	assert.Equal(t, ptr.To(7), ended.Exit.Code)

	assert.NotEqual(t, pid, call(t, ask(t, pool, spec), "pid", ""))
	intents := h.logged(events.SpawnRequested)
	require.Len(t, intents, 2, "a repeated call would have crashed the second server too")
	cooldown := h.await(events.CooldownStarted)
	assert.GreaterOrEqual(t, intents[1].Time.Sub(cooldown.Time), cooldown.Duration/2)
}

func TestBadHandshakeStartsACooldown(t *testing.T) {
	t.Parallel()
	for tr, want := range map[trait]string{refuses: "refused initialize: not today", alien: `protocol version "1999-01-01"`} {
		t.Run(string(tr), func(t *testing.T) {
			h := newHost(t, longCooldown)
			pool := h.pool(gosdk.PoolOptions{})
			_, err := pool.Session(t.Context(), sdkSpec(tr))
			require.ErrorContains(t, err, want)
			_, err = pool.Session(t.Context(), sdkSpec(tr))
			require.ErrorIs(t, err, engine.ErrCooldown)
			assert.ErrorContains(t, err, want)
			assert.Len(t, h.logged(events.Spawned), 1)
		})
	}
}

func TestSilentServerMissesItsHandshake(t *testing.T) {
	h := newHost(t, longCooldown)
	spec, tree := fixtureSpec(t, fixture.Deaf, fixture.Mute)
	spec.ReadyTimeout = 100 * time.Millisecond
	_, err := h.pool(gosdk.PoolOptions{}).Session(t.Context(), spec)
	var ended *gosdk.ExitError
	require.ErrorAs(t, err, &ended)
	assert.True(t, ended.Exit.Cause.Failure())
	assert.Empty(t, tree.Alive())
}

func TestShutdownEndsOnlyThatScopesSession(t *testing.T) {
	h := newHost(t, longCooldown)
	pool := h.pool(gosdk.PoolOptions{})
	work, home := sdkSpec(modern), sdkSpec(modern)
	work.Scope, home.Scope = "work", "home"
	atWork, atHome := ask(t, pool, work), ask(t, pool, home)

	require.NoError(t, h.ShutdownScope(t.Context(), "work"))
	assert.NotSame(t, atWork, ask(t, pool, work))
	assert.Same(t, atHome, ask(t, pool, home))
	assert.ErrorContains(t, atWork.Wait(), "stopped (shutdown)")

	require.NoError(t, h.Close())
	_, err := pool.Session(t.Context(), home)
	assert.ErrorIs(t, err, engine.ErrClosed)
}
