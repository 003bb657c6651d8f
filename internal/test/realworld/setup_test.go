//go:build unix

package realworld

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

const everything = "@modelcontextprotocol/server-everything"

func TestMain(m *testing.M) { rig.Main(m) }

// missing says why the tests cannot run, if so.
var missing = sync.OnceValue(func() error {
	for _, program := range []string{"node", "npx"} {
		if _, err := exec.LookPath(program); err != nil {
			return errors.New("install Node.js, then run 'npm ci' in internal/test/realworld")
		}
	}
	if _, err := os.Stat("node_modules/.bin/mcp-server-filesystem"); err != nil {
		return errors.New("run 'npm ci' in internal/test/realworld")
	}
	return nil
})

// announce tells of the skip where it is seen: go test hides what a passing package prints.
var announce = sync.OnceFunc(func() {
	out, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if err != nil {
		parent := fmt.Sprintf("/proc/%d/", os.Getppid())
		name, _ := os.ReadFile(parent + "comm")
		if info, err := os.Stat(parent + "fd/2"); err != nil || string(name) != "go\n" || info.Mode().IsRegular() {
			return
		}
		out, err = os.OpenFile(parent+"fd/2", os.O_WRONLY, 0)
		if err != nil {
			return
		}
	}
	defer out.Close()
	fmt.Fprintf(out, "skipped the tests with the real MCP client and server: %v\n", missing())
})

// noteSources shows the test cache what mcplc is built from: it knows only what this process opens.
var noteSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir("../../..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == ".git") {
			return fs.SkipDir
		}
		return err
	})
})

// machine is a user's computer: mcplc, Node and a state directory.
type machine struct {
	t      *testing.T
	binary string
	state  string
	env    map[string]string // for a server's entry
	// dir is where a wire's command starts. With isolated, env is the whole environment.
	dir      string
	isolated bool
}

func newMachine(t *testing.T) *machine {
	if err := missing(); err != nil {
		require.NotEqual(t, "1", os.Getenv("MCPLC_REQUIRE_NODE"), "MCPLC_REQUIRE_NODE is set: %v", err)
		announce()
		t.Skip(err)
	}
	t.Parallel()
	noteSources()
	state := filepath.Join(t.TempDir(), "state")
	return &machine{t: t, binary: rig.CLI(t), state: state, env: map[string]string{
		"MCPLC_DIR":                  state,
		"npm_config_offline":         "true",
		"npm_config_update_notifier": "false",
		"npm_config_cache":           t.TempDir(),
	}}
}

func (m *machine) environ() []string {
	var env []string
	if !m.isolated {
		env = os.Environ()
	}
	for name, value := range m.env {
		env = append(env, name+"="+value)
	}
	return env
}

// mcplc runs a command that must succeed, and returns its stdout.
func (m *machine) mcplc(args ...string) []byte {
	m.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(m.binary, args...)
	home := m.t.TempDir() // for wrap's backups
	cmd.Env, cmd.Stderr = append(m.environ(), "HOME="+home, "XDG_CONFIG_HOME="+home), &stderr
	out, err := cmd.Output()
	require.NoError(m.t, err, "mcplc %v: %s%s", args, out, &stderr)
	return out
}

func (m *machine) logged(kind events.Kind) []events.Event {
	var found []events.Event
	for line := range bytes.Lines(m.mcplc("log", "--json")) {
		var e events.Event
		require.NoError(m.t, json.Unmarshal(line, &e))
		if e.Kind == kind {
			found = append(found, e)
		}
	}
	return found
}

// requireSettled checks that the log is sound and lists no server.
func (m *machine) requireSettled() {
	m.t.Helper()
	var ledgers struct{ Active, Orphans []json.RawMessage }
	require.NoError(m.t, json.Unmarshal(m.mcplc("ps", "--json"), &ledgers))
	require.Empty(m.t, ledgers.Active)
	require.Empty(m.t, ledgers.Orphans)
	m.mcplc("verify")
}
