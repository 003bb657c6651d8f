package realworld

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/registry"
)

// npxMachine has a registry, and a home folder with one version of npm.
type npxMachine struct {
	*machine
	registry  *registry.Registry
	home, npx string
}

// withEachNpm runs a test with npm 10 and 11.
func withEachNpm(t *testing.T, test func(*testing.T, *npxMachine)) {
	t.Parallel()
	for _, npm := range []string{"npm10", "npm11"} {
		t.Run(npm, func(t *testing.T) { test(t, newNpxMachine(t, npm)) })
	}
}

func newNpxMachine(t *testing.T, npm string) *npxMachine {
	if !long() {
		t.Skip("npm takes a second of CPU each time; set MCPLC_TEST_LONG=1")
	}
	m := &npxMachine{machine: newMachine(t), home: t.TempDir()}
	var err error
	m.registry, err = registry.New()
	require.NoError(t, err)
	m.dir, m.npx = filepath.Join(m.home, "project"), filepath.Join(m.home, "bin", "npx")
	m.write("project/README", "")
	m.write("bin/README", "")
	for _, program := range []string{"npx", "npm"} {
		script, err := filepath.Abs(filepath.Join("node_modules", npm, "bin", program+"-cli.js"))
		require.NoError(t, err)
		require.FileExists(t, script, "run 'npm ci'")
		require.NoError(t, os.Symlink(script, filepath.Join(m.home, "bin", program)))
	}
	m.configure("")
	m.isolated = true
	m.env = map[string]string{"MCPLC_DIR": m.state, "HOME": m.home, "PATH": filepath.Dir(m.npx) + ":" + os.Getenv("PATH")}
	t.Cleanup(func() {
		m.registry.Stop()
		m.awaitHelpers()
		if t.Failed() {
			t.Logf("%s", m.mcplc("log"))
		}
	})
	return m
}

func (m *npxMachine) write(path, text string) {
	path = filepath.Join(m.home, path)
	require.NoError(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(m.t, os.WriteFile(path, []byte(text), 0o700))
}

// configure writes the user's .npmrc.
func (m *npxMachine) configure(more string) {
	m.write(".npmrc", fmt.Sprintf("registry=%s\nprefix=%s/global\naudit=false\nupdate-notifier=false\n%s\n", m.registry.URL, m.home, more))
}

// publish releases probe.cjs as the package probe. It runs part first, and more goes into its manifest.
func (m *npxMachine) publish(version, part, more string) {
	script, err := os.ReadFile("probe.cjs")
	require.NoError(m.t, err)
	m.write(version+"/index.js", string(script))
	m.write(version+"/part.js", part)
	m.write(version+"/package.json", `{"name":"probe","version":"`+version+`","bin":{"probe-server":"index.js"}`+more+`}`)
	require.NoError(m.t, m.registry.Publish(filepath.Join(m.home, version)))
}

// auto leaves out the rule about reconnects, since a test's sessions follow each other at once.
func (m *npxMachine) auto(server ...string) []string {
	return slices.Concat([]string{m.binary, "run", "--auto", "--without", "reconnect,favourite", "--"}, server)
}

// start is what the probe says of itself.
type start struct {
	Version, Dir string
	PID          int
	Argv         []string
	Env          map[string]string
}

func (w *wire) probe() start {
	var result struct{ StructuredContent start }
	reply := w.ask("tools/call", `{"name":"probe"}`)
	require.NoError(w.t, json.Unmarshal([]byte(reply), &result))
	require.NotEmpty(w.t, result.StructuredContent.Version, reply)
	return result.StructuredContent
}

// session is a whole one, with a call.
func (m *npxMachine) session(command ...string) start {
	w, _ := m.greet(command, "{}", "")
	defer w.close()
	return w.probe()
}

func (m *npxMachine) version(spec string) string {
	return m.session(m.auto("npx", "-y", spec)...).Version
}

// await is patient, as npm is slow on a busy machine.
func (m *npxMachine) await(what string, holds func() bool) {
	m.t.Helper()
	require.Eventually(m.t, holds, 2*time.Minute, 50*time.Millisecond, what)
}

// helpers counts those that run with this machine's home.
func (m *npxMachine) helpers() (count int) {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		if args := nulSeparated(name); args[0] == "mcplc-npx" && slices.Contains(nulSeparated(filepath.Join(name, "../environ")), "HOME="+m.home) {
			count++
		}
	}
	return count
}

func (m *npxMachine) awaitHelpers() {
	m.await("the helpers' end", func() bool { return m.helpers() == 0 && len(m.notes("work-*")) == 0 })
}

func (m *npxMachine) notes(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(m.state, "npx", pattern))
	return paths
}

// passAnHour makes the last look at the registry that old.
func (m *npxMachine) passAnHour() {
	m.awaitHelpers()
	require.NotEmpty(m.t, m.notes("*.checked"))
	for _, path := range m.notes("*.checked") {
		require.NoError(m.t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
}

// starts returns the server's, and how often npx was run for it.
func (m *npxMachine) starts() (server []events.Event, npx int) {
	for _, e := range m.logged(events.SpawnRequested) {
		if e.Command[0] == "/bin/sh" {
			npx++
		} else {
			server = append(server, e)
		}
	}
	return server, npx
}

func nulSeparated(path string) []string {
	data, _ := os.ReadFile(path) // the process may have ended
	return strings.Split(string(data), "\x00")
}
