package clients

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var testWrapping = Wrapping{Binary: "/bin/mcplc"}

// expandRun keeps the expected texts short.
var expandRun = strings.NewReplacer("RUN", `"run", "--name", "a", "--or-exec"`, "MCPLC", `"/bin/mcplc"`).Replace

func TestWrappedText(t *testing.T) {
	for name, c := range map[string][2]string{
		"empty args": {
			`{"servers": {"a": {"command": "x", "args": []}}}`,
			`{"servers": {"a": {"command": MCPLC, "args": [RUN, "--", "x"]}}}`,
		},
		"no args": {
			"{\"servers\": {\"a\": {\n\t\"command\": \"x\"\n}}}",
			"{\"servers\": {\"a\": {\n\t\"command\": MCPLC,\n\t\"args\": [ RUN, \"--\", \"x\" ]\n}}}",
		},
		"dotted keys": {
			"mcp_servers.a.command = 'x' # why\r\n",
			"mcp_servers.a.command = MCPLC # why\r\nmcp_servers.a.args = [ RUN, \"--\", 'x' ]\r\n",
		},
		"Goose, with a bare command that needs quotes": {
			"extensions:\n  a:\n    type: stdio\n    cmd: ${BIN}\n    args: [y]\n  b: {type: builtin, cmd: z}\n",
			"extensions:\n  a:\n    type: stdio\n    cmd: MCPLC\n    args: [RUN, '--', \"${BIN}\", y]\n  b: {type: builtin, cmd: z}\n",
		},
		"an alias as command, and merged settings": {
			"bin: &bin x\nall: &all {env: {A: b}}\nmcp_servers:\n  a:\n    <<: *all\n    command: *bin\n    args: [y]\n",
			"bin: &bin x\nall: &all {env: {A: b}}\nmcp_servers:\n  a:\n    <<: *all\n    command: MCPLC\n    args: [RUN, \"--\", *bin, y]\n",
		},
		"an opencode server called servers": {
			`{"mcp": {"servers": {"command": ["x"]}}}`,
			`{"mcp": {"servers": {"command": [MCPLC, "run", "--name", "servers", "--or-exec", "--", "x"]}}}`,
		},
		"a path that only begins like a launcher's": {
			`{"servers": {"a": {"command": "C:\\Python 3.12\\python.exe", "args": []}}}`,
			`{"servers": {"a": {"command": MCPLC, "args": [RUN, "--", "C:\\Python 3.12\\python.exe"]}}}`,
		},
		"odd names": {
			`{"mcp": {"servers": {"-a": {"command": "x", "args": []}, "${B}": {"command": "x", "args": []}}}}`,
			`{"mcp": {"servers": {"-a": {"command": MCPLC, "args": ["run", "--name=-a", "--or-exec", "--", "x"]}, "${B}": {"command": MCPLC, "args": ["run", "--name", "_{B}", "--or-exec", "--", "x"]}}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			wrapped := rereadAfter(t, reread(t, []byte(c[0])).Wrap(testWrapping))
			require.Equal(t, expandRun(c[1]), wrapped.doc.Text)
			require.Equal(t, c[0], rereadAfter(t, wrapped.Unwrap()).doc.Text)
		})
	}
}

func TestARefusedEntryStaysAndOthersAreWrapped(t *testing.T) {
	for entry, reason := range map[string]string{
		"{command: x, args: *list}":      "alias shares",
		"{<<: *base}":                    "alias shares",
		"*base":                          "alias shares",
		"{command: &c x}":                "anchor or tag",
		"\n    command: >-\n      x":     "spread over lines",
		"\n    command: x\n    args:":    "args is null",
		"{command: x, args: y}":          "args is not a list",
		"{command: x, args: [[y]]}":      "word 2",
		"{args: [y]}":                    "no command",
		"{command: npx some-server}":     "seems to hold arguments",
		"{command: no-runner run notes}": "seems to hold arguments",
		"{command: no-runner src/a.ts}":  "seems to hold arguments",
		"{command: /no/runner run a}":    "seems to hold arguments",
		"{command: /no/runner @a/b}":     "seems to hold arguments",
		"{command: '${UNSET_V} run a'}":  "seems to hold arguments",
		"{command: ~/bin/uvx server}":    "seems to hold arguments",
		"{command: /no/node src/a.js}":   "seems to hold arguments",
		"{command: /no/serve --stdio}":   "seems to hold arguments",
		"\n    ? command\n    :    x\n":  "cannot edit without changing",
	} {
		kept := "list: &list [y]\nbase: &base {command: x}\nmcp_servers:\n  b: " + entry + "\n"
		change := reread(t, []byte(kept+"  a: {command: x, args: []}\n")).Wrap(testWrapping)
		require.ErrorContains(t, change.Results[0].Reason, reason, entry)
		require.Equal(t, Refused, change.Results[0].Outcome)
		require.Equal(t, kept+expandRun(`  a: {command: MCPLC, args: [RUN, "--", x]}`+"\n"), change.after.doc.Text)
	}
}

func TestACommandMayHaveSpaces(t *testing.T) {
	project := t.TempDir()
	write(t, filepath.Join(project, "my server"), "")
	for _, command := range []string{"my server", "/no/My Tools/serve", `C:\Program Files (x86)\My Server.exe`, "${{ secrets.UNSET_V }}", "${UNSET_V}/My Tools/a"} {
		file, err := parse(filepath.Join(project, ".mcp.json"), fmt.Appendf(nil, `{"mcpServers": {"a": {"command": %q}}}`, command))
		require.NoError(t, err)
		require.Equal(t, Wrapped, file.Wrap(testWrapping).Results[0].Outcome, command)
	}
}

func TestClaudeDesktopWarnsOnMacOSOnly(t *testing.T) {
	file, err := parse(filepath.Join(t.TempDir(), "claude_desktop_config.json"), []byte(`{"mcpServers": {"a": {"command": "x"}}}`))
	require.NoError(t, err)
	warnings := strings.Join(file.Wrap(testWrapping).Warnings(), "\n")
	require.Equal(t, runtime.GOOS == "darwin", strings.Contains(warnings, "privacy permissions"), warnings)
}

func TestUnwrapAfterAnotherProgramWroteTheFile(t *testing.T) {
	for wrapped, want := range map[string]string{
		"{\"servers\": {\"a\": {\"command\": MCPLC, \"args\": [\n  RUN,\n  \"--\",\n  \"x\",\n]}}}":                   `{"servers": {"a": {"command": "x", "args": []}}}`,
		"mcp_servers:\n  a:\n    args:\n    - run\n    - '--'\n    - >-\n      x\n      y\n    command: mcplc\n":      "mcp_servers:\n  a:\n    args: []\n    command: \"x y\"\n",
		"mcp_servers:\n  a:\n    command: mcplc\n    args: # why\n    - run\n    - --\n    - x\n    enabled: false\n": "mcp_servers:\n  a:\n    command: x\n    args: # why\n      []\n    enabled: false\n",
	} {
		require.Equal(t, want, rereadAfter(t, reread(t, []byte(expandRun(wrapped))).Unwrap()).doc.Text)
	}
}

func TestDirMayComeBeforeRun(t *testing.T) {
	for _, dir := range []string{`"--dir", "/log"`, `"--dir=/log"`} {
		file := reread(t, []byte(`{"servers": {"a": {"command": "mcplc", "args": [`+dir+`, "run", "--", "x", "run"]}}}`))
		require.True(t, file.Wrap(testWrapping).Empty())
		require.JSONEq(t, `{"servers": {"a": {"command": "x", "args": ["run"]}}}`, rereadAfter(t, file.Unwrap()).doc.Text)
	}
}

func TestUnwrapLosesNothing(t *testing.T) {
	for args, reason := range map[string]error{
		`"run", /* why */ "--", "x"`:                errComment,
		`"run", "x"`:                                errNoDashes,
		`"run", "npm", "exec", "--", "x"`:           errNoDashes,
		`"run", "--name", "a", "x", "--", "y"`:      errNoDashes,
		`"run", "--name=a", "x", "--", "y"`:         errNoDashes,
		`"run", "--lazy", "x", "--", "y"`:           errNoDashes,
		`"run", "--restart", "x", "--", "y"`:        errNoDashes,
		`"run", "--no-keeper", "x", "-y", "--", ""`: errNoDashes,
	} {
		file := reread(t, []byte(`{"servers": {"a": {"command": "mcplc", "args": [`+args+`]}}}`))
		change := file.Unwrap()
		require.ErrorIs(t, change.Results[0].Reason, reason)
		require.True(t, change.Empty())
		require.True(t, file.Wrap(testWrapping).Empty())
	}
}

func TestDiffNumbersItsHunks(t *testing.T) {
	const text = "mcp_servers:\n  a:\n    command: mcplc\n    args:\n    - run\n    - --\n    - x\n    - y\n  b: {command: mcplc, args: [run, --, x]}"
	diff, err := reread(t, []byte(text)).Unwrap().Diff()
	require.NoError(t, err)
	require.Equal(t, `--- config
+++ config
@@ -3,1 +3,1 @@
-    command: mcplc
+    command: x
@@ -5,3 +4,0 @@
-    - run
-    - --
-    - x
@@ -9,1 +6,1 @@
-  b: {command: mcplc, args: [run, --, x]}
\ No newline at end of file
+  b: {command: x, args: []}
\ No newline at end of file
`, diff)
}

func TestDiffOfALargeFileHoldsOnlyTheChanges(t *testing.T) {
	const entries = 300
	text := "mcpServers:\n" + strings.Repeat("- name: a\n  command: x\n  tools:\n"+strings.Repeat("  - tool\n", 20), entries)
	diff, err := reread(t, []byte(text)).Wrap(testWrapping).Diff()
	require.NoError(t, err)
	require.Equal(t, entries, strings.Count(diff, "\n-"))
}

func TestDiffHidesValues(t *testing.T) {
	diff, err := reread(t, []byte(`{"login": "secret-1", "servers": {"r": {"url": "https://h/secret-2"},`+
		`"a": {"command": "x", "args": ["--key=secret-3", "shown"], "env": {"KEY": "secret-3", "PIN": 4711}}}}`)).Wrap(testWrapping).Diff()
	require.NoError(t, err)
	require.NotRegexp(t, "secret|4711", diff)
	require.Contains(t, diff, `"--", "x", "***", "shown"]`)
}

func TestGoRunIsRecognised(t *testing.T) {
	require.True(t, builtByGoRun("/tmp/go-build123/b001/exe/mcplc"))
	require.True(t, builtByGoRun("/cache/ab/"+strings.Repeat("ab", 32)+"-d/mcplc"))
	require.False(t, builtByGoRun("/home/me/go-build/bin/mcplc"))
}
