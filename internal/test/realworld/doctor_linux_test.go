package realworld

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestDoctorEndsALeakedServerButNotItsTwinNorAService(t *testing.T) {
	m := newMachine(t)
	// The server ignores the last argument, which keeps other tests' servers out of this one.
	args := []string{"-y", everything, "stdio", filepath.Base(filepath.Dir(t.TempDir()))}
	config, err := json.Marshal(map[string]map[string]entry{"mcpServers": {
		"everything": {"npx", args, m.env},
		"service":    {"npx", []string{"-y", everything, "streamableHttp", args[3]}, m.env},
	}})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "servers.json")
	require.NoError(t, os.WriteFile(file, config, 0o600))

	leak := func(leave func(*client, tree)) tree {
		c := m.connect("npx", args...)
		c.makeLeaky()
		processes := treeOf(t, c.child)
		leave(c, processes)
		require.NoError(t, c.cmd.Process.Kill())
		_ = c.cmd.Wait()
		return processes
	}
	whole := leak(func(*client, tree) {})
	headless := leak(func(_ *client, processes tree) { require.NoError(t, processes[0].Kill()) })
	twin := m.connect("npx", args...)
	twin.requireEcho()
	twins := treeOf(t, twin.child)
	service, port := m.serveHTTP(args[3])

	var report struct {
		Leaks []struct{ Leader events.Identity }
		Notes []struct {
			Kind, Message string
			Memory        uint64 `json:"memory_bytes"`
		}
	}
	look := exec.Command(m.binary, "doctor", "--json", file)
	look.Env = m.environ()
	out, _ := look.Output() // it has findings
	require.NoError(t, json.Unmarshal(out, &report))
	require.Len(t, report.Leaks, 2, "%s", out)
	assert.Equal(t, whole[0].Pid, report.Leaks[0].Leader.PID)
	require.GreaterOrEqual(t, len(report.Notes), 3, "%s", out)
	alone, lazy, npx := report.Notes[0], report.Notes[1], report.Notes[2]
	assert.Contains(t, alone.Message, "may serve others")
	assert.Equal(t, []string{"lazy", "npx"}, []string{lazy.Kind, npx.Kind})
	assert.NotZero(t, npx.Memory)
	assert.Less(t, npx.Memory, lazy.Memory)

	m.mcplc("doctor", "--end-leaks", "--yes", file)
	whole.requireGone(t)
	headless.requireGone(t)
	twin.requireEcho()
	assert.Equal(t, twins, twins.alive())
	assert.Equal(t, service, service.alive())
	assert.True(t, accepts(port))
	assert.Len(t, m.logged(events.Adopted), 2)
	m.requireSettled()
}

// serveHTTP starts the same package as a service, from a starter that has closed its pipes.
func (m *machine) serveHTTP(tag string) (tree, int) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(m.t, err)
	port := free.Addr().(*net.TCPAddr).Port
	require.NoError(m.t, free.Close())
	cmd := exec.Command("npx", "-y", everything, "streamableHttp", tag)
	cmd.Env = append(m.environ(), "PORT="+strconv.Itoa(port))
	stdin, err := cmd.StdinPipe()
	require.NoError(m.t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(m.t, err)
	require.NoError(m.t, cmd.Start())
	m.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	require.True(m.t, fixture.Eventually(func() bool { return accepts(port) }))
	_, _ = stdin.Close(), stdout.Close()
	return treeOf(m.t, cmd.Process.Pid), port
}

func accepts(port int) bool {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	return err == nil && conn.Close() == nil
}
