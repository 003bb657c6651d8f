package main

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() { programs["run-sdk-server"] = serveSDK }

// serveSDK is an official server, which refuses calls before a handshake in the era that has one.
func serveSDK() {
	fixture.SelfDestruct()
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk"}, nil)
	type none struct{}
	mcp.AddTool(server, &mcp.Tool{Name: "pid"}, func(context.Context, *mcp.CallToolRequest, none) (*mcp.CallToolResult, *none, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strconv.Itoa(os.Getpid())}}}, nil, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "crash"}, func(context.Context, *mcp.CallToolRequest, none) (*mcp.CallToolResult, *none, error) {
		fixture.Exit(9)
		return nil, nil, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "change"}, func(context.Context, *mcp.CallToolRequest, none) (*mcp.CallToolResult, *none, error) {
		server.AddTool(&mcp.Tool{Name: "new", InputSchema: map[string]string{"type": "object"}}, nil)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{}}}, nil, nil
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func TestRunKeepsTheOfficialClientConnected(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			w := s.start(s.command("mcplc", "run", "--grace=1m", "--restart", "--max-cooldown=50ms", "--idle=300ms", "run-sdk-server"))
			changed := make(chan struct{}, 100)
			client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
			})
			session, err := client.Connect(t.Context(), &mcp.IOTransport{Reader: w.stdout, Writer: w.stdin},
				&mcp.ClientSessionOptions{ProtocolVersion: revision})
			require.NoError(t, err)
			require.Equal(t, revision, session.InitializeResult().ProtocolVersion)
			call := func(tool string) string {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
				require.NoError(t, err, &w.stderr)
				return result.Content[0].(*mcp.TextContent).Text
			}

			first := call("pid")
			_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "crash"})
			require.ErrorContains(t, err, "the server exited with status 9 before it answered")
			second := call("pid")
			assert.NotEqual(t, first, second)

			s.await(len(s.events(events.SpawnRequested)), events.Reaped)
			assert.Equal(t, events.CauseIdle, s.events(events.StopRequested)[0].Cause)
			assert.NotEqual(t, second, call("pid"))
			assert.True(t, fixture.Eventually(func() bool { call("change"); return len(changed) > 0 }), "the subscription was lost")

			require.NoError(t, session.Close())
			_ = w.cmd.Wait()
			assert.Len(t, s.events(events.CooldownStarted), 1)
			assert.Len(t, s.events(events.RunEnded), 1)
		})
	}
}

func TestRunAnswersPingsForASleepingServer(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--idle=50ms"}, fixture.Deaf).greeted()
	starts := len(s.events(events.SpawnRequested))
	s.await(starts, events.Reaped)
	assert.Empty(t, s.tree.Alive())

	const pong = `{"jsonrpc":"2.0","id":"p","result":{}}` + "\n"
	w.send(`{"jsonrpc":"2.0","id":"p","method":"ping"}` + "\n")
	reply := make([]byte, 100)
	n, err := w.stdout.Read(reply)
	require.NoError(t, err)
	assert.Equal(t, pong, string(reply[:n]))
	assert.Len(t, s.events(events.SpawnRequested), starts)

	assert.Equal(t, "awake", w.echo("awake"))
	w.hangUp().exits(0)
	assert.Empty(t, s.events(events.CooldownStarted))
}

func TestRunDoesNotRestartAServerThatWasToldToStop(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--restart"}, fixture.Deaf).greeted()
	out, err := s.command("mcplc", "stop", "fixture").CombinedOutput()
	require.NoError(t, err, string(out))
	_ = w.cmd.Wait()
	assert.Len(t, s.events(events.SpawnRequested), 1)
	assert.Len(t, s.events(events.RunEnded), 2)
	assert.Empty(t, s.events(events.CooldownStarted))
}
