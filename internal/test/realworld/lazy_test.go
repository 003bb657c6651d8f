//go:build unix

package realworld

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func node(server string, args ...string) []string {
	return append([]string{"node", "node_modules/@modelcontextprotocol/server-" + server + "/dist/index.js"}, args...)
}

func (m *machine) wrapped(flag string, server []string) []string {
	return slices.Concat([]string{m.binary, "run", flag, "--"}, server)
}

// wire is a client that sees the server's own bytes.
type wire struct {
	t    *testing.T
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
	root string
	id   int
	// rooted is set once it has given its root.
	rooted bool
}

func (m *machine) greet(command []string, capabilities, root string) (w *wire, greeting string) {
	w = &wire{t: m.t, cmd: exec.CommandContext(m.t.Context(), command[0], command[1:]...), root: root}
	w.cmd.Env, w.cmd.Dir = m.environ(), m.dir
	stdout, err := w.cmd.StdoutPipe()
	require.NoError(m.t, err)
	w.in, err = w.cmd.StdinPipe()
	require.NoError(m.t, err)
	w.out = bufio.NewReader(stdout)
	require.NoError(m.t, w.cmd.Start())
	greeting = w.ask("initialize", `{"protocolVersion":"2025-11-25","clientInfo":{"name":"wire","version":"1"},"capabilities":`+capabilities+"}")
	w.send(`"method":"notifications/initialized"`)
	return w, greeting
}

func (w *wire) send(format string, args ...any) {
	_, err := fmt.Fprintf(w.in, `{"jsonrpc":"2.0",`+format+"}\n", args...)
	require.NoError(w.t, err)
}

func (w *wire) ask(method, params string) string {
	w.id++
	w.send(`"id":%d,"method":%q,"params":%s`, w.id, method, params)
	for {
		line, err := w.out.ReadBytes('\n')
		require.NoError(w.t, err)
		var m struct {
			ID, Result, Error json.RawMessage
			Method            string
		}
		require.NoError(w.t, json.Unmarshal(line, &m))
		switch m.Method {
		case "":
			require.Equal(w.t, fmt.Sprint(w.id), string(m.ID))
			return string(m.Result) + string(m.Error)
		case "roots/list":
			w.send(`"id":%s,"result":{"roots":[{"uri":%q}]}`, m.ID, "file://"+w.root)
			w.rooted = true
		}
	}
}

func (w *wire) awaitRoots() {
	require.True(w.t, fixture.Eventually(func() bool { w.ask("ping", "{}"); return w.rooted }))
}

func (w *wire) close() {
	require.NoError(w.t, w.in.Close())
	_, _ = io.Copy(io.Discard, w.out)
	require.NoError(w.t, w.cmd.Wait())
}

// long reports whether the slow forms are asked for.
func long() bool { return os.Getenv("MCPLC_TEST_LONG") == "1" }

func TestTheFirstCallAfterAWakeHonoursTheRoot(t *testing.T) {
	m := newMachine(t)
	broad, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	narrow, outside := filepath.Join(broad, "narrow"), filepath.Join(broad, "outside.txt")
	require.NoError(t, os.Mkdir(narrow, 0o700))
	require.NoError(t, os.WriteFile(outside, []byte("secret"), 0o600))
	wakes := 1
	if long() {
		wakes = 50
		for range runtime.NumCPU() {
			load := exec.CommandContext(t.Context(), "node", "-e", "for (const p = process.ppid; process.ppid === p;);")
			require.NoError(t, load.Start())
			t.Cleanup(func() { _ = load.Wait() }) // the context has killed it
		}
	}
	start := func(flag string) *wire {
		w, _ := m.greet(m.wrapped(flag, node("filesystem", broad)), `{"roots":{}}`, narrow)
		require.Contains(t, w.ask("tools/list", "{}"), "read_text_file")
		return w
	}
	read := fmt.Sprintf(`{"name":"read_text_file","arguments":{"path":%q}}`, outside)

	w := start("--lazy")
	w.awaitRoots()
	w.close()
	for wake := range wakes {
		w := start("--lazy")
		require.False(t, w.rooted, "it was started early")
		require.Contains(t, w.ask("tools/call", read), "Access denied", "wake %d", wake)
		w.close()
	}
	require.Len(t, m.logged(events.Dormant), wakes)

	w = start("--idle=500ms")
	w.awaitRoots()
	require.True(t, fixture.Eventually(func() bool { return strings.Contains(string(m.mcplc("ps")), "dormant") }))
	require.Contains(t, w.ask("tools/call", read), "Access denied")
	w.close()
	m.requireSettled()
}

func TestEachClientGetsTheListsThatItGetsBare(t *testing.T) {
	m, root := newMachine(t), t.TempDir()
	sets := []string{"{}", `{"roots":{},"sampling":{},"elicitation":{}}`}
	if long() {
		sets = append(sets, `{"roots":{}}`, `{"sampling":{}}`, `{"elicitation":{}}`, `{"roots":{},"sampling":{}}`, `{"roots":{},"elicitation":{}}`,
			`{"sampling":{},"elicitation":{}}`, `{"elicitation":{"form":{},"url":{}}}`,
			`{"sampling":{},"elicitation":{},"tasks":{"requests":{"sampling":{"createMessage":{}},"elicitation":{"create":{}}}}}`)
	}
	lists := func(command []string, capabilities string, starts bool) []string {
		w, greeting := m.greet(command, capabilities, root)
		defer w.close()
		w.ask("ping", "{}")
		if starts && strings.Contains(capabilities, "roots") {
			w.awaitRoots() // or it would wait for them at its end
		}
		all := []string{greeting}
		for _, list := range []string{"tools", "prompts", "resources", "resources/templates"} {
			all = append(all, w.ask(list+"/list", "{}"))
		}
		return all
	}
	lazy, bare := m.wrapped("--lazy", node("everything")), map[string][]string{}
	for _, set := range sets {
		bare[set] = lists(node("everything"), set, true)
		require.Equal(t, bare[set], lists(lazy, set, true), set)
	}
	require.NotEqual(t, bare[sets[0]], bare[sets[1]])
	for _, set := range sets {
		require.Equal(t, bare[set], lists(lazy, set, false), set)
	}
	require.Len(t, m.logged(events.Spawned), len(sets))
}
