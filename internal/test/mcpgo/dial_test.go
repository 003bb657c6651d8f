package mcpgo_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestADialledClientOutlivesACrashAndASleep(t *testing.T) {
	for version, opts := range map[string][]fixture.Option{"2025-11-25": nil, "2026-07-28": {fixture.Discover}} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			dir, tree := filepath.Join(t.TempDir(), "state"), fixture.NewTree(t)
			eng, err := engine.Open(t.Context(), engine.Options{Dir: dir, Grace: 200 * time.Millisecond, Cooldown: engine.CooldownPolicy{Base: time.Millisecond}})
			require.NoError(t, err)
			defer eng.Close()
			spec := engine.Spec{Name: "fixture", IdleTimeout: 200 * time.Millisecond}
			spec.Command, spec.Args = tree.Command(fixture.Setsid, opts...)
			c, err := dial(t.Context(), eng, spec)
			require.NoError(t, err)
			require.Equal(t, version, c.ProtocolVersion())
			pid := func() string {
				result, err := c.CallTool(t.Context(), call("pid"))
				require.NoError(t, err)
				return result.Content[0].(mcp.TextContent).Text
			}

			first := pid()
			_, err = c.CallTool(t.Context(), call("crash"))
			require.ErrorContains(t, err, "status 1")
			second := pid()
			require.NotEqual(t, first, second)
			tree.AwaitGone()
			require.NotEqual(t, second, pid())

			require.NoError(t, c.Close())
			require.Empty(t, tree.Alive())
			require.NoError(t, eng.Close())
			logtest.Verify(t, dir)
		})
	}
}
