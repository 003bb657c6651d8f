package conn_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/conn"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

const rootsArg = "roots-server"

func TestMain(m *testing.M) {
	fixture.Main()
	if len(os.Args) == 2 && os.Args[1] == rootsArg {
		serveRoots()
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // for keepers
	goleak.VerifyTestMain(m)
}

// serveRoots asks for roots after its handshake, and tells each call whether it has them. If a
// call is waiting behind the handshake, it reads that first.
func serveRoots() {
	fixture.SelfDestruct()
	state := "without roots"
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		line := lines.Text()
		_, id, _ := strings.Cut(line, `"id":`)
		id, _, _ = strings.Cut(id, ",")
		result := `{}`
		switch {
		case strings.Contains(line, "notifications/initialized"):
			fmt.Println(`{"jsonrpc":"2.0","id":"roots","method":"roots/list"}`)
			continue
		case id == `"roots"`:
			state = "with roots"
			continue
		case id == "":
			continue
		case strings.Contains(line, `"initialize"`):
			result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"roots","version":"1"}}`
		case strings.Contains(line, "tools/list"):
			result = `{"tools":[{"name":"state","inputSchema":{"type":"object"}}]}`
		case strings.Contains(line, "tools/call"):
			result = `{"content":[{"type":"text","text":"` + state + `"}]}`
		}
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", id, result)
	}
	fixture.Exit(0)
}

// gateway is an engine with a real log, and the processes of its servers.
type gateway struct {
	*engine.Engine
	t    *testing.T
	dir  string
	tree *fixture.Tree
}

func newGateway(t *testing.T) *gateway {
	t.Parallel()
	g := &gateway{t: t, dir: filepath.Join(t.TempDir(), "state"), tree: fixture.NewTree(t)}
	var err error
	g.Engine, err = engine.Open(t.Context(), engine.Options{Dir: g.dir, Grace: 200 * time.Millisecond, Cooldown: engine.CooldownPolicy{Base: time.Millisecond}})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, g.Close())
		logtest.Verify(t, g.dir)
	})
	return g
}

func (g *gateway) spec(shape fixture.Shape) engine.Spec {
	command, args := g.tree.Command(shape)
	return engine.Spec{Name: "fixture", Command: command, Args: args}
}

func (g *gateway) dial(spec engine.Spec, opts conn.Options) io.ReadWriteCloser {
	stream, err := conn.Dial(g.t.Context(), g.Engine, spec, opts)
	require.NoError(g.t, err)
	g.t.Cleanup(func() { _ = stream.Close() })
	return stream
}

func (g *gateway) greet(spec engine.Spec, opts conn.Options) (*fixture.Client, io.ReadWriteCloser) {
	stream := g.dial(spec, opts)
	client := fixture.NewClient(stream, stream)
	require.NoError(g.t, client.Initialize())
	_, err := fmt.Fprintln(stream, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	require.NoError(g.t, err)
	return client, stream
}

func (g *gateway) pid(client *fixture.Client) string {
	pid, err := client.Call("pid", "")
	require.NoError(g.t, err)
	return pid
}

func (g *gateway) count(kind events.Kind) int {
	return len(slices.DeleteFunc(logtest.Events(g.t, g.dir), func(e events.Event) bool { return e.Kind != kind }))
}

func (g *gateway) await(n int, kind events.Kind) {
	require.True(g.t, fixture.Eventually(func() bool { return g.count(kind) >= n }), "waiting for %d of %s", n, kind)
}

func (g *gateway) requireNothingLeft() {
	require.Empty(g.t, g.tree.Alive())
	require.True(g.t, fixture.Eventually(func() bool {
		view, err := g.Ledgers(g.t.Context())
		return err == nil && len(view.Active)+len(view.Orphans)+len(view.Dormant) == 0
	}))
}

func TestDialStartsAKnownServerAtItsFirstCall(t *testing.T) {
	g := newGateway(t)
	spec := g.spec(fixture.Polite)
	client, stream := g.greet(spec, conn.Options{Lazy: true})
	g.pid(client)
	require.NoError(t, stream.Close())

	_, unused := g.greet(spec, conn.Options{Lazy: true})
	g.await(1, events.Dormant)
	require.NoError(t, unused.Close())
	g.requireNothingLeft()

	client, _ = g.greet(spec, conn.Options{Lazy: true})
	require.Len(t, g.tree.All(), 1)
	g.pid(client)
	require.Len(t, g.tree.All(), 2)
}

func TestDialWakesAnIdleServer(t *testing.T) {
	g := newGateway(t)
	spec := g.spec(fixture.Polite)
	spec.IdleTimeout = time.Millisecond
	client, _ := g.greet(spec, conn.Options{})
	first := g.pid(client)
	g.tree.AwaitGone()
	require.NotEqual(t, first, g.pid(client))
	require.Zero(t, g.count(events.CooldownStarted))
}

func TestAnIdleStopDuringTheHandshakeCostsNoCall(t *testing.T) {
	g := newGateway(t)
	spec := g.spec(fixture.Polite)
	spec.IdleTimeout = time.Millisecond
	for pause := range 10 {
		stream := g.dial(spec, conn.Options{})
		client := fixture.NewClient(stream, stream)
		require.NoError(t, client.Initialize())
		time.Sleep(time.Duration(pause) * spec.IdleTimeout / 5) // so that some meet the stop
		_, err := fmt.Fprintln(stream, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		require.NoError(t, err)
		g.pid(client)
		require.NoError(t, stream.Close())
	}
}

func TestDialOutlivesACrashOnlyIfAskedTo(t *testing.T) {
	g := newGateway(t)
	client, _ := g.greet(g.spec(fixture.Polite), conn.Options{Restart: true})
	first := g.pid(client)
	_, err := client.Call("crash", "")
	require.ErrorContains(t, err, "-32603")
	require.NotEqual(t, first, g.pid(client))

	client, stream := g.greet(g.spec(fixture.Polite), conn.Options{})
	require.NoError(t, client.Begin("crash", ""))
	_, err = io.ReadAll(stream)
	require.NoError(t, err, "the stream ends")
	require.Len(t, g.tree.All(), 3)
}

func TestDialIsRestartedOnRequest(t *testing.T) {
	g := newGateway(t)
	client, stream := g.greet(g.spec(fixture.Polite), conn.Options{Restart: true})
	first := g.pid(client)
	go func() { _, _ = io.Copy(io.Discard, stream) }()
	restarts, err := g.RestartInstances(t.Context(), engine.StopRequest{}, g.Servers()[0].ID())
	require.NoError(t, err)
	require.True(t, restarts[0].Ready)
	require.NotEqual(t, first, strconv.Itoa(restarts[0].PID))
	require.Equal(t, restarts[0].PID, g.tree.Alive()[0].PID)
}

func TestDialGivesAWokenServerTheRootsBeforeTheCall(t *testing.T) {
	g := newGateway(t)
	stream := g.dial(engine.Spec{Name: "roots", Command: fixture.Executable(), Args: []string{rootsArg}, IdleTimeout: 300 * time.Millisecond}, conn.Options{})
	client := mcp.NewClient(&mcp.Implementation{Name: "gateway"}, nil)
	client.AddRoots(&mcp.Root{URI: "file:///srv"}) //nolint:staticcheck // servers of the earlier revisions still ask for roots
	session, err := client.Connect(t.Context(), &mcp.IOTransport{Reader: stream, Writer: stream}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	require.NoError(t, err)
	defer session.Close()
	state := func() string {
		ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
		defer cancel()
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "state"})
		require.NoError(t, err)
		return result.Content[0].(*mcp.TextContent).Text
	}
	require.True(t, fixture.Eventually(func() bool { return state() == "with roots" }))
	g.await(g.count(events.SpawnRequested), events.Reaped)
	require.Equal(t, "with roots", state())
}

func TestClosingAConnectionLeavesNothing(t *testing.T) {
	g := newGateway(t)
	client, stream := g.greet(g.spec(fixture.Setsid), conn.Options{Restart: true})
	g.pid(client)
	require.Len(t, g.tree.Alive(), 2)
	require.NoError(t, stream.Close())
	g.requireNothingLeft()
	require.NoError(t, stream.Close())
	require.Error(t, client.Begin("pid", ""))
	require.Zero(t, g.count(events.CooldownStarted))
}

func TestDialFailsWithItsFirstStart(t *testing.T) {
	g := newGateway(t)
	for i, opts := range []conn.Options{{}, {Lazy: true}, {Restart: true}} {
		_, err := conn.Dial(t.Context(), g.Engine, engine.Spec{Name: strconv.Itoa(i), Command: filepath.Join(g.dir, "missing")}, opts)
		require.ErrorIs(t, err, engine.ErrStart)
	}
	g.requireNothingLeft()
}

func TestAClientMayWriteSeveralTimesBeforeItReads(t *testing.T) {
	g := newGateway(t)
	_, stream := g.greet(g.spec(fixture.Polite), conn.Options{Restart: true})
	const calls = 20
	for id := range calls {
		_, err := fmt.Fprintf(stream, `{"jsonrpc":"2.0","id":"%d","method":"tools/call","params":{"name":"pid"}}`+"\n", id)
		require.NoError(t, err)
	}
	replies := bufio.NewScanner(stream)
	for id := range calls {
		require.True(t, replies.Scan())
		require.Contains(t, replies.Text(), fmt.Sprintf(`"id":"%d","result"`, id))
	}
}

func TestClosingTheEngineEndsItsConnections(t *testing.T) {
	g := newGateway(t)
	sleepy := g.spec(fixture.Polite)
	sleepy.IdleTimeout = time.Millisecond
	client, dormant := g.greet(sleepy, conn.Options{})
	g.pid(client)
	g.tree.AwaitGone()
	_, running := g.greet(g.spec(fixture.Setsid), conn.Options{Restart: true})
	require.NoError(t, g.Close())
	require.Empty(t, g.tree.Alive())
	for _, stream := range []io.Reader{dormant, running} {
		_, err := io.ReadAll(stream)
		require.NoError(t, err)
	}
	_, err := conn.Dial(t.Context(), g.Engine, sleepy, conn.Options{})
	require.ErrorIs(t, err, engine.ErrClosed)
}
