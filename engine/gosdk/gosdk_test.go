package gosdk_test

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestMain(m *testing.M) {
	fixture.Main()
	if len(os.Args) == 3 && os.Args[1] == serverArg {
		serve(trait(os.Args[2]))
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // for keepers
	_ = flag.Set("test.parallel", "6")           // the tests mostly wait
	goleak.VerifyTestMain(m)
}

// host is an engine whose log is verified when the test ends.
type host struct {
	*engine.Engine
	t   *testing.T
	dir string
}

func newHost(t *testing.T, options engine.Options) *host {
	t.Parallel()
	options.Dir = filepath.Join(t.TempDir(), "state")
	if options.Grace == 0 {
		options.Grace = 200 * time.Millisecond
	}
	eng, err := engine.Open(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, eng.Close())
		logtest.Verify(t, options.Dir)
	})
	return &host{eng, t, options.Dir}
}

// newClient has handlers, so that the SDK declares a capability and subscribes.
func newClient() *mcp.Client {
	return mcp.NewClient(&mcp.Implementation{Name: "gateway", Version: "1"}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {},
		ElicitationHandler:     func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) { return nil, os.ErrInvalid },
	})
}

// pool does not fall back to the old era however slow the machine, unless told to.
func (h *host) pool(options gosdk.PoolOptions) *gosdk.Pool {
	if options.DiscoverTimeout == 0 {
		options.DiscoverTimeout = fixture.Patience
	}
	return gosdk.NewPool(h.Engine, newClient(), &options)
}

func (h *host) spawn(spec engine.Spec) *engine.Server {
	server, err := h.Spawn(h.t.Context(), spec)
	require.NoError(h.t, err)
	return server
}

func (h *host) logged(kind events.Kind) []events.Event {
	return slices.DeleteFunc(logtest.Events(h.t, h.dir), func(e events.Event) bool { return e.Kind != kind })
}

func (h *host) await(kind events.Kind) events.Event {
	h.t.Helper()
	return logtest.Await(h.t, h.dir, func(e events.Event) bool { return e.Kind == kind })
}

func try(ctx context.Context, session *mcp.ClientSession, tool, text string) (string, error) {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: toolInput{text}})
	if err != nil {
		return "", err
	}
	return result.Content[0].(*mcp.TextContent).Text, nil
}

func call(t *testing.T, session *mcp.ClientSession, tool, text string) string {
	t.Helper()
	answer, err := try(t.Context(), session, tool, text)
	require.NoError(t, err)
	return answer
}

func ask(t *testing.T, pool *gosdk.Pool, spec engine.Spec) *mcp.ClientSession {
	t.Helper()
	session, err := pool.Session(t.Context(), spec)
	require.NoError(t, err)
	return session
}

func fixtureSpec(t *testing.T, shape fixture.Shape, opts ...fixture.Option) (engine.Spec, *fixture.Tree) {
	tree := fixture.NewTree(t)
	command, args := tree.Command(shape, opts...)
	return engine.Spec{Name: string(shape), Command: command, Args: args}, tree
}
