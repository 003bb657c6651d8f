//go:build unix

package realworld

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// leaky connects through mcplc run, and brings the server into the state in which it leaks.
func (m *machine) leaky(flags ...string) (*client, tree) {
	c := m.connect(m.binary, slices.Concat([]string{"run"}, flags, []string{"--", "npx", "-y", everything})...)
	c.requireEcho()
	c.makeLeaky()
	processes := treeOf(m.t, c.child)
	processes.server(m.t)
	return c, processes
}

func TestWithoutMcplcTheServerLeaks(t *testing.T) {
	// Where sh replaces itself with its command, the SDK's signal gets through to the server.
	if shell, _ := filepath.EvalSymlinks("/bin/sh"); filepath.Base(shell) != "dash" {
		t.Skip("the leak is known for npx with dash as /bin/sh")
	}
	c := newMachine(t).connect("npx", "-y", everything)
	c.makeLeaky()
	processes := treeOf(t, c.child)
	c.close()
	processes[:1].requireGone(t)
	assert.Contains(t, processes.alive(), processes.server(t))
}

func TestCloseLeavesNothing(t *testing.T) {
	m := newMachine(t)
	c, processes := m.leaky()
	c.close()
	processes.requireGone(t)

	assert.Equal(t, "server-everything", m.logged(events.Spawned)[0].Server)
	assert.NotEmpty(t, m.logged(events.KillSent))
	m.requireSettled()
}

func TestKeeperCleansUpAfterAKilledWrapper(t *testing.T) {
	m := newMachine(t)
	_, processes := m.leaky()
	require.NoError(t, processes[0].Kill())
	processes.requireGone(t)
	m.mcplc("reap")
	m.requireSettled()
}

func TestReapCleansUpAfterAKilledWrapper(t *testing.T) {
	m := newMachine(t)
	_, processes := m.leaky("--no-keeper", "--no-cgroup")
	require.NoError(t, processes[0].Kill())
	require.True(t, fixture.Eventually(func() bool { return processes[0].Signal(syscall.Signal(0)) != nil }))
	require.Contains(t, processes.alive(), processes.server(t))

	m.mcplc("reap")
	assert.Empty(t, processes.alive())
	assert.Len(t, m.logged(events.RunCrashed), 1)
	m.requireSettled()
}

func TestWrappedEntrySurvivesACrashAndAnIdleStop(t *testing.T) {
	m := newMachine(t)
	path := filepath.Join(t.TempDir(), "claude_desktop_config.json")
	require.NoError(t, os.WriteFile(path, []byte(`{"mcpServers": {"demo": {"command": "npx", "args": ["-y", "`+everything+`"]}}}`), 0o600))
	m.mcplc("wrap", "--restart", "--idle", "2s", path)
	var config struct{ MCPServers map[string]entry }
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &config))
	c := m.connect(config.MCPServers["demo"].Command, config.MCPServers["demo"].Args...)
	c.requireEcho()

	// A call in flight holds off the idle stop until the crash.
	require.Equal(t, "under way", c.call("trigger-long-running-operation", `{"duration":300,"steps":3000}`).Text)
	first := treeOf(t, c.child)
	require.NoError(t, first.server(t).Kill())
	assert.Contains(t, c.next().Error, "MCP error")
	c.requireEcho()
	first[1:].requireGone(t)

	c.makeLeaky()
	second := treeOf(t, c.child)
	second[1:].requireGone(t)
	assert.True(t, slices.ContainsFunc(m.logged(events.StopRequested), func(e events.Event) bool { return e.Cause == events.CauseIdle }))
	c.requireEcho()

	third := treeOf(t, c.child)
	c.close()
	third.requireGone(t)
	assert.GreaterOrEqual(t, len(m.logged(events.Spawned)), 3)
	m.requireSettled()
}

func TestCheckFindsTheLeak(t *testing.T) {
	m := newMachine(t)
	cmd := exec.Command(m.binary, "check", "--call", "toggle-subscriber-updates", "--", "npx", "-y", everything)
	cmd.Env = m.environ()
	out, err := cmd.Output()
	require.EqualError(t, err, "exit status 1")
	assert.Regexp(t, `(?m)^server-everything .* SIGTERM +\d +FAILED$`, string(out))
	assert.Contains(t, string(out), "ignores_stdin")
	m.requireSettled()
}

func TestPool(t *testing.T) {
	m := newMachine(t)
	eng, err := engine.Open(t.Context(), engine.Options{Dir: m.state})
	require.NoError(t, err)
	defer eng.Close()
	pool := gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "gateway", Version: "1"}, nil), nil)
	use := func() (*mcp.ClientSession, tree) {
		session, err := pool.Session(t.Context(), engine.Spec{Name: "everything", Command: "npx", Args: []string{"-y", everything}, Env: m.environ()})
		require.NoError(t, err)
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "toggle-subscriber-updates"})
		require.NoError(t, err)
		require.Contains(t, result.Content[0].(*mcp.TextContent).Text, "Started")
		spawns := m.logged(events.Spawned)
		return session, treeOf(t, spawns[len(spawns)-1].PID)
	}

	session, first := use()
	require.NoError(t, first.server(t).Kill())
	var ended *gosdk.ExitError
	require.ErrorAs(t, session.Wait(), &ended)
	assert.Contains(t, ended.Exit.Stderr, "Starting default (STDIO) server")

	_, second := use()
	require.NoError(t, eng.Close())
	assert.Empty(t, slices.Concat(first, second).alive())
	m.requireSettled()
}
