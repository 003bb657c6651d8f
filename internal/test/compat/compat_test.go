package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// version is one mcplc program, on a test's home and state directory.
type version struct {
	t                  *testing.T
	program, home, dir string
}

// release returns the released program, or skips the test.
func release(t *testing.T) string {
	program := os.Getenv("MCPLC_TEST_RELEASE")
	if program == "" {
		t.Skip("MCPLC_TEST_RELEASE does not name a released mcplc; .ci/compat builds one")
	}
	return program
}

// bothWays runs a test twice, with each version in each role. Afterwards both versions
// must find the log sound.
func bothWays(t *testing.T, test func(t *testing.T, first, second version)) {
	released := release(t)
	t.Parallel()
	current := rig.CLI(t)
	for name, programs := range map[string][2]string{"released first": {released, current}, "current first": {current, released}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home := fixture.LockDir(t)
			dir := filepath.Join(home, "state")
			first, second := version{t, programs[0], home, dir}, version{t, programs[1], home, dir}
			test(t, first, second)
			first.output("verify")
			second.output("verify")
		})
	}
}

func (v version) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(v.t.Context(), fixture.Patience)
	v.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, v.program, args...)
	cmd.Dir = v.home
	cmd.Env = append(os.Environ(), "MCPLC_DIR="+v.dir, "HOME="+v.home, "USERPROFILE="+v.home)
	return cmd
}

// output runs a command that must succeed, and returns its stdout.
func (v version) output(args ...string) string {
	v.t.Helper()
	var stderr bytes.Buffer
	cmd := v.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(v.t, err, "%v\n%s%s", cmd, out, &stderr)
	return string(out)
}

func (v version) ps() (status engine.Status) {
	v.t.Helper()
	require.NoError(v.t, json.Unmarshal([]byte(v.output("ps", "--json")), &status))
	return status
}

// count returns how many events of a kind this version reads from the log.
func (v version) count(kind events.Kind) (n int) {
	v.t.Helper()
	for line := range strings.Lines(v.output("log", "--json")) {
		var e events.Event
		require.NoError(v.t, json.Unmarshal([]byte(line), &e))
		if e.Kind == kind {
			n++
		}
	}
	return n
}

// wrapper is a running "mcplc run", seen from its client.
type wrapper struct {
	*fixture.Client
	cmd        *exec.Cmd
	closeStdin func() error
	tree       *fixture.Tree
}

// run returns once the server has answered and its start is in the log.
func (v version) run(name string, shape fixture.Shape, flags ...string) wrapper {
	v.t.Helper()
	tree := fixture.NewTree(v.t)
	command, args := tree.Command(shape)
	words := append([]string{"run", "--name=" + name, "--grace=200ms"}, flags...)
	w := v.start(append(append(words, "--", command), args...))
	w.tree = tree
	logtest.Await(v.t, v.dir, func(e events.Event) bool { return e.Kind == events.Spawned && e.Server == name })
	return w
}

func (v version) start(args []string) wrapper {
	v.t.Helper()
	cmd := v.command(args...)
	stdin, err := cmd.StdinPipe()
	require.NoError(v.t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(v.t, err)
	require.NoError(v.t, cmd.Start())
	w := wrapper{Client: fixture.NewClient(stdin, stdout), cmd: cmd, closeStdin: stdin.Close}
	require.NoError(v.t, w.Initialize())
	return w
}

func (w wrapper) requireAnswers(t *testing.T) {
	t.Helper()
	text, err := w.Call("echo", "hello")
	require.NoError(t, err)
	require.Equal(t, "hello", text)
}

func (w wrapper) disconnect(t *testing.T) {
	t.Helper()
	require.NoError(t, w.closeStdin())
	require.NoError(t, w.cmd.Wait())
}

func (w wrapper) kill(t *testing.T) {
	t.Helper()
	require.NoError(t, w.cmd.Process.Kill())
	require.Error(t, w.cmd.Wait())
}

func TestVersionsShareALog(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second version) {
		a, b := first.run("a", fixture.Polite, "--grace=1m"), second.run("b", fixture.Polite, "--grace=1m")
		for _, v := range []version{first, second} {
			require.Equal(t, "Nothing to reap.\n", v.output("reap"))
			pids := map[string]int{}
			for _, in := range v.ps().Active {
				pids[in.Server] = in.PID
			}
			require.Equal(t, map[string]int{"a": a.tree.Find(fixture.Leader).PID, "b": b.tree.Find(fixture.Leader).PID}, pids)
		}
		for _, w := range []wrapper{a, b} {
			w.requireAnswers(t)
			w.disconnect(t)
		}
		for _, v := range []version{first, second} {
			status := v.ps()
			require.Empty(t, status.Active)
			require.Empty(t, status.Orphans)
			require.Equal(t, 2, v.count(events.Exited))
			require.Contains(t, v.output("explain", "a"), "status 0")
			require.Contains(t, v.output("explain", "b"), "status 0")
		}
	})
}

func TestCountersSurviveTheOthersPruning(t *testing.T) {
	released := release(t)
	t.Parallel()
	home := fixture.LockDir(t)
	dir := filepath.Join(home, "state")
	writer, reader := version{t, released, home, dir}, version{t, rig.CLI(t), home, dir}
	for starts := 1; starts == 1 || logtest.Events(t, dir)[0].Seq == 1; starts++ {
		require.Less(t, starts, 500, "the log was never pruned")
		// Each has a command of its own, so that none waits for a cooldown.
		cmd := writer.command("run", "--name=missing", "--", fmt.Sprint("no-such-command-", starts), strings.Repeat("x ", 2000))
		cmd.Env = append(cmd.Env, "MCPLC_HISTORY=256KiB")
		require.ErrorContains(t, cmd.Run(), "exit status 127")
		require.Contains(t, reader.output("metrics"), fmt.Sprintf(`server="missing",outcome="start_failed"} %d`+"\n", starts))
	}
	writer.output("verify")
}

func TestOneStopsTheOthersServer(t *testing.T) {
	bothWays(t, func(t *testing.T, owner, stopper version) {
		w := owner.run("target", fixture.Grandchild, "--restart")
		other := owner.run("other", fixture.Polite, "--grace=1m")

		stopper.output("stop", "target")
		require.Empty(t, w.tree.Alive())
		_ = w.cmd.Wait() // its client is still connected
		require.True(t, w.cmd.ProcessState.Exited(), "the wrapper ends by itself")
		require.Len(t, w.tree.All(), fixture.Grandchild.Size(), "it was not restarted")

		other.requireAnswers(t)
		other.disconnect(t)
		for _, v := range []version{owner, stopper} {
			require.Empty(t, v.ps().Active)
			require.Zero(t, v.count(events.CooldownStarted))
		}
	})
}

func TestOneReapsTheOthersOrphans(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a Job Object leaves no orphans")
	}
	bothWays(t, func(t *testing.T, owner, reaper version) {
		w := owner.run("orphan", fixture.Launcher, "--no-keeper", "--no-cgroup")
		w.kill(t)
		require.Len(t, w.tree.Alive(), fixture.Launcher.Size())

		require.Contains(t, reaper.output("reap"), "ended by SIG")
		require.Empty(t, w.tree.Alive())
		requireNothingLeft(t, owner, reaper)
	})
}

func TestOneReapsWhileTheOthersKeeperCleansUp(t *testing.T) {
	bothWays(t, func(t *testing.T, owner, reaper version) {
		w := owner.run("kept", fixture.Grandchild, "--no-cgroup", "--grace=1s")
		w.kill(t)

		reaper.output("reap")
		require.Empty(t, w.tree.Alive())
		requireNothingLeft(t, owner, reaper)
	})
}

func requireNothingLeft(t *testing.T, versions ...version) {
	t.Helper()
	for _, v := range versions {
		status := v.ps()
		require.Empty(t, status.Active)
		require.Empty(t, status.Orphans)
		require.Equal(t, "Nothing to reap.\n", v.output("reap"))
	}
}

func TestOneRunsAndUnwrapsTheOthersFiles(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second version) {
		command, args := fixture.NewTree(t).Command(fixture.Polite)
		quotedCommand, err := json.Marshal(command)
		require.NoError(t, err)
		quotedArgs, err := json.Marshal(args)
		require.NoError(t, err)
		fill := strings.NewReplacer("COMMAND", string(quotedCommand), "ARGS", string(quotedArgs))
		files := map[string]string{
			"mcp.json":      `{"mcpServers": {"files": {"command": COMMAND, "args": ARGS}}}`,
			"settings.json": "\ufeff{\r\n\t// mine\r\n\t\"servers\": {\"bare\": {\"command\": COMMAND},},\r\n}\r\n",
			"config.toml":   "# mine\n[mcp_servers.files]\ncommand = COMMAND\nargs = ARGS\n",
			"config.yaml":   "# mine\nmcpServers:\n  - name: files\n    command: npx\n    args:\n      - -y # quietly\n      - server\n",
		}
		read := func(name string) string {
			content, err := os.ReadFile(filepath.Join(first.home, name))
			require.NoError(t, err)
			return string(content)
		}
		for name, text := range files {
			require.NoError(t, os.WriteFile(filepath.Join(first.home, name), []byte(fill.Replace(text)), 0o600))
			first.output("wrap", "--idle=1h", "--restart", "--grace=1m", name)
			require.Contains(t, read(name), "--or-exec")
		}

		var wrapped struct {
			MCPServers map[string]struct{ Args []string }
		}
		require.NoError(t, json.Unmarshal([]byte(read("mcp.json")), &wrapped))
		w := second.start(wrapped.MCPServers["files"].Args)
		w.requireAnswers(t)
		w.disconnect(t)
		require.Equal(t, 1, first.count(events.Spawned))

		for name, text := range files {
			second.output("unwrap", name)
			require.Equal(t, fill.Replace(text), read(name))
		}
	})
}
