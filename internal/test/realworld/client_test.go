//go:build unix

package realworld

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v3/process"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/test/fixture"
)

// entry is a server in a client's configuration.
type entry struct {
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
}

// client is client.mjs, connected.
type client struct {
	t       *testing.T
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	answers *json.Decoder
	child   int // what the SDK started
}

type answer struct {
	PID         int
	Text, Error string
}

func (m *machine) connect(command string, args ...string) *client {
	t := m.t
	server, err := json.Marshal(entry{command, args, m.env})
	require.NoError(t, err)
	// A file, since leaked processes would hold a pipe open.
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	c := &client{t: t, cmd: exec.Command("node", "client.mjs", string(server))}
	c.cmd.Stderr = stderr
	c.stdin, err = c.cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := c.cmd.StdoutPipe()
	require.NoError(t, err)
	c.answers = json.NewDecoder(stdout)
	require.NoError(t, c.cmd.Start())
	t.Cleanup(func() {
		_ = c.cmd.Process.Kill() // as a rule it has ended
		_ = c.cmd.Wait()
		stderr.Close()
		if text, _ := os.ReadFile(stderr.Name()); t.Failed() {
			t.Logf("stderr:\n%s", text)
		}
	})
	c.child = c.next().PID
	return c
}

func (c *client) next() (a answer) {
	c.t.Helper()
	require.NoError(c.t, c.answers.Decode(&a))
	return a
}

// call returns the first that the client says about a call.
func (c *client) call(tool, arguments string) answer {
	c.t.Helper()
	_, err := io.WriteString(c.stdin, `{"name":"`+tool+`","arguments":`+arguments+"}\n")
	require.NoError(c.t, err)
	return c.next()
}

func (c *client) requireEcho() {
	c.t.Helper()
	require.Equal(c.t, answer{Text: "Echo: hello"}, c.call("echo", `{"message":"hello"}`))
}

// makeLeaky starts a timer in the server, after which it outlives its stdin.
func (c *client) makeLeaky() {
	c.t.Helper()
	require.Contains(c.t, c.call("toggle-subscriber-updates", "{}").Text, "Started")
}

func (c *client) close() {
	c.t.Helper()
	require.NoError(c.t, c.stdin.Close())
	require.NoError(c.t, c.cmd.Wait())
}

// member is a process, found without asking mcplc.
type member struct {
	*os.Process
	command string
}

// tree is a process and its descendants, parents first.
type tree []member

// treeOf finds a tree, and kills what is left of it when the test ends.
func treeOf(t *testing.T, root int) tree {
	all, err := process.Pids()
	require.NoError(t, err)
	children := map[int][]int{}
	for _, pid := range all {
		if parent, err := (&process.Process{Pid: pid}).Ppid(); err == nil {
			children[int(parent)] = append(children[int(parent)], int(pid))
		}
	}
	var found tree
	for queue := []int{root}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		handle, err := os.FindProcess(queue[0]) // on Linux it follows the process, not the pid
		require.NoError(t, err)
		command, _ := (&process.Process{Pid: int32(queue[0])}).Cmdline()
		found = append(found, member{handle, command})
	}
	t.Cleanup(func() {
		for _, m := range found.alive() {
			_ = m.Kill() // it may have ended just now
		}
		found.requireGone(t)
	})
	return found
}

func (tr tree) alive() tree {
	return slices.DeleteFunc(slices.Clone(tr), func(m member) bool {
		status, err := (&process.Process{Pid: int32(m.Pid)}).Status()
		return err != nil || slices.Contains(status, process.Zombie) || m.Signal(syscall.Signal(0)) != nil
	})
}

func (tr tree) requireGone(t *testing.T) {
	t.Helper()
	fixture.Eventually(func() bool { return len(tr.alive()) == 0 })
	require.Empty(t, tr.alive())
}

// server returns the node process at the bottom of what npx starts.
func (tr tree) server(t *testing.T) member {
	t.Helper()
	i := slices.IndexFunc(tr, func(m member) bool { return strings.HasSuffix(m.command, ".bin/mcp-server-everything") })
	require.GreaterOrEqual(t, i, 0, "no server among %v", tr)
	return tr[i]
}
