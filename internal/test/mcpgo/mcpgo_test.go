package mcpgo_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestMain(m *testing.M) {
	fixture.Main()
	goleak.VerifyTestMain(m)
}

func spawn(t *testing.T, shape fixture.Shape, opts ...fixture.Option) (*engine.Engine, engine.Spec, *engine.Server, *fixture.Tree) {
	dir, tree := filepath.Join(t.TempDir(), "state"), fixture.NewTree(t)
	eng, err := engine.Open(t.Context(), engine.Options{Dir: dir, Grace: 200 * time.Millisecond, Cooldown: engine.CooldownPolicy{Base: 5 * time.Minute}})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, eng.Close())
		logtest.Verify(t, dir)
	})
	spec := engine.Spec{Name: string(shape)}
	spec.Command, spec.Args = tree.Command(shape, opts...)
	server, err := eng.Spawn(t.Context(), spec)
	require.NoError(t, err)
	return eng, spec, server, tree
}

func call(tool string) mcp.CallToolRequest {
	return mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: map[string]string{"text": "hello"}}}
}

func TestCallAndStopInBothEras(t *testing.T) {
	for version, opts := range map[string][]fixture.Option{"2025-11-25": nil, "2026-07-28": {fixture.Discover}} {
		t.Run(version, func(t *testing.T) {
			_, _, server, tree := spawn(t, fixture.Setsid, opts...)
			c, err := connect(t.Context(), server)
			require.NoError(t, err)
			assert.Equal(t, version, c.ProtocolVersion())
			result, err := c.CallTool(t.Context(), call("echo"))
			require.NoError(t, err)
			assert.Equal(t, "hello", result.Content[0].(mcp.TextContent).Text)
			require.Len(t, tree.Alive(), 2)

			require.NoError(t, c.Close())
			require.NoError(t, server.Stop(t.Context()))
			assert.Empty(t, tree.Alive())
		})
	}
}

func TestCrashFailsTheCall(t *testing.T) {
	_, _, server, _ := spawn(t, fixture.Grandchild)
	c, err := connect(t.Context(), server)
	require.NoError(t, err)
	defer c.Close()
	_, err = c.CallTool(t.Context(), call("crash"))
	require.Error(t, err)
	exit, err := server.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, ptr.To(1), exit.Code)
	assert.Contains(t, exit.Stderr, "crashing as asked")
}

func TestBadHandshakeStartsACooldown(t *testing.T) {
	eng, spec, server, _ := spawn(t, fixture.Polite, fixture.Cat)
	_, err := connect(t.Context(), server)
	require.Error(t, err)
	_, err = eng.Spawn(t.Context(), spec)
	assert.ErrorIs(t, err, engine.ErrCooldown)
}
