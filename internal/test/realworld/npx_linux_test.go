package realworld

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

// requireAsBare compares a start without npx with one through it, and returns the version.
func (m *npxMachine) requireAsBare(command ...string) string {
	m.t.Helper()
	w, _ := m.greet(m.auto(command...), "{}", "")
	got := w.probe()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", got.PID))
	require.NoError(m.t, err)
	_, parent, _ := strings.Cut(string(stat), "PPid:\t")
	require.Equal(m.t, "mcplc-keeper", nulSeparated("/proc/" + strings.Fields(parent)[0] + "/cmdline")[0], "nothing stays above it")
	w.close()
	m.awaitHelpers()

	want := m.session(append([]string{filepath.Join(m.home, "bin", command[0])}, command[1:]...)...)
	delete(got.Env, "MCPLC_INSTANCE")
	got.PID = want.PID
	require.Equal(m.t, want, got)
	return got.Version
}

func TestNpxIsLeftOutAndTheServerSeesNoDifference(t *testing.T) {
	withEachNpm(t, func(t *testing.T, m *npxMachine) {
		const secret = "hunter2-of-the-proxy"
		m.configure("https-proxy=" + strings.Replace(m.registry.URL, "//", "//me:"+secret+"@", 1) + "\nnoproxy=127.0.0.1\nnode-options=--stack-trace-limit=${DEPTH}")
		m.env["DEPTH"] = "11"
		m.write("project/package.json", `{"name":"mine","version":"3.0.0"}`)
		m.write("project/a", "")
		m.publish("1.0.0", "", `,"scripts":{"postinstall":"npm run inner","inner":"touch $HOME/installed"}`)
		args := []string{"--", "-y", "", "two words", `it's "$HOME" *`, "line\nbreak", "[ab]", "é\\"}
		command := append([]string{"npx", "-y", "probe"}, args...)
		m.requireAsBare(command...)
		assert.FileExists(t, filepath.Join(m.home, "installed"))
		_, asked := m.starts()

		requests := m.registry.Requests("")
		assert.Contains(t, m.session(m.auto(command...)...).Env["npm_config_https_proxy"], secret)
		m.awaitHelpers()
		starts, askedAfter := m.starts()
		assert.Equal(t, []int{asked, requests}, []int{askedAfter, m.registry.Requests("")}, "neither npx nor the registry was asked again")
		require.Len(t, starts, 2)
		assert.Equal(t, command[:3], starts[1].Command[:3])
		assert.Equal(t, "1.0.0", starts[1].Package.Version)
		assert.Equal(t, starts[0].Fingerprint, starts[1].Fingerprint)

		m.env["DEPTH"] = "12"
		m.requireAsBare(command...) // which is asked without the registry
		m.requireAsBare(append([]string{"npm", "exec", "--package", "probe", "-y", "--", "probe-server"}, args...)...)
		require.NoError(t, filepath.WalkDir(m.state, func(path string, _ fs.DirEntry, err error) error {
			data, _ := os.ReadFile(path) // it may be a folder
			assert.NotContains(t, string(data), secret, path)
			return err
		}))
		assert.Empty(t, m.logged(events.CooldownStarted))
		m.requireSettled()
	})
}

func TestTheChoiceStaysThatOfNpx(t *testing.T) {
	withEachNpm(t, func(t *testing.T, m *npxMachine) {
		npm := func(args ...string) {
			cmd := exec.Command(filepath.Join(m.home, "bin", "npm"), args...)
			cmd.Dir, cmd.Env = m.dir, m.environ()
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
		m.publish("1.0.0", "", "")
		m.publish("2.0.0", "", "")
		assert.Equal(t, "2.0.0", m.version("probe"))
		assert.Equal(t, "1.0.0", m.version("probe@1.0.0"))
		m.write("project/package.json", "{}")
		npm("install", "probe@1.0.0")
		assert.Equal(t, "1.0.0", m.requireAsBare("npx", "-y", "probe"), "the project's wins")
		npm("uninstall", "probe")
		assert.Equal(t, "2.0.0", m.version("probe"))
	})
}

func TestAReleaseIsFollowed(t *testing.T) {
	withEachNpm(t, func(t *testing.T, m *npxMachine) {
		m.configure("cache=" + m.home + "/elsewhere")
		list := func() string {
			w, _ := m.greet(m.auto("npx", "-y", "probe"), "{}", "")
			defer w.close()
			defer m.awaitHelpers()
			return w.ask("tools/list", "{}")
		}
		m.publish("1.0.0", "", "")
		assert.Equal(t, "1.0.0", m.version("probe"))
		m.publish("2.0.0", "", "")
		assert.Contains(t, list(), "release 1.0.0")
		starts, _ := m.starts()
		require.Len(t, starts, 1, "the list came from the catalogue")

		m.passAnHour()
		list() // with no process, so the release is installed at once
		assert.Contains(t, list(), "release 2.0.0")
		assert.Equal(t, 1, m.registry.Requests("2.0.0.tgz"))

		m.publish("3.0.0", "", "")
		m.passAnHour()
		w, _ := m.greet(m.auto("npx", "-y", "probe", "unseen"), "{}", "")
		running := w.probe()
		m.await("the download", func() bool { return len(m.notes("*.fetched")) > 0 })
		m.awaitHelpers()
		manifest, err := os.ReadFile(filepath.Join(running.Argv[1], "../../probe/package.json"))
		require.NoError(t, err)
		assert.Contains(t, string(manifest), "2.0.0", "a running server keeps its files")
		w.close()
		m.registry.Stop()
		assert.Contains(t, list(), "release 3.0.0")
		m.requireSettled()
	})
}

func TestAStartDoesNotNeedTheRegistry(t *testing.T) {
	withEachNpm(t, func(t *testing.T, m *npxMachine) {
		m.publish("1.0.0", "", "")
		assert.Equal(t, "1.0.0", m.version("probe"))
		m.publish("2.0.0", "", "")

		m.passAnHour()
		release := m.registry.Hold(".tgz")
		assert.Equal(t, "1.0.0", m.version("probe"))
		m.await("the slow download", func() bool { return m.registry.Requests("2.0.0.tgz") > 0 })
		assert.Equal(t, "1.0.0", m.version("probe"), "the copy is whole meanwhile")
		release()
		m.passAnHour()

		m.registry.Hold("")
		assert.Equal(t, "2.0.0", m.version("probe"), "it never answers")
		m.write("project/package.json", "{}")
		assert.Equal(t, "2.0.0", m.version("probe"), "nor when npx has to be asked again")

		m.registry.Stop()
		m.passAnHour()
		m.configure("fund=false")
		assert.Equal(t, "2.0.0", m.version("probe"), "it refuses")
		starts, _ := m.starts()
		assert.False(t, slices.ContainsFunc(starts, func(e events.Event) bool { return e.Package == nil }), "none went through npx")
	})
}

func TestAFirstInstallOutlastsItsClients(t *testing.T) {
	withEachNpm(t, func(t *testing.T, m *npxMachine) {
		m.publish("1.0.0", "", `,"scripts":{"postinstall":"echo once >> $HOME/installs"}`)
		release := m.registry.Hold(".tgz")
		var wrappers []*exec.Cmd
		for range 4 {
			command := m.auto("npx", "-y", "probe")
			cmd := exec.Command(command[0], command[1:]...)
			cmd.Dir, cmd.Env = m.dir, m.environ()
			_, err := cmd.StdinPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			wrappers = append(wrappers, cmd)
		}
		m.await("the download", func() bool { return m.registry.Requests(".tgz") > 0 })
		for i, cmd := range wrappers {
			require.NoError(t, cmd.Process.Signal([]os.Signal{syscall.SIGTERM, syscall.SIGKILL}[i%2]))
			_ = cmd.Wait() // it was told to end
		}
		m.mcplc("reap")
		assert.Contains(t, string(m.mcplc("ps")), "probe (npx)")
		assert.NotContains(t, string(m.mcplc("usage")), "(npx)")
		release()
		m.awaitHelpers()

		m.registry.Stop()
		assert.Equal(t, "1.0.0", m.version("probe"))
		installs, err := os.ReadFile(filepath.Join(m.home, "installs"))
		require.NoError(t, err)
		assert.Equal(t, "once\n", string(installs))
		_, asked := m.starts()
		assert.Equal(t, 2, asked, "without the registry, and then with it")
		m.requireSettled()
	})
}

func TestAMisspeltPackageIsAskedForOnce(t *testing.T) {
	withEachNpm(t, func(t *testing.T, m *npxMachine) {
		fail := func(command ...string) (requests int) {
			before := m.registry.Requests("porbe")
			cmd := exec.Command(command[0], command[1:]...)
			cmd.Dir, cmd.Env = m.dir, m.environ()
			_, err := cmd.StdinPipe()
			require.NoError(t, err)
			out, _ := cmd.CombinedOutput() // it fails
			assert.Equal(t, 1, cmd.ProcessState.ExitCode())
			assert.Contains(t, string(out), "npm error code E404\n")
			return m.registry.Requests("porbe") - before
		}
		assert.Equal(t, fail(m.npx, "-y", "porbe"), fail(m.auto("npx", "-y", "porbe")...))
	})
}

func TestADamagedCopyIsInstalledAgainAndABadReleaseIsNamed(t *testing.T) {
	withEachNpm(t, func(t *testing.T, m *npxMachine) {
		m.publish("1.0.0", "", "")
		folder := filepath.Join(m.session(m.auto("npx", "-y", "probe")...).Argv[1], "../../probe")
		for _, file := range []string{"part.js", "index.js"} {
			require.NoError(t, os.Remove(filepath.Join(folder, file)))
			assert.Equal(t, "1.0.0", m.version("probe"), file)
		}

		m.publish("2.0.0", `require("./forgotten.js")`, "")
		m.passAnHour()
		m.version("probe")
		m.awaitHelpers()
		before, _ := m.starts()
		const advice = "1.0.0 is the last that worked; to pin that, write probe@1.0.0"
		for range 2 {
			cmd := exec.Command(m.binary, m.auto("npx", "-y", "probe")[1:]...)
			cmd.Dir, cmd.Env = m.dir, m.environ()
			stdin, err := cmd.StdinPipe()
			require.NoError(t, err)
			_, err = io.WriteString(stdin, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`+"\n")
			require.NoError(t, err)
			out, _ := cmd.Output() // it fails
			assert.Contains(t, string(out), advice)
		}
		after, _ := m.starts()
		assert.Equal(t, 3, len(after)-len(before), "only the first failure had it installed again")
		assert.Contains(t, strings.Join(strings.Fields(string(m.mcplc("explain", "probe"))), " "), advice)
		assert.Equal(t, "1.0.0", m.version("probe@1.0.0"))
	})
}

func TestRealServersAnswerAsTheyDoThroughNpx(t *testing.T) {
	m := newNpxMachine(t, "npm11")
	require.NoError(t, m.registry.PublishInstalled("."))
	const scope = "@modelcontextprotocol/server-"
	for _, c := range []struct{ command, call string }{
		{everything, `"echo","arguments":{"message":"hello"}`},
		{scope + "filesystem .", `"list_allowed_directories","arguments":{}`},
		{scope + "memory", `"read_graph","arguments":{}`},
		{scope + "sequential-thinking", `"sequentialthinking","arguments":{"thought":"a","thoughtNumber":1,"totalThoughts":1,"nextThoughtNeeded":false}`},
		{"@playwright/mcp@latest --headless", `"browser_close","arguments":{}`},
	} {
		talk := func(command []string) []string {
			w, greeting := m.greet(command, "{}", "")
			defer w.close()
			return []string{greeting, w.ask("tools/list", "{}"), w.ask("tools/call", `{"name":`+c.call+"}")}
		}
		args := append([]string{"-y"}, strings.Fields(c.command)...)
		first := talk(m.auto(append([]string{"npx"}, args...)...))
		bare := talk(append([]string{m.npx}, args...))
		assert.Contains(t, bare[2], `"content"`, c.command)
		for i := range bare {
			assert.JSONEq(t, bare[i], first[i], c.command)
		}
	}
	starts, _ := m.starts()
	require.Len(t, starts, 5)
	for _, e := range starts {
		assert.NotNil(t, e.Package, e.Server)
	}
}

func TestAReconnectLooksForARelease(t *testing.T) {
	m := newNpxMachine(t, "npm11")
	session := func() string { return m.session(m.binary, "run", "--auto", "--", "npx", "-y", "probe").Version }
	m.publish("1.0.0", "", "")
	assert.Equal(t, "1.0.0", session())
	m.publish("2.0.0", "", "")
	session() // on a busy machine it does not wait for the release
	m.awaitHelpers()
	require.Equal(t, 1, m.registry.Requests("2.0.0.tgz"))
	assert.Equal(t, "2.0.0", session())
}
