package gosdk_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/internal/usage"
)

func TestAPoolsCallHasTheWaitForItsSession(t *testing.T) {
	h := newHost(t, longCooldown)
	pool := h.pool(gosdk.PoolOptions{})
	gate := filepath.Join(t.TempDir(), "gate")
	spec := sdkSpec(gated)
	spec.Env = append(os.Environ(), "GATE="+gate)
	held := make(chan time.Duration, 1)
	go func() {
		spawned := h.await(events.Spawned)
		held <- time.Since(spawned.Time)
		assert.NoError(t, os.WriteFile(gate, nil, 0o600))
	}()
	for range 2 {
		call(t, ask(t, pool, spec), "echo", "hello")
	}
	missing := engine.Spec{Name: "missing", Command: "no-such-server"}
	for range 3 {
		_, err := pool.Session(t.Context(), missing)
		require.Error(t, err)
	}
	require.NoError(t, h.Close())

	sums := map[string]*usage.Sum{spec.Name: {}, missing.Name: {}}
	for _, kind := range []events.Kind{events.UsageSeen, events.Exited} {
		for _, e := range h.logged(kind) {
			sums[e.Server].Add(e.Usage)
		}
	}
	served := sums[spec.Name]
	assert.EqualValues(t, 2, served.Tools.Together().OK)
	assert.Greater(t, served.FirstWake, <-held)
	assert.Greater(t, served.FirstCall, served.FirstWake)
	assert.EqualValues(t, 3, sums[missing.Name].Tools.Together().ProtocolErrors)
}

func TestACallThatIsGivenUpBehindAFullPipeIsOnRecord(t *testing.T) {
	h := newHost(t, longCooldown)
	session := ask(t, h.pool(gosdk.PoolOptions{}), sdkSpec(legacy))
	call(t, session, "freeze", "")
	const givenUp = 8
	for range givenUp {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err := try(ctx, session, "echo", strings.Repeat("x", 256<<10))
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	require.NoError(t, h.Close())

	var sum usage.Sum
	for _, e := range logtest.Events(t, h.dir) {
		sum.Add(e.Usage)
	}
	assert.EqualValues(t, givenUp, sum.Tools.Together().Failures(), "%+v", sum.Tools)
}

func TestACallHasALineWhileItsServerStarts(t *testing.T) {
	h := newHost(t, longCooldown)
	gate := filepath.Join(t.TempDir(), "gate")
	spec := sdkSpec(gated)
	spec.Env = append(os.Environ(), "GATE="+gate)
	outcomes := func() (all []string) {
		dir := stderrlog.CallsIn(h.dir)
		instances, _ := dir.Instances() // there is no folder before the first line
		for id, parts := range instances {
			lines, _ := dir.NewReader(id).Next(parts) // a file may go meanwhile
			for _, c := range stderrlog.Calls(lines) {
				all = append(all, c.Tool+" "+string(c.Outcome))
			}
		}
		return all
	}
	answered := make(chan error, 1)
	go func() {
		_, err := h.pool(gosdk.PoolOptions{}).CallTool(t.Context(), spec, &mcp.CallToolParams{Name: "echo", Arguments: map[string]string{"text": "hello"}})
		answered <- err
	}()
	require.True(t, fixture.Eventually(func() bool { return slices.Equal(outcomes(), []string{"echo waiting"}) }))
	require.NoError(t, os.WriteFile(gate, nil, 0o600))
	require.NoError(t, <-answered)
	assert.True(t, fixture.Eventually(func() bool {
		files, _ := stderrlog.CallsIn(h.dir).Instances()
		return len(files) == 1 && slices.Equal(outcomes(), []string{"echo ok"})
	}), "a wait that is over leaves no file")
	require.NoError(t, h.Close())
	assert.Equal(t, []string{"echo ok"}, outcomes())
	assert.Empty(t, slices.DeleteFunc(h.logged(events.UsageSeen), func(e events.Event) bool { return e.Instance != "" }), "a wait is in no total")
}
