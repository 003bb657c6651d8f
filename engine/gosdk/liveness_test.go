package gosdk_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// Three of these intervals must be longer than a healthy server stalls on a busy machine.
var probing = gosdk.PoolOptions{ProbeInterval: 400 * time.Millisecond}

// awaitProbes waits until the server has read n probes, and returns how many of each kind.
func awaitProbes(t *testing.T, session *mcp.ClientSession, n int) (pings, discovers int) {
	t.Helper()
	require.True(t, fixture.Eventually(func() bool {
		_, err := fmt.Sscan(call(t, session, "probes", ""), &pings, &discovers)
		require.NoError(t, err)
		return pings+discovers > n // the handshake began with one server/discover
	}))
	return pings, discovers
}

// outlastProbes returns after more probes than a hung server is allowed to miss,
// as counted by another server of the pool.
func outlastProbes(t *testing.T, pool *gosdk.Pool) {
	t.Helper()
	awaitProbes(t, ask(t, pool, sdkSpec(modern)), 6)
}

func TestAServerOverItsMemoryLimitFailsItsCallAndComesBack(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool, spec := h.pool(gosdk.PoolOptions{}), sdkSpec(legacy)
	spec.MaxMemory = 150 << 20
	_, err := try(t.Context(), ask(t, pool, spec), "grow", "")
	var ended *gosdk.ExitError
	require.ErrorAs(t, err, &ended)
	assert.Equal(t, events.CauseMemory, ended.Exit.Cause)
	assert.ErrorContains(t, err, "over its memory limit of 150 MiB")
	assert.Equal(t, "hello", call(t, ask(t, pool, spec), "echo", "hello"))
	assert.Len(t, h.logged(events.CooldownStarted), 1)
}

func TestHungServerIsFoundWithItsErasProbe(t *testing.T) {
	t.Parallel()
	for tr, method := range map[trait]string{modern: "server/discover", legacy: "ping"} {
		t.Run(string(tr), func(t *testing.T) {
			h := newHost(t, shortCooldown)
			pool := h.pool(probing)
			session := ask(t, pool, sdkSpec(tr))
			pings, discovers := awaitProbes(t, session, 2)
			assert.Equal(t, tr == legacy, pings > 0)
			assert.Equal(t, tr == modern, discovers > 1)

			call(t, session, "freeze", "")
			assert.ErrorContains(t, session.Wait(), "no answer to "+method)
			assert.Equal(t, events.CauseHung, h.await(events.StopRequested).Cause)
			assert.Equal(t, "hello", call(t, ask(t, pool, sdkSpec(tr)), "echo", "hello"))
		})
	}
}

func TestCallsThatTimeOutDoNotHideAHang(t *testing.T) {
	h := newHost(t, engine.Options{})
	session := ask(t, h.pool(probing), sdkSpec(modern))
	call(t, session, "freeze", "")
	pipeful := strings.Repeat("x", 1<<17)
	require.True(t, fixture.Eventually(func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), probing.ProbeInterval/4)
		defer cancel()
		_, err := try(ctx, session, "echo", pipeful)
		return errors.Is(err, mcp.ErrConnectionClosed)
	}))
	assert.ErrorContains(t, session.Wait(), "it hung")
}

func TestBusyServerIsLeftAlone(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(probing)
	session := ask(t, pool, sdkSpec(legacy))
	awaitProbes(t, session, 2)
	gate := filepath.Join(t.TempDir(), "gate")
	result := make(chan error, 1)
	go func() {
		_, err := try(t.Context(), session, "block", gate)
		result <- err
	}()

	outlastProbes(t, pool)
	require.NoError(t, os.WriteFile(gate, nil, 0o600))
	require.NoError(t, <-result)
	assert.Empty(t, h.logged(events.StopRequested))
}

func TestServerThatNeverAnswersPingsIsLeftAlone(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(probing)
	session := ask(t, pool, sdkSpec(ignoresPing))

	outlastProbes(t, pool)
	awaitProbes(t, session, 1)
	assert.Empty(t, h.logged(events.StopRequested))
}

func TestProbesDoNotPreventAnIdleStopAndTheNextAskWakes(t *testing.T) {
	t.Parallel()
	for _, tr := range []trait{modern, legacy, ignoresPing} {
		t.Run(string(tr), func(t *testing.T) {
			h := newHost(t, longCooldown)
			pool := h.pool(probing)
			spec := sdkSpec(tr)
			spec.IdleTimeout = 3 * probing.ProbeInterval
			session := ask(t, pool, spec)

			assert.Equal(t, events.CauseIdle, h.await(events.StopRequested).Cause)
			spec.IdleTimeout = 0
			woken := ask(t, pool, spec)
			assert.NotSame(t, session, woken)
			assert.Equal(t, "hello", call(t, woken, "echo", "hello"))
		})
	}
}
