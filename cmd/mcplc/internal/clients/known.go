package clients

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// client is a program that starts MCP servers. Its places are patterns for [path.Match].
type client struct {
	name          string // for --client
	variables     dialect
	user          []place                // the user's files
	project       []string               // a project's files, below its folder
	fileName      string                 // a name that marks a file as this client's wherever it lies
	effects       func(*Server) []string // what else wrapping a server changes
	folder        string                 // all below it is this client's
	noWrap        error                  // why these files should not be wrapped
	splitsCommand bool                   // it splits a command into words as a shell does
	desktop       bool                   // it may lack the PATH of the user's shell
}

// place is a pattern below a folder. The folder is taken literally, and is empty if
// this system has none.
type place struct{ folder, pattern string }

// knownClients is the table of clients. One whose key for its servers is new also
// needs a row in [layouts]. A client whose files differ in kind has a row for each kind.
func knownClients() []client {
	home, _ := os.UserHomeDir()
	settings, _ := os.UserConfigDir()
	in := func(folder string, patterns ...string) (places []place) {
		for _, pattern := range patterns {
			places = append(places, place{folder, pattern})
		}
		return places
	}
	// env is the folder in a variable, or else its default below the home directory.
	env := func(variable, fallback string) string {
		if home == "" {
			return os.Getenv(variable)
		}
		if below, ok := strings.CutPrefix(filepath.ToSlash(os.Getenv(variable))+"/", "~/"); ok { // as no shell has expanded it
			return filepath.Join(home, below)
		}
		return cmp.Or(os.Getenv(variable), filepath.Join(home, fallback))
	}
	// editor is the user's folder in each of these builds of VS Code.
	editor := func(builds []string, patterns ...string) (places []place) {
		for _, build := range builds {
			for _, pattern := range patterns {
				places = append(places, place{settings, build + "/User/" + pattern})
			}
		}
		return places
	}
	const msix = "Packages/Claude_*/LocalCache/Roaming/Claude/"
	claude := env("CLAUDE_CONFIG_DIR", ".claude")
	xdg := env("XDG_CONFIG_HOME", ".config")
	hermes := env("HERMES_HOME", ".hermes")
	if above := filepath.Dir(hermes); filepath.Base(above) == "profiles" { // the variable names the profile in use
		hermes = filepath.Dir(above)
	}
	hermesFiles := []string{"config.yaml", "profiles/*/config.yaml"}
	amazonQFiles := func(folder string) []string {
		return []string{folder + "/agents/*.json", folder + "/cli-agents/*.json", folder + "/default.json", folder + "/mcp.json"}
	}
	vscode := []string{"Code", "Code - Insiders", "VSCodium"}
	everyEditor := append([]string{"Cursor", "Windsurf"}, vscode...)
	editorFiles := []string{"mcp.json", "settings.json", "profiles/*/mcp.json"}

	return []client{{
		name: "claude-desktop", fileName: "claude_desktop_config.json", effects: claudeDesktopEffects, desktop: true,
		user: append(in(settings, "Claude/claude_desktop_config.json", "Claude/Claude Extensions/*/manifest.json"),
			in(os.Getenv("LOCALAPPDATA"), msix+"claude_desktop_config.json", msix+"Claude Extensions/*/manifest.json")...),
	}, {
		name: "claude-code", variables: shellVariables, fileName: ".claude.json",
		user:    in(env("CLAUDE_CONFIG_DIR", ""), ".claude.json"),
		project: []string{".mcp.json"},
	}, {
		name: "claude-code", variables: shellVariables, noWrap: errPlugin, folder: filepath.Join(claude, "plugins"),
		user: in(claude, "plugins/cache/*/.mcp.json", "plugins/cache/*/*/.mcp.json", "plugins/cache/*/*/*/.mcp.json",
			"plugins/cache/*/*/*/.claude-plugin/plugin.json"),
	}, {
		name: "cursor", variables: commonVariables, desktop: true,
		user:    append(in(home, ".cursor/mcp.json"), editor([]string{"Cursor"}, editorFiles...)...),
		project: []string{".cursor/mcp.json"},
	}, {
		name: "vscode", variables: editorVariables,
		user: append(editor(vscode, editorFiles...), in(home, ".vscode-server/data/User/mcp.json", ".vscode-server-insiders/data/User/mcp.json")...),
		project: []string{".vscode/mcp.json", ".vscode/settings.json", "*.code-workspace",
			".devcontainer.json", ".devcontainer/devcontainer.json", ".devcontainer/*/devcontainer.json"},
	}, {
		name: "windsurf", variables: commonVariables, desktop: true,
		user: slices.Concat(in(home, ".codeium/windsurf/mcp_config.json"), editor([]string{"Windsurf"}, editorFiles...),
			in(xdg, "devin/mcp_config.json"), in(settings, "devin/mcp_config.json")),
		project: []string{".devin/mcp_config.json"},
	}, {
		name: "cline", variables: commonVariables, fileName: "cline_mcp_settings.json",
		user: append(in(home, ".cline/data/settings/cline_mcp_settings.json"),
			editor(everyEditor, "globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json")...),
	}, {
		name: "roo", variables: commonVariables,
		user:    editor(everyEditor, "globalStorage/rooveterinaryinc.roo-cline/settings/*mcp_settings.json"),
		project: []string{".roo/mcp.json"},
	}, {
		name: "gemini", variables: shellVariables | bareVariables,
		user:    in(env("GEMINI_CLI_HOME", ""), ".gemini/settings.json"),
		project: []string{".gemini/settings.json"},
	}, {
		name:    "zed",
		user:    append(in(settings, "Zed/settings.json"), in(xdg, "zed/settings.json")...),
		project: []string{".zed/settings.json"},
	}, {
		name: "opencode", variables: braceVariables,
		user:    in(xdg, "opencode/opencode.json", "opencode/opencode.jsonc"),
		project: []string{".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"},
	}, {
		name:    "codex",
		user:    in(env("CODEX_HOME", ".codex"), "config.toml"),
		project: []string{".codex/config.toml"},
	}, {
		name: "goose", effects: gooseEffects,
		user: append(in(settings, "Block/goose/config/config.yaml"), in(xdg, "goose/config.yaml")...),
	}, {
		name: "continue", variables: secretVariables,
		user:    in(home, ".continue/config.yaml", ".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml", ".continue/mcpServers/*.json"),
		project: []string{".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml", ".continue/mcpServers/*.json"},
	}, {
		name: "hermes", variables: shellVariables | envVariables | homeTilde, effects: hermesEffects,
		user: append(in(hermes, hermesFiles...), in(os.Getenv("LOCALAPPDATA"), "hermes/"+hermesFiles[0], "hermes/"+hermesFiles[1])...),
	}, {
		name: "copilot", variables: shellVariables | bareVariables,
		user:    in(env("COPILOT_HOME", ".copilot"), "mcp-config.json"),
		project: []string{".github/mcp.json"},
	}, {
		name: "qwen", variables: shellVariables | bareVariables,
		user:    in(env("QWEN_HOME", ".qwen"), "settings.json"),
		project: []string{".qwen/settings.json"},
	}, {
		name: "amp", variables: shellVariables,
		user:    append(in(xdg, "amp/settings.json", "amp/settings.jsonc"), in(home, ".config/amp/settings.json")...),
		project: []string{".amp/settings.json"},
	}, {
		name: "kiro", variables: commonVariables,
		user:    in(home, ".kiro/settings/mcp.json"),
		project: []string{".kiro/settings/mcp.json"},
	}, {
		name: "junie", variables: commonVariables,
		user:    in(home, ".junie/mcp/mcp.json"),
		project: []string{".junie/mcp/mcp.json"},
	}, {
		name: "trae", variables: commonVariables,
		user:    append(in(home, ".trae/mcp.json"), editor([]string{"Trae", "Trae CN"}, "mcp.json")...),
		project: []string{".trae/mcp.json"},
	}, {
		name: "crush", variables: shellVariables | bareVariables,
		user:    in(xdg, "crush/crush.json"),
		project: []string{"crush.json", ".crush.json"},
	}, {
		name: "vibe", splitsCommand: true,
		user:    in(env("VIBE_HOME", ".vibe"), "config.toml"),
		project: []string{".vibe/config.toml"},
	}, {
		name: "antigravity", variables: commonVariables,
		user: in(home, ".gemini/antigravity/mcp_config.json", ".gemini/config/mcp_config.json"),
	}, {
		name: "lm-studio", variables: commonVariables, desktop: true,
		user: in(home, ".lmstudio/mcp.json"),
	}, {
		name: "kilo", variables: commonVariables,
		user: append(in(home, ".kilocode/cli/global/settings/mcp_settings.json"),
			editor(everyEditor, "globalStorage/kilocode.kilo-code/settings/mcp_settings.json")...),
		project: []string{".kilocode/mcp.json"},
	}, {
		name: "kilo", variables: braceVariables, // its later versions, which read opencode's form
		user:    in(xdg, "kilo/kilo.json", "kilo/kilo.jsonc"),
		project: []string{".kilo/kilo.json", ".kilo/kilo.jsonc", "kilo.json", "kilo.jsonc"},
	}, {
		name: "pi", variables: shellVariables,
		user:    in(env("PI_CODING_AGENT_DIR", ".pi/agent"), "mcp.json"),
		project: []string{".pi/mcp.json"},
	}, {
		name: "factory", variables: shellVariables,
		user:    in(home, ".factory/mcp.json"),
		project: []string{".factory/mcp.json"},
	}, {
		name:    "grok",
		user:    in(home, ".grok/user-settings.json"),
		project: []string{".grok/settings.json"},
	}, {
		name: "amazon-q", variables: envVariables,
		user:    in(home, amazonQFiles(".aws/amazonq")...),
		project: amazonQFiles(".amazonq"),
	}, {
		name: "openclaw", variables: shellVariables, fileName: "openclaw.json",
		user: append(in(env("OPENCLAW_STATE_DIR", ".openclaw"), "openclaw.json"), fileIn("OPENCLAW_CONFIG_PATH")...),
	}, {
		name: "mcporter", variables: shellVariables, fileName: "mcporter.json",
		user:    in(home, ".mcporter/mcporter.json", ".mcporter/mcporter.jsonc"),
		project: []string{"config/mcporter.json"},
	}}
}

// fileIn returns the place that a variable names, if it is set.
func fileIn(variable string) []place {
	file := os.Getenv(variable)
	if file == "" {
		return nil
	}
	return []place{{filepath.Dir(file), filepath.Base(file)}}
}

// Names returns the names of the known clients.
func Names() (names []string) {
	for _, c := range knownClients() {
		names = append(names, c.name)
	}
	return slices.Compact(names)
}

// Installed returns the files that exist for this user and in the current directory,
// each once: those of the clients named, or else of all.
func Installed(names ...string) []string {
	var user, project []string
	current, _ := os.Getwd() // without one there is no project
	for _, c := range knownClients() {
		if len(names) > 0 && !slices.Contains(names, c.name) {
			continue
		}
		for _, p := range c.user {
			user = append(user, p.files()...)
		}
		project = append(project, c.projectFiles(current)...)
	}
	return Distinct(append(user, project...))
}

func (c *client) projectFiles(folder string) (files []string) {
	for _, pattern := range c.project {
		files = append(files, place{folder, pattern}.files()...)
	}
	return files
}

// files returns the regular files that match.
func (p place) files() (files []string) {
	if p.folder == "" {
		return nil
	}
	names, _ := fs.Glob(os.DirFS(p.folder), p.pattern) // fails only for a bad pattern
	for _, name := range names {
		if file := filepath.Join(p.folder, name); isFile(file) {
			files = append(files, file)
		}
	}
	return files
}

func (p place) matches(file string) bool {
	rel, err := filepath.Rel(p.folder, file)
	if err != nil || p.folder == "" {
		return false
	}
	ok, _ := path.Match(p.pattern, filepath.ToSlash(rel))
	return ok
}

// clientOfPath returns the client that keeps a file there, or nil, and the project that
// the file belongs to, or "" for a file that serves every project.
func clientOfPath(known []client, file string) (_ *client, project string) {
	file, _ = filepath.Abs(file) // without it no place matches
	for i, c := range known {
		if filepath.IsAbs(c.folder) && strings.HasPrefix(file, c.folder+string(filepath.Separator)) ||
			slices.ContainsFunc(c.user, func(p place) bool { return p.matches(file) }) {
			return &known[i], ""
		}
	}
	for i, c := range known {
		for _, pattern := range c.project {
			if folder := path.Dir(pattern); folder != "." && folder[0] == '.' { // all that lies in a client's hidden folder is its own
				pattern = folder + "/*"
			}
			project = file
			for range strings.SplitSeq(pattern, "/") {
				project = filepath.Dir(project)
			}
			if !(place{project, pattern}).matches(file) {
				continue
			}
			if home, _ := os.UserHomeDir(); project == home {
				project = ""
			}
			return &known[i], project
		}
		if c.fileName == filepath.Base(file) {
			return &known[i], ""
		}
	}
	return nil, ""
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
