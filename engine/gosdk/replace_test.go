package gosdk_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/wait"
)

func withSecret(secret string, replace bool) engine.Spec {
	spec := sdkSpec(legacy)
	spec.Env, spec.Replace = append(os.Environ(), "SECRET="+secret), replace
	return spec
}

// longCall returns once a call is in flight. Finish lets it end, and returns its answer.
func longCall(t *testing.T, pool *gosdk.Pool, session *mcp.ClientSession) (finish func() (string, error)) {
	gate, server := filepath.Join(t.TempDir(), "gate"), pool.ServerOf(session)
	var answer string
	var err error
	var running sync.WaitGroup
	running.Go(func() { answer, err = try(t.Context(), session, "wait", gate) })
	require.True(t, fixture.Eventually(func() bool {
		return slices.ContainsFunc(server.InFlight(), func(r events.Request) bool { return r.Tool == "wait" })
	}))
	return func() (string, error) {
		require.NoError(t, os.WriteFile(gate, nil, 0o600))
		running.Wait()
		return answer, err
	}
}

func TestANewSecretGetsANewServerWhileCallsFinishOnTheOld(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(gosdk.PoolOptions{})
	old := ask(t, pool, withSecret("old", true))
	finish := longCall(t, pool, old)

	assert.Equal(t, "new", call(t, ask(t, pool, withSecret("new", true)), "secret", ""))
	for range 2 {
		_, err := try(t.Context(), old, "secret", "")
		require.ErrorIs(t, err, engine.ErrStopped)
	}
	assert.Equal(t, "newer", call(t, ask(t, pool, withSecret("newer", true)), "secret", ""))
	answer, err := finish()
	require.NoError(t, err)
	assert.Equal(t, "old <nil>", answer)
	assert.ErrorContains(t, old.Wait(), "stopped (replaced): its Env has changed")
}

func TestADrainIsBoundedAndMaxForbidsAnOverlap(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(gosdk.PoolOptions{Drain: 700 * time.Millisecond})
	old, next := withSecret("old", true), withSecret("new", true)
	old.Max, next.Max = 1, 1
	finish := longCall(t, pool, ask(t, pool, old))
	assert.Equal(t, "new", call(t, ask(t, pool, next), "secret", ""))
	_, err := finish()
	assert.ErrorContains(t, err, "stopped (replaced)")
}

func TestANewSecretCutsALongerDrainShort(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(gosdk.PoolOptions{Drain: 100 * time.Millisecond})
	old := ask(t, pool, withSecret("old", true))
	finish, server := longCall(t, pool, old), pool.ServerOf(old)
	stopped := make(chan error, 1)
	go func() { stopped <- server.StopWith(t.Context(), engine.StopRequest{Drain: time.Hour}) }()
	<-server.Stopping()

	assert.Equal(t, "new", call(t, ask(t, pool, withSecret("new", true)), "secret", ""))
	require.NoError(t, <-stopped)
	_, err := finish()
	assert.ErrorContains(t, err, "stopped (requested)")
}

func TestCallersWithTwoSpecsEachGetTheirOwn(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(gosdk.PoolOptions{})
	var callers sync.WaitGroup
	for i := range 6 {
		callers.Go(func() {
			secret := strconv.Itoa(i % 2)
			for range 4 {
				result, err := pool.CallTool(t.Context(), withSecret(secret, true), &mcp.CallToolParams{Name: "secret"})
				if assert.NoError(t, err) {
					assert.Equal(t, secret, result.Content[0].(*mcp.TextContent).Text)
				}
			}
		})
	}
	callers.Wait()
}

func TestAnUnchangedSpecRestartsNothing(t *testing.T) {
	pool := newHost(t, engine.Options{}).pool(gosdk.PoolOptions{})
	spec := sdkSpec(legacy)
	spec.AllowEnv, spec.Env, spec.Replace = []string{"*"}, []string{"A=1", "B=2"}, true
	session := ask(t, pool, spec)
	spec.Env, spec.Spare, spec.Stderr = []string{"B=2", "A=1"}, []string{}, &bytes.Buffer{}
	assert.Same(t, session, ask(t, pool, spec))
	spec.IdleTimeout = time.Hour
	assert.NotSame(t, session, ask(t, pool, spec))
}

func TestASpecThatIsChangedInPlaceIsAnotherSpec(t *testing.T) {
	t.Parallel()
	for field, change := range map[string]func(engine.Spec){
		"Args":     func(spec engine.Spec) { spec.Args[1] = string(modern) },
		"Env":      func(spec engine.Spec) { spec.Env[0] = "SECRET=new" },
		"Spare":    func(spec engine.Spec) { spec.Spare[0] = "new" },
		"AllowEnv": func(spec engine.Spec) { spec.AllowEnv[0] = "NEW" },
	} {
		t.Run(field, func(t *testing.T) {
			pool, spec := newHost(t, engine.Options{}).pool(gosdk.PoolOptions{}), sdkSpec(legacy)
			spec.Env, spec.Spare, spec.AllowEnv = []string{"SECRET=old"}, []string{"old"}, []string{"OLD", "*"}
			spec.Replace = true
			old := ask(t, pool, spec)
			change(spec)
			require.NotSame(t, old, ask(t, pool, spec))
			assert.ErrorContains(t, old.Wait(), "its "+field+" has changed")
		})
	}
}

func TestWithoutReplaceAnotherSpecIsWarnedOfOnce(t *testing.T) {
	var warnings bytes.Buffer
	h := newHost(t, engine.Options{Logger: slog.New(slog.NewTextHandler(&warnings, nil))})
	pool := h.pool(gosdk.PoolOptions{})
	for _, secret := range []string{"hunter1", "hunter1", "hunter2", "hunter3"} {
		assert.Equal(t, "hunter1", call(t, ask(t, pool, withSecret(secret, false)), "secret", ""))
	}
	require.NoError(t, h.Close())
	assert.Equal(t, 1, strings.Count(warnings.String(), "another Env"))
	assert.NotContains(t, warnings.String(), "hunter")
}

func TestASessionClosedDuringACallGivesWayToANewServer(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool, spec := h.pool(gosdk.PoolOptions{}), sdkSpec(legacy)
	old := ask(t, pool, spec)
	finish := longCall(t, pool, old)
	assert.Same(t, old, ask(t, pool, spec))
	closed := make(chan error)
	go func() { closed <- old.Close() }()
	require.True(t, fixture.Eventually(func() bool { return errors.Is(old.Ping(t.Context(), nil), mcp.ErrConnectionClosed) }))

	assert.Equal(t, "hello", call(t, ask(t, pool, spec), "echo", "hello"))
	assert.Equal(t, "its session was closed", h.await(events.StopRequested).Reason)
	h.stopAll()
	_, err := finish()
	require.ErrorIs(t, err, mcp.ErrConnectionClosed)
	assert.NoError(t, <-closed)
}

func TestOverlappingCallsDoNotHideAHang(t *testing.T) {
	h := newHost(t, engine.Options{})
	session := ask(t, h.pool(probing), sdkSpec(modern))
	call(t, session, "freeze", "")
	var calls sync.WaitGroup
	defer calls.Wait()
	require.True(t, fixture.Eventually(func() bool {
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 3*probing.ProbeInterval/2)
			defer cancel()
			_, _ = try(ctx, session, "echo", "")
		})
		return len(h.logged(events.StopRequested)) > 0
	}))
	assert.Equal(t, events.CauseHung, h.await(events.StopRequested).Cause)
}

func TestAShutdownEndsTheWaitForACooldown(t *testing.T) {
	h := newHost(t, longCooldown)
	attempts := make(chan struct{}, 8)
	pool := gosdk.NewPoolFunc(h.Engine, func(engine.Spec) *mcp.Client {
		attempts <- struct{}{}
		return newClient()
	}, &gosdk.PoolOptions{CooldownWait: time.Hour})
	spec := sdkSpec(refuses)
	spec.Scope = "tenant"
	_, err := pool.Session(t.Context(), spec)
	require.Error(t, err)
	<-attempts

	waited := make(chan error)
	go func() {
		_, err := pool.Session(t.Context(), spec)
		waited <- err
	}()
	<-attempts
	require.True(t, fixture.Eventually(func() bool { return pool.Cooling(spec) }))
	require.NoError(t, h.ShutdownScope(t.Context(), "tenant"))
	require.ErrorIs(t, <-waited, engine.ErrStopped)
	assert.Equal(t, 1, h.starts())
}

func TestALifetimeDrainsUnderOverlappingCalls(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool, spec := h.pool(gosdk.PoolOptions{}), withSecret("s", false)
	spec.MaxLifetime = 1500 * time.Millisecond
	old := ask(t, pool, spec)
	finish := longCall(t, pool, old)
	require.True(t, fixture.Eventually(func() bool {
		_, err := pool.CallTool(t.Context(), spec, &mcp.CallToolParams{Name: "echo"})
		require.NoError(t, err)
		return h.starts() > 1
	}))
	answer, err := finish()
	require.NoError(t, err)
	assert.Equal(t, "s <nil>", answer)
	assert.ErrorContains(t, old.Wait(), "stopped (lifetime)")
}

func TestARestartBringsANewProcessAndNewTools(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(gosdk.PoolOptions{})
	spec, setTools := withTools(t, legacy, "before")
	old := ask(t, pool, spec)
	finish := longCall(t, pool, old)
	setTools("after")

	other, err := engine.Open(t.Context(), engine.Options{Dir: h.dir})
	require.NoError(t, err)
	defer other.Close()
	stopped, id := make(chan error, 1), pool.ServerOf(old).ID()
	go func() {
		_, err := other.RestartInstances(t.Context(), engine.StopRequest{Drain: time.Hour}, id)
		stopped <- err
	}()
	h.awaitEntry(lists("after")) // though nobody has asked
	assert.Equal(t, "ran", call(t, ask(t, pool, spec), "after", ""))
	_, err = finish()
	require.NoError(t, err)
	require.NoError(t, <-stopped)
	assert.Equal(t, 2, h.starts())
}

func TestACallInFlightAtALimitIsToldWhich(t *testing.T) {
	pool, spec := newHost(t, engine.Options{}).pool(gosdk.PoolOptions{ProbeInterval: -1}), sdkSpec(legacy)
	spec.HangTimeout = 2 * time.Second
	session := ask(t, pool, spec)
	call(t, session, "freeze", "")
	_, err := try(t.Context(), session, "echo", "")
	assert.ErrorContains(t, err, "stopped (hung): it hung: silent for 2s")
}

func TestEachStartHasItsOwnCallersReplace(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool, spec := h.pool(gosdk.PoolOptions{}), sdkSpec(legacy)
	spec.Replace = true
	first := pool.ServerOf(ask(t, pool, spec))
	first.SetIdleTimeout(time.Millisecond)
	<-first.Done()

	spec.Replace = false
	other := h.spawn(spec)
	ask(t, pool, spec)
	assert.False(t, wait.Closed(other.Stopping()))
}

func TestAMendedSpecDoesNotWaitForTheBrokenOnesCooldown(t *testing.T) {
	h := newHost(t, longCooldown)
	pool, broken, mended := h.pool(gosdk.PoolOptions{CooldownWait: time.Hour}), sdkSpec(refuses), sdkSpec(legacy)
	mended.Name, mended.Replace = broken.Name, true
	_, err := pool.Session(t.Context(), broken)
	require.Error(t, err)
	ctx, giveUp := context.WithCancel(t.Context())
	go func() {
		fixture.Eventually(func() bool { return pool.Cooling(broken) })
		giveUp()
	}()
	_, err = pool.Session(ctx, broken)
	require.ErrorIs(t, err, engine.ErrCooldown)

	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	_, err = pool.Session(ctx, mended)
	require.NoError(t, err)
}
