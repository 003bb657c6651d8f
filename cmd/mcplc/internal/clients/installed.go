package clients

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Installed returns the clients' files that exist for this user and in the current
// directory, each once.
func Installed() []string {
	var paths []string
	add := func(folder string, names ...string) {
		if folder == "" {
			return
		}
		for _, name := range names {
			paths = append(paths, matches(filepath.Join(folder, filepath.FromSlash(name)))...)
		}
	}
	// A folder that cannot be named holds no files.
	home, _ := os.UserHomeDir()
	config, _ := os.UserConfigDir()
	current, _ := os.Getwd()
	inHome := func(variable, name string) string {
		if home != "" {
			name = filepath.Join(home, name)
		} else {
			name = ""
		}
		return cmp.Or(os.Getenv(variable), name)
	}

	add(config, "Claude/claude_desktop_config.json", "Zed/settings.json", "Block/goose/config/config.yaml")
	add(os.Getenv("LOCALAPPDATA"), "Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json")
	add(inHome("CLAUDE_CONFIG_DIR", ""), ".claude.json")
	for _, editor := range []string{"Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf"} {
		add(config, editor+"/User/mcp.json", editor+"/User/settings.json", editor+"/User/profiles/*/mcp.json",
			editor+"/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
			editor+"/User/globalStorage/rooveterinaryinc.roo-cline/settings/*mcp_settings.json")
	}
	add(home, ".cursor/mcp.json", ".codeium/windsurf/mcp_config.json", ".cline/data/settings/cline_mcp_settings.json",
		".gemini/settings.json", ".continue/config.yaml", ".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml")
	add(inHome("XDG_CONFIG_HOME", ".config"), "zed/settings.json", "opencode/opencode.json", "opencode/opencode.jsonc", "goose/config.yaml")
	add(inHome("CODEX_HOME", ".codex"), "config.toml")
	add(inHome("HERMES_HOME", ".hermes"), "config.yaml")
	add(current, ".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", ".vscode/settings.json", ".roo/mcp.json",
		".gemini/settings.json", ".zed/settings.json", "opencode.json", "opencode.jsonc", ".opencode/opencode.json",
		".opencode/opencode.jsonc", ".codex/config.toml", ".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml")
	return Distinct(paths)
}

// matches returns the regular files that a path with at most one * names. Unlike
// filepath.Glob it takes brackets in a folder's name literally.
func matches(pattern string) []string {
	paths := []string{pattern}
	if before, after, wild := strings.Cut(pattern, "*"); wild {
		folder, prefix := filepath.Split(before)
		suffix, rest, _ := strings.Cut(after, string(filepath.Separator))
		entries, _ := os.ReadDir(folder) // most clients are not installed
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefix) && strings.HasSuffix(entry.Name(), suffix) {
				paths = append(paths, filepath.Join(folder, entry.Name(), rest))
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !isFile(path) })
}

// Distinct drops each path that leads to the same file as an earlier one.
func Distinct(paths []string) []string {
	var seen []os.FileInfo
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		info, err := os.Stat(path)
		if err != nil {
			return false // whoever reads it says what is wrong
		}
		repeated := slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) })
		seen = append(seen, info)
		return repeated
	})
}
