package gosdk_test

import (
	"context"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func connect(t *testing.T, transport *gosdk.Transport) *mcp.ClientSession {
	t.Helper()
	session, err := newClient().Connect(t.Context(), transport, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, session.Close()) })
	return session
}

func TestCloseLetsTheServerFinishWriting(t *testing.T) {
	h := newHost(t, engine.Options{Grace: fixture.Patience})
	server := h.spawn(sdkSpec(farewell))
	session := connect(t, &gosdk.Transport{Server: server})

	require.NoError(t, session.Close())
	require.NoError(t, session.Wait())
	exit, err := server.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, ptr.To(0), exit.Code)
	assert.Equal(t, events.CauseRequested, exit.Cause)
	assert.Empty(t, h.logged(events.KillSent))
}

func TestCloseEndsTheWholeTree(t *testing.T) {
	h := newHost(t, engine.Options{})
	spec, tree := fixtureSpec(t, fixture.Setsid)
	session := connect(t, &gosdk.Transport{Server: h.spawn(spec)})
	require.Len(t, tree.Alive(), 2)

	require.NoError(t, session.Close())
	assert.Empty(t, tree.Alive())
}

func TestStrayLinesAreSkippedAndShown(t *testing.T) {
	h := newHost(t, engine.Options{})
	stray := make(chan string, 1000)
	session := connect(t, &gosdk.Transport{Server: h.spawn(sdkSpec(noisy)), Stray: func(line string) { stray <- line }})

	assert.Equal(t, "hello", call(t, session, "echo", "hello"))
	for range 2 {
		for _, want := range noise {
			assert.Equal(t, want, <-stray)
		}
	}
}

func TestBatchesAndByteOrderMarksAreRead(t *testing.T) {
	h := newHost(t, engine.Options{})
	progress := func(text string) string {
		return `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1,"message":"` + text + `"}}`
	}
	spec, _ := fixtureSpec(t, fixture.Polite, fixture.Stdout("\uFEFF["+progress("one")+","+progress("two")+"]"))
	got := make(chan string, 2)
	client := mcp.NewClient(&mcp.Implementation{Name: "gateway"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { got <- r.Params.Message },
	})
	session, err := client.Connect(t.Context(), &gosdk.Transport{Server: h.spawn(spec)}, nil)
	require.NoError(t, err)
	require.NoError(t, session.Close())
	require.Len(t, got, 2)
	assert.Equal(t, "one two", <-got+" "+<-got)
}

func TestMessageLimit(t *testing.T) {
	h := newHost(t, engine.Options{})
	session := connect(t, &gosdk.Transport{Server: h.spawn(sdkSpec(modern)), MaxMessage: 200_000})
	long := strings.Repeat("x", 150_000)
	assert.Equal(t, long, call(t, session, "echo", long))

	_, err := try(t.Context(), session, "echo", long+long)
	require.ErrorContains(t, err, "longer than MaxMessage (200000 bytes)")
	assert.Equal(t, events.CauseFailed, h.await(events.StopRequested).Cause)
}

func TestServerThatClosesStdoutIsEnded(t *testing.T) {
	if runtime.GOOS == "windows" && os.Getenv("WINECONFIGDIR") != "" {
		t.Skip("Wine's console host inherits the server's stdout, and keeps it open")
	}
	h := newHost(t, engine.Options{})
	session := connect(t, &gosdk.Transport{Server: h.spawn(sdkSpec(modern))})
	_, err := try(t.Context(), session, "hang-up", "")
	require.ErrorContains(t, err, "closed its stdout")
	h.await(events.Reaped)
}

func TestContextEndsAWriteThatNobodyReads(t *testing.T) {
	h := newHost(t, engine.Options{})
	server := h.spawn(sdkSpec(legacy))
	session := connect(t, &gosdk.Transport{Server: server})
	call(t, session, "freeze", "")
	for range 3 { // the server's reader takes the first two ahead
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_, err := try(ctx, session, "echo", strings.Repeat("x", 1<<18))
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	require.NoError(t, server.Stop(t.Context()))
}

func TestCancelledHandshakeIsNoFailure(t *testing.T) {
	h := newHost(t, engine.Options{})
	spec, _ := fixtureSpec(t, fixture.Polite, fixture.Mute)
	server := h.spawn(spec)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		fixture.Eventually(func() bool { return len(server.InFlight()) > 0 })
		cancel()
	}()
	_, err := newClient().Connect(ctx, &gosdk.Transport{Server: server}, nil)
	require.ErrorIs(t, err, context.Canceled)
	h.await(events.Reaped)
	assert.Empty(t, h.logged(events.CooldownStarted))
}

func TestTransportAloneReportsABadHandshake(t *testing.T) {
	h := newHost(t, engine.Options{})
	_, err := newClient().Connect(t.Context(), &gosdk.Transport{Server: h.spawn(sdkSpec(refuses))}, nil)
	require.ErrorContains(t, err, "not today")
	assert.Contains(t, h.await(events.CooldownStarted).Reason, "not today")
}

func TestBadInput(t *testing.T) {
	h := newHost(t, engine.Options{})
	_, err := newClient().Connect(t.Context(), &gosdk.Transport{}, nil)
	require.ErrorIs(t, err, engine.ErrInvalid)
	_, err = gosdk.NewPool(h.Engine, nil, nil).Session(t.Context(), sdkSpec(modern))
	require.ErrorIs(t, err, engine.ErrInvalid)
	_, err = h.pool(gosdk.PoolOptions{MaxMessage: -1}).Session(t.Context(), sdkSpec(modern))
	require.ErrorIs(t, err, engine.ErrInvalid)
	_, err = h.pool(gosdk.PoolOptions{}).Session(t.Context(), engine.Spec{Name: "no command"})
	require.ErrorIs(t, err, engine.ErrInvalid)
	assert.Empty(t, h.logged(events.SpawnRequested))
}

func TestCallThatComesAfterAStopBeganSaysItWasNotSent(t *testing.T) {
	h := newHost(t, engine.Options{Grace: fixture.Patience})
	spec, _ := fixtureSpec(t, fixture.Deaf)
	server := h.spawn(spec)
	conn, err := (&gosdk.Transport{Server: server}).Connect(t.Context())
	require.NoError(t, err)
	ctx, hurry := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- server.Stop(ctx) }()
	<-server.Stopping()

	id, _ := jsonrpc.MakeID("late")
	err = conn.Write(t.Context(), &jsonrpc.Request{ID: id, Method: "tools/call"})
	hurry()
	assert.NoError(t, <-stopped)
	assert.NoError(t, conn.Close())
	require.ErrorIs(t, err, engine.ErrStopped)
	require.ErrorIs(t, err, mcp.ErrConnectionClosed)
}
