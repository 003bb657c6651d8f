package text

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The files are the output of Node 20, npm 11, Python 3.11, Go and Java.
var causes = map[string]string{
	"node-missing":     "Error: Cannot find module 'left-padd' (/srv/missing.js:1:1)",
	"node-missing-esm": "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'left-padd' imported from /srv/missing.mjs",
	"node-syntax":      "SyntaxError: Unexpected token ',' (/srv/syntax.js:2)",
	"node-syntax-esm":  "SyntaxError: Unexpected token ',' (/srv/syntax.mjs:2)",
	"node-properties":  "Error: ENOENT: no such file or directory, open '/etc/notes.json' (/srv/enoent.js:1:15)",
	"node-cause": "Fatal error in main(): Error: no config (/srv/cause.js:1:100) | " +
		"[cause]: Error: ENOENT: no such file or directory, open '/etc/notes.json' (/srv/cause.js:1:19)",
	"npm-missing":    "npm error 404 Not Found - GET https://registry.example/some-sever",
	"npm-offline":    "npm error FetchError: request to http://127.0.0.1:9/some-server failed, reason: connect ECONNREFUSED 127.0.0.1:9",
	"python-missing": "ModuleNotFoundError: No module named 'httpxx' (/srv/missing.py:1)",
	"python-syntax":  "SyntaxError: '(' was never closed (/srv/syntax.py:1)",
	"python-chain":   "KeyError: 'TOKEN' (/srv/chain.py:4) | RuntimeError: no token (/srv/chain.py:6)",
	"python-group":   "ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception) (/srv/group.py:5) | ValueError: bad port (/srv/group.py:3)",
	"go-panic": "panic: runtime error: invalid memory address or nil pointer dereference " +
		"[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x484d5c] (/srv/nil.go:4)",
	"go-deadlock": "fatal error: all goroutines are asleep - deadlock! (/srv/dead.go:2)",
	"java-cause": `Exception in thread "main" java.lang.IllegalStateException: bad config (Main.java:1) | ` +
		`Caused by: java.lang.NumberFormatException: For input string: "x"`,
	"java-missing": "Error: Could not find or load main class Nope | Caused by: java.lang.ClassNotFoundException: Nope",
}

func trace(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name+".txt"))
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestLastLinesNameTheCause(t *testing.T) {
	for name, want := range causes {
		stderr := trace(t, name)
		assert.Equal(t, want, LastLines(stderr), name)
		assert.Equal(t, want, LastLines(strings.ReplaceAll(stderr, "\n", "\r\n")), name)
		assert.Equal(t, want, LastLines(ShortenTraces(stderr, 2)), name)
	}
}

func TestLastLinesAfterATrace(t *testing.T) {
	assert.Equal(t, "no key", LastLines("no key\n"+strings.Repeat("npm notice New major version of npm available!\n", 4)))
	stderr := trace(t, "node-syntax")
	assert.Equal(t, causes["node-syntax"]+" | failed | failed", LastLines(stderr+strings.Repeat("failed\n", 8)))
	assert.Equal(t, causes["node-syntax"]+" | npm ERR! command sh -c node syntax.js",
		LastLines(stderr+"npm ERR! code 1\nnpm ERR! path /srv\nnpm ERR! command failed\nnpm ERR! command sh -c node syntax.js\n\nnpm ERR! A complete log\n"))
	assert.Equal(t, "served | served | no key", LastLines(stderr+strings.Repeat("served\n", 30)+"no key"))
}

func TestLastLinesReadThroughColours(t *testing.T) {
	stderr := "\x1b[31mError: no key\x1b[0m\n" + strings.Repeat("\x1b[90m    at main.js\x1b[0m\n", 3) + "\tat Main.java\n\x1b[0m\n"
	assert.Equal(t, "Error: no key", LastLines(stderr))
}

func TestShortenTracesAsTheyArrive(t *testing.T) {
	for name, c := range map[string]struct{ after, repeated string }{
		"go-panic":        {"+0x1c\n", "\ngoroutine 7 [sleep]:\ntime.Sleep(0x34)\n\t/go/src/runtime/time.go:3 +0x1\ncreated by main.main in goroutine 1\n\t/srv/nil.go:5 +0x2\n"},
		"java-cause":      {"(Main.java:2)\n", "\tat Main.main(Main.java:2)\n"},
		"node-properties": {"errno: -2,\n", "  socket: {\n    open: true\n  },\n"},
		"python-chain":    {"    f()\n", "  File \"/srv/chain.py\", line 9, in g\n    g()\n"},
	} {
		stderr := strings.Replace(trace(t, name), c.after, c.after+strings.Repeat(c.repeated, 500), 1)
		kept := ""
		for len(stderr) > 0 {
			n := min(len(stderr), 997)
			kept, stderr = ShortenTraces(kept+stderr[:n], 8), stderr[n:]
		}
		assert.Less(t, len(kept), 1000, name)
		assert.Equal(t, causes[name], LastLines(kept), name)
	}
}

func TestShortenTracesKeepsAllElse(t *testing.T) {
	other := strings.Repeat("  key: -----BEGIN\n\nplain (text)\n", 20)
	for name := range causes {
		assert.True(t, strings.HasSuffix(ShortenTraces(trace(t, name)+other, 2), other), name)
	}
}
