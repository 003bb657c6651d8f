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
	for _, variable := range []string{"XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "HERMES_HOME", "VIBE_HOME"} {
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
