package clients

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// scratchUser returns an empty home and an empty current directory.
func scratchUser(t *testing.T) (home, project string) {
	home, project = filepath.Join(t.TempDir(), "a [home]"), t.TempDir()
	for _, variable := range []string{"XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "HERMES_HOME", "VIBE_HOME",
		"GEMINI_CLI_HOME", "QWEN_HOME", "PI_CODING_AGENT_DIR", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH"} {
		t.Setenv(variable, "")
	}
	for variable, below := range map[string]string{"HOME": "", "USERPROFILE": "", "APPDATA": "Roaming", "LOCALAPPDATA": "Local"} {
		t.Setenv(variable, filepath.Join(home, below))
	}
	t.Chdir(project)
	return home, project
}

func TestEveryPlaceIsFoundAndNamesItsClient(t *testing.T) {
	_, project := scratchUser(t)
	for _, c := range knownClients() {
		places := slices.Clone(c.user)
		for _, pattern := range c.project {
			places = append(places, place{project, pattern})
		}
		for _, p := range places {
			path := write(t, filepath.Join(p.folder, strings.ReplaceAll(p.pattern, "*", "x")), `{"mcpServers": {"a": {"command": "x"}}}`)
			found := Installed(c.name)
			require.Len(t, found, 1, path)
			file, err := Load(found[0])
			require.NoError(t, err)
			require.Equal(t, c.name, file.Servers[0].Client(), path)
			require.Equal(t, p.folder == project, file.project == project, path)
			require.NoError(t, os.Remove(path))
		}
	}
}

func TestEachFormIsWrappedAndRestored(t *testing.T) {
	const entry = `{"command": "x", "args": ["y"]}`
	for text, client := range map[string]string{
		`{"a": ` + entry + `}`: "",
		`{"mcp": {"command": "x", "args": ["y"], "env": {"A": "b"}}}`:                                                "",
		`{"mcpServers": {"_comment": "mine", "a": {"transport": {"type": "stdio", "command": "x", "args": ["y"]}}}}`: "",
		`{"folders": [], "settings": {"mcp": {"inputs": [], "servers": {"a": ` + entry + `}}}}`:                      "vscode",
		`{"settings": {"mcp.servers": {"a": ` + entry + `}}}`:                                                        "vscode",
		`{"amp.mcpServers": {"a": ` + entry + `}}`:                                                                   "amp",
		"extensions:\n  a: {type: STDIO, cmd: x, args: [y]}\n":                                                       "goose",
		"[[mcp_servers]]\nname = 'a'\ntransport = 'stdio'\ncommand = 'x'\nargs = ['y']\n":                            "vibe",
		"[[mcp_servers]]\nname = 'a'\ntransport = 'stdio'\ncommand = ['x']\nargs = ['y']\n":                          "vibe",
	} {
		wrapped := rereadAfter(t, reread(t, []byte(text)).Wrap(Wrapping{Binary: "/bin/mcplc", Flags: []string{"--restart"}}))
		require.Len(t, wrapped.Servers, 1, text)
		s := wrapped.Servers[0]
		require.Equal(t, client, s.Client(), text)
		require.Equal(t, []string{"x", "y"}, append([]string{s.Command}, s.Args...), text)
		mcplc, flags := s.Wrapper()
		require.Equal(t, "/bin/mcplc", mcplc, text)
		require.Equal(t, []string{"--name", s.Name, "--or-exec", "--restart"}, flags, text)
		require.Equal(t, text, rereadAfter(t, wrapped.Unwrap()).doc.Text)
	}
}

func TestOtherSettingsAreNoServers(t *testing.T) {
	for _, c := range [][2]string{
		{"settings.json", `{"statusLine": {"type": "command", "command": "x"}}`},
		{"package.json", `{"name": "a", "repository": {"url": "https://example.com"}}`},
		{"any.json", `{"formatter": {"command": "x"}, "theme": "dark"}`},
		{".zed/settings.json", `{"formatter": {"command": "x"}}`},
		{".gemini/settings.json", `{"mcp": {"allowed": ["a"], "other": {"b": 1}}, "extensions": {"disabled": []}}`},
	} {
		file, err := parse(filepath.Join(t.TempDir(), c[0]), []byte(c[1]))
		require.NoError(t, err)
		require.Empty(t, file.Servers, c[0])
	}
}

func TestVibeIsGivenNoPathThatItWouldSplit(t *testing.T) {
	const entry = "[[mcp_servers]]\nname = 'a'\ncommand = "
	wrapping := Wrapping{Binary: `C:\tools\mcplc.exe`}
	require.ErrorContains(t, reread(t, []byte(entry+"'x'")).Wrap(wrapping).Results[0].Reason, "write the command as a list")
	require.Equal(t, Wrapped, reread(t, []byte(entry+"['x']")).Wrap(wrapping).Results[0].Outcome)
}

func TestFilesAsTheirClientsWriteThem(t *testing.T) {
	const plain = `{"mcpServers": {"a": {"command": "x", "args": ["y"]}}}`
	for _, c := range []struct{ client, variable, value, file, text string }{
		{"gemini", "GEMINI_CLI_HOME", "~/moved", "~/moved/.gemini/settings.json", plain},
		{"qwen", "QWEN_HOME", "~/moved", "~/moved/settings.json", plain},
		{"hermes", "HERMES_HOME", "~/data/profiles/one", "~/data/profiles/two/config.yaml", "mcp_servers:\n  a:\n    command: x\n    args: [y]\n"},
		{"hermes", "", "", "~/Local/hermes/config.yaml", "mcp_servers:\r\n  a: {command: x, args: [y]}\r\n"},
		{"kilo", "", "", ".kilocode/mcp.json", plain},
		{"kilo", "", "", "kilo.jsonc", `{"mcp": {"a": {"type": "local", "command": ["x", "y"]}}}`},
		{"pi", "", "", ".pi/mcp.json", plain},
		{"factory", "", "", ".factory/mcp.json", plain},
		{"grok", "", "", ".grok/settings.json", `{"mcpServers": {"a": {"name": "a", "transport": {"type": "stdio", "command": "x", "args": ["y"]}}}}`},
		{"grok", "", "", "~/.grok/user-settings.json", `{"mcp": {"servers": [{"id": "a", "transport": "stdio", "command": "x", "args": ["y"]}]}}`},
		{"amazon-q", "", "", ".amazonq/agents/default.json", `{"name": "q", "tools": ["@a"], ` + plain[1:]},
		{"openclaw", "", "", "~/.openclaw/openclaw.json", `{"mcp": {"servers": {"a": {"command": "x", "args": ["y"]}}}}`},
		{"openclaw", "", "", "~/.openclaw/openclaw.json", "// mine\n{port: +0x1F, half: .5, $say: 'it\\'s \"so\" \\\n on', mcp: {servers: {'a': {command: '\\x78', args: ['y',],},},},}"},
		{"mcporter", "", "", "config/mcporter.json", `{"mcpServers": {"a": {"executable": "x", "args": ["y"]}, "b": {"baseUrl": "https://example.com"}}}`},
	} {
		home, project := scratchUser(t)
		if c.variable != "" {
			t.Setenv(c.variable, c.value)
		}
		path := filepath.Join(project, c.file)
		if below, ok := strings.CutPrefix(c.file, "~/"); ok {
			path = filepath.Join(home, below)
		}
		require.Equal(t, []string{write(t, path, c.text)}, Installed(c.client), c.file)
		file, err := Load(path)
		require.NoError(t, err)
		wrapped, err := parse(path, bytesOf(t, file.Wrap(Wrapping{Binary: "/bin/mcplc"}).after))
		require.NoError(t, err)
		s := file.Servers[0]
		require.Equal(t, []string{c.client, "a", "x", "y"}, append([]string{s.Client(), s.Name, s.Command}, s.Args...), c.file)
		require.True(t, wrapped.Servers[0].Wrapped, c.file)
		for _, other := range file.Servers[1:] {
			require.NoError(t, other.Problem)
			require.Equal(t, Remote, other.Transport)
		}
		require.Equal(t, c.text, wrapped.Unwrap().after.doc.Text)
	}
}

func TestAPlainFolderIsNoClients(t *testing.T) {
	_, project := scratchUser(t)
	owner, _ := clientOfPath(knownClients(), filepath.Join(project, "config", "mcp.json"))
	require.Nil(t, owner)
}

func TestOnlyAJSON5FileMayLeaveOutQuotes(t *testing.T) {
	_, err := parse("mcp.json", []byte(`{mcpServers: {}}`))
	require.ErrorContains(t, err, "expected a key in double quotes")
	for _, broken := range []string{`{a: 'b}`, `{a: 'b\'`, `{a: '`, `{1a: 1}`, `{a: b}`, `{a: 1, 'a': 2}`} {
		_, err = parse("openclaw.json", []byte(broken))
		require.ErrorContains(t, err, "line 1, column ", broken)
	}
}
