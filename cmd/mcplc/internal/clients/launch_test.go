package clients

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func write(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func resolve(t *testing.T, path, text string) (Launch, error) {
	file, err := Load(write(t, path, text))
	require.NoError(t, err)
	return file.Resolve(file.Servers[0])
}

func TestEachClientsVariables(t *testing.T) {
	t.Setenv("V", "v")
	const words = `["${V}", "${UNSET_V:-d}", "$V", "${env:V}", "{env:V}", "${{ secrets.V }}"]`
	const entry = `{"command": "x", "args": ` + words + `}`
	for _, c := range [][3]string{
		{"claude_desktop_config.json", `{"mcpServers": {"a": ` + entry + `}}`, "${V} ${UNSET_V:-d} $V ${env:V} {env:V} ${{ secrets.V }}"},
		{"any.json", `{"mcpServers": {"a": ` + entry + `}}`, "v d $V v {env:V} ${{ secrets.V }}"},
		{".gemini/settings.json", `{"mcpServers": {"a": ` + strings.Replace(entry, "${env:V}", "-", 1) + `}}`, "v d v - {env:V} ${{ secrets.V }}"},
		{"vscode.json", `{"servers": {"a": ` + entry + `}}`, "${V} ${UNSET_V:-d} $V v {env:V} ${{ secrets.V }}"},
		{"opencode.json", `{"mcp": {"a": ` + entry + `}}`, "${V} ${UNSET_V:-d} $V ${env:V} v ${{ secrets.V }}"},
		{"continue.yaml", "mcpServers:\n- " + entry, "${V} ${UNSET_V:-d} $V ${env:V} {env:V} v"},
		{"hermes.yaml", "mcp_servers:\n a: " + entry, "v d $V v {env:V} ${{ secrets.V }}"},
	} {
		launch, err := resolve(t, filepath.Join(t.TempDir(), c[0]), c[1])
		require.NoError(t, err, c[0])
		require.Equal(t, c[2], strings.Join(launch.Args, " "), c[0])
	}
}

func TestResolveGivesTheServersOwnLaunch(t *testing.T) {
	home, project := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Setenv("GONE", "here")
	write(t, filepath.Join(project, ".env"), "\uFEFF# comment\r\nA=file\r\nB='two words'\r\n")
	launch, err := resolve(t, filepath.Join(project, ".vscode", "mcp.json"), `{"servers": {"a": {
		"command": "mcplc", "args": ["run", "--", "~/serve", 8080, "${workspaceFolder}"],
		"cwd": "sub", "envFile": "${workspaceFolder}/.env", "env": {"A": 0.20, "GONE": null}}}}`)
	require.NoError(t, err)
	require.Equal(t, Launch{
		Name: "a", Mcplc: "mcplc", Command: home + "/serve", Args: []string{"8080", project},
		Env: []string{"A=file", "B=two words", "A=0.20"}, Unset: []string{"GONE"}, Dir: filepath.Join(project, "sub"),
	}, launch)
	require.NotContains(t, launch.Environ(), "GONE=here")
	require.Contains(t, launch.Environ(), "B=two words")
}

func TestResolveNamesWhatItLacks(t *testing.T) {
	for member, want := range map[string]string{
		`"env": {"K": "${input:key}"}`: "cannot resolve ${input:key}",
		`"args": ["${UNSET_V}"]`:       "cannot resolve ${UNSET_V}: set UNSET_V",
		`"cwd": "${env:UNSET_V}"`:      "cannot resolve ${env:UNSET_V}",
		`"envFile": "missing.env"`:     "missing.env",
	} {
		_, err := resolve(t, filepath.Join(t.TempDir(), "mcp.json"), `{"mcpServers": {"a": {"command": "x", `+member+`}}}`)
		require.ErrorContains(t, err, want)
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "mcp.json"), "{}")
	require.NoError(t, os.Truncate(path, maxSize+1))
	_, err := Load(path)
	require.ErrorIs(t, err, errTooBig)
}
