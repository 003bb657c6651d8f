package main

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() { programs["restart-server"] = serveNamedTool }

// serveNamedTool has one tool, whose name it reads from a file when it starts.
func serveNamedTool() {
	fixture.SelfDestruct()
	name, _ := os.ReadFile(os.Getenv("TOOL_FILE"))
	server := mcp.NewServer(&mcp.Implementation{Name: "named"}, nil)
	server.AddTool(&mcp.Tool{Name: string(name), InputSchema: map[string]string{"type": "object"}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func TestRestartBringsNewToolsToAConnectedClient(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ flag, revision string }{
		{"--lazy", "2025-11-25"}, {"--lazy", "2026-07-28"}, {"--restart", "2025-11-25"}, {"--restart", "2026-07-28"},
	} {
		t.Run(c.flag+c.revision, func(t *testing.T) {
			t.Parallel()
			s, file, changed := newRunSite(t), filepath.Join(t.TempDir(), "tool"), make(chan struct{}, 100)
			connect := func(tool string) (*runWrapper, *mcp.ClientSession) {
				cmd := s.command("mcplc", "run", "--name=named", "--grace=1m", c.flag, "restart-server")
				cmd.Env = append(cmd.Env, "TOOL_FILE="+file)
				w := s.start(cmd)
				session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
					ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
				}).Connect(t.Context(), &mcp.IOTransport{Reader: w.stdout, Writer: w.stdin}, &mcp.ClientSessionOptions{ProtocolVersion: c.revision})
				require.NoError(t, err)
				list, err := session.ListTools(t.Context(), nil)
				require.NoError(t, err)
				require.Equal(t, tool, list.Tools[0].Name)
				return w, session
			}
			restartWith := func(w *runWrapper, session *mcp.ClientSession, tool string) {
				require.NoError(t, os.WriteFile(file, []byte(tool), 0o600))
				require.Regexp(t, `named +- +restarted as \w{8}, pid \d+\n`, s.mcplc(0, "restart", "named"))
				require.True(t, fixture.Eventually(func() bool { return len(changed) > 0 }), "the client was not told")
				_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
				require.NoError(t, err)
				require.NoError(t, session.Close())
				_ = w.cmd.Wait()
				changed = make(chan struct{}, 100)
			}
			require.NoError(t, os.WriteFile(file, []byte("first"), 0o600))
			w, session := connect("first")
			_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "first"})
			require.NoError(t, err)
			restartWith(w, session, "second")

			if c.flag == "--lazy" {
				w, session = connect("second")
				require.True(t, fixture.Eventually(func() bool { return len(s.ps().Dormant) == 1 }), "the catalogue has the new list")
				restartWith(w, session, "third")
			}
			require.Empty(t, s.events(events.CooldownStarted))
		})
	}
}

func TestRestartDrainsAndHoldsNewCallsForTheNextServer(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(patiently("--restart"), fixture.Polite).greeted()
	require.NoError(t, w.Begin("hang", ""))
	old, err := w.Call("pid", "")
	require.NoError(t, err)

	asker := s.start(s.command("mcplc", "restart", "fixture", "--drain=1h", "--reason=new token", "--json"))
	s.await(1, events.StopRequested)
	// The drain begins a moment after its record. The server answers in order, so a ping overtakes only a call that is held.
	replies := bufio.NewScanner(w.stdout)
	require.True(t, fixture.Eventually(func() bool {
		w.send(`{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"pid"}}` + "\n" + `{"jsonrpc":"2.0","id":8,"method":"ping"}` + "\n")
		require.True(t, replies.Scan())
		held := strings.Contains(replies.Text(), `"id":8`)
		if !held {
			require.True(t, replies.Scan())
		}
		return held
	}))
	require.Empty(t, s.events(events.Exited))
	w.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}` + "\n")

	var restarts []engine.Restart
	require.NoError(t, json.NewDecoder(asker.stdout).Decode(&restarts))
	asker.exits(0)
	require.True(t, replies.Scan())
	require.Contains(t, replies.Text(), `"text":"`+strconv.Itoa(restarts[0].PID)+`"`)
	require.NotEqual(t, old, strconv.Itoa(restarts[0].PID))
	require.Contains(t, s.mcplc(0, "explain", string(restarts[0].Instance)), "because it was to be restarted (new token)")

	w.send(`{"jsonrpc":"2.0","id":10,"method":"tools/call","params":{"name":"hang"}}` + "\n" + `{"jsonrpc":"2.0","id":11,"method":"ping"}` + "\n")
	require.True(t, replies.Scan())
	s.mcplc(0, "restart", "fixture", "--drain=10ms")
	require.True(t, replies.Scan())
	require.Contains(t, replies.Text(), `"id":10,"error"`)
	require.Contains(t, replies.Text(), "the server was restarted before it answered")
	w.hangUp().exits(0)
}

func TestRestartLeavesAPlainWrapperAlone(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(patiently(), fixture.Polite).greeted()
	require.Contains(t, s.mcplc(1, "restart", "--all"), "with --auto, --lazy, --idle or --restart")
	require.Equal(t, "still here", w.echo("still here"))
	require.Empty(t, s.events(events.StopRequested))
	w.hangUp().exits(0)
}

func TestRestartReportsANewServerThatFails(t *testing.T) {
	t.Parallel()
	s, needed := newRunSite(t), filepath.Join(t.TempDir(), "needed")
	require.NoError(t, os.WriteFile(needed, nil, 0o600))
	w := s.run(patiently("--idle=1h"), fixture.Polite, fixture.Needs(needed)).greeted()
	require.NoError(t, os.Remove(needed))
	require.Contains(t, s.mcplc(1, "restart", "fixture"), "the new server failed; see 'mcplc explain ")
	_ = w.hangUp().cmd.Wait()
}

func TestStopDrainsAndCarriesItsReason(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--restart"}, fixture.Polite).greeted()
	require.NoError(t, w.Begin("hang", ""))
	w.echo("it has the call")
	asker := s.start(s.command("mcplc", "stop", "fixture", "--drain=1h", "--reason=signed out"))
	s.await(1, events.StopRequested)
	require.Equal(t, "signed out", s.events(events.StopRequested)[0].Reason)
	w.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}` + "\n")
	asker.exits(0)
	_ = w.cmd.Wait()
	require.Empty(t, s.events(events.Exited)[0].Requests, "it waited for the call")
	require.Len(t, s.events(events.Spawned), 1)
}

func TestRestartByNameMeansTheCopyOfThisFolder(t *testing.T) {
	p := newProject(t)
	here, there := t.TempDir(), t.TempDir()
	in := func(dir string, args ...string) *exec.Cmd {
		cmd := p.command("mcplc", args...)
		cmd.Dir = dir
		return cmd
	}
	mine, other := talkTo(p.start(in(here, p.words("--auto")...))), talkTo(p.start(in(there, p.words("--auto")...)))
	minePID, _ := mine.work()
	otherPID, _ := other.work()
	for _, ambiguous := range []*exec.Cmd{in(t.TempDir(), "restart", "project"), in(here, "stop", "project")} {
		out, err := ambiguous.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), "is ambiguous")
	}
	require.NoError(t, in(here, "restart", "project").Run())
	pid, _ := mine.work()
	require.NotEqual(t, minePID, pid)
	pid, _ = other.work()
	require.Equal(t, otherPID, pid)
	mine.leave()
	other.leave()
}
