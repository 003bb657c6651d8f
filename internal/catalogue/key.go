package catalogue

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/platform"
)

// Server is all that is known to decide what a server answers.
type Server struct {
	Name, Scope, Command string
	Args                 []string
	// Env is the server's whole environment. An empty Dir is the caller's own.
	Env []string
	Dir string
}

// Client is what a server may tell its clients apart by. It is comparable.
type Client struct {
	Revision, Name, Capabilities string
	// Modern is set in the era without a handshake. Discovered is set for a handshake that
	// follows an answered server/discover, which some servers refuse.
	Modern, Discovered bool
}

// Params is what matters here of a request's params.
type Params struct {
	ProtocolVersion, ClientInfo, Capabilities, Cursor json.RawMessage
	Meta                                              map[string]json.RawMessage `json:"_meta"`
}

// Legacy returns the client that the params of initialize describe.
func (p Params) Legacy() Client { return clientOf(p.ProtocolVersion, p.ClientInfo, p.Capabilities) }

// Modern returns the client that a request's _meta describes, a _meta that says only that,
// and whether it names a revision.
func (p Params) Modern() (c Client, meta []byte, ok bool) {
	const (
		revision     = "io.modelcontextprotocol/protocolVersion"
		info         = "io.modelcontextprotocol/clientInfo"
		capabilities = "io.modelcontextprotocol/clientCapabilities"
	)
	own := map[string]json.RawMessage{revision: p.Meta[revision], info: p.Meta[info], capabilities: p.Meta[capabilities]}
	c = clientOf(own[revision], own[info], own[capabilities])
	c.Modern = true
	return c, Object(own), c.Revision != ""
}

func clientOf(revision, info, capabilities json.RawMessage) Client {
	var client struct{ Name json.RawMessage }
	_ = json.Unmarshal(info, &client) // then it has no name
	return Client{Revision: canonical(revision), Name: canonical(client.Name), Capabilities: canonical(capabilities)}
}

// parts are the things that an entry depends on, each under the words that name it.
type parts map[string]string

const (
	partDirectory = "the directory"
	partCode      = "the server's code"
)

func (c Client) parts() parts {
	return parts{
		"the protocol revision":     fmt.Sprint(c.Revision, c.Modern, c.Discovered),
		"the client's capabilities": c.Capabilities,
	}
}

// resolve fails for a command that does not exist.
func (s Server) resolve() (dir, executable string, err error) {
	dir, err = filepath.Abs(s.Dir)
	if err != nil {
		return "", "", err
	}
	executable, err = platform.Resolve(s.Command, dir)
	executable = within(dir, executable)
	// The file itself stays unresolved: a virtual environment's python is a link to the system's.
	return dir, filepath.Join(realPath(filepath.Dir(executable)), filepath.Base(executable)), err
}

func (s Server) getenv(name string) string {
	for _, entry := range slices.Backward(s.Env) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}

// survey is the circumstances of a server at one moment.
type survey struct {
	dir string
	// parts lacks the code, which is packages and sources.
	parts    parts
	packages []string
	sources  []source
	// unknown says why the sources could not be seen, if so.
	unknown string
}

// source is a source file, as hashes of its path and of its path, size and time.
type source struct{ path, state uint64 }

func (s Server) survey(stateDir string) (survey, error) {
	dir, executable, err := s.resolve()
	if err != nil {
		return survey{}, err
	}
	code := s.code(dir, executable)
	p := parts{
		"the command": fmt.Sprintf("%q %q", filepath.Base(s.Command), s.Args), partDirectory: dir,
		"the executable": executable + stamp(executable) + strings.Join(code.programs, "\x00"),
	}
	named := []string{realPath(executable)}
	for i, arg := range s.Args {
		_, value, _ := strings.Cut(arg, "=") // as in --config=FILE
		for _, path := range []string{within(dir, value), within(dir, arg)} {
			if file := stamp(path); file != "" && !slices.Contains(dataTypes, strings.ToLower(filepath.Ext(path))) {
				p[fmt.Sprint("the file in argument ", i+1)] = file
				named = append(named, realPath(path))
			}
		}
	}
	for _, entry := range s.Env {
		name, value, _ := strings.Cut(entry, "=")
		if strings.EqualFold(name, "PATH") {
			value = realFolders(dir, value)
		}
		if name != "" && !matchesAny(ignoredEnv, name) {
			p["the variable "+name] = value
		}
	}

	found := survey{dir: dir, parts: p, packages: s.withChoiceOfNpx(stateDir, code.Packages)}
	for _, project := range code.Projects {
		err := project.Walk(func(path string, info fs.FileInfo) {
			if !slices.Contains(named, path) { // or one edit would be two differences
				found.sources = append(found.sources, sourceOf(path, info))
			}
		})
		if err != nil {
			found.sources, found.unknown = nil, s.secrets().Text(err.Error())
			break
		}
	}
	slices.SortFunc(found.sources, func(a, b source) int { return cmp.Compare(a.path, b.path) })
	return found, nil
}

func sourceOf(path string, info fs.FileInfo) source {
	h := fnv.New64a()
	h.Write([]byte(path))
	name := h.Sum64()
	_ = binary.Write(h, binary.BigEndian, []int64{info.Size(), info.ModTime().UnixNano()}) // a hash takes all
	return source{name, h.Sum64()}
}

// withCode returns all the parts. It leaves out the sources in own, which is sorted.
func (s survey) withCode(own []uint64) parts {
	h := sha256.New()
	fmt.Fprintf(h, "%q%q", s.packages, s.unknown)
	var state [8]byte
	for _, file := range s.sources {
		if _, isOwn := slices.BinarySearch(own, file.path); !isOwn {
			h.Write(binary.BigEndian.AppendUint64(state[:0], file.state))
		}
	}
	all := maps.Clone(s.parts)
	all[partCode] = string(h.Sum(nil))
	return all
}

// written compares the sources before and after a start. It returns those that were written
// meanwhile, and those of them that count as the server's own work: they are new, or were also
// written during the start before. One change alone may be an edit.
func written(before, after []source, lastTime []uint64) (all, own []uint64) {
	for _, file := range after {
		i, existed := slices.BinarySearchFunc(before, file.path, func(s source, path uint64) int { return cmp.Compare(s.path, path) })
		if existed && before[i] == file {
			continue
		}
		all = append(all, file.path)
		if _, again := slices.BinarySearch(lastTime, file.path); again || !existed {
			own = append(own, file.path)
		}
	}
	return all, own
}

func (s Server) secrets() *redact.Redactor {
	return redact.New(s.Env, slices.Concat([]string{s.Command}, s.Args))
}

// realFolders spells a PATH by the real folders in it, each once.
func realFolders(dir, list string) string {
	var folders []string
	for _, entry := range filepath.SplitList(list) {
		folder, err := filepath.EvalSymlinks(within(dir, entry))
		if err == nil && !slices.Contains(folders, folder) && !matchesAny(ignoredFolders, filepath.Base(folder)) {
			folders = append(folders, folder)
		}
	}
	return strings.Join(folders, "\x00")
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// stamp returns the size and time of a regular file, or "".
func stamp(path string) string {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return fmt.Sprint(" ", info.Size(), info.ModTime().UnixNano())
	}
	return ""
}

// matchesAny reports whether a name fits one of the patterns, in which one * stands for any text.
func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, suffix, wild := strings.Cut(pattern, "*")
		return name == pattern || wild && strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix)
	})
}

// dataTypes are files that a server is given in order to write them.
var dataTypes = strings.Fields(".db .sqlite .sqlite3 .duckdb .log .jsonl")

// ignoredFolders are put on PATH by a client or a package manager, for one run or one version of its own.
var ignoredFolders = strings.Fields("codex-arg0* codex-path yarn--* xfs-*")

// ignoredEnv are the variables that differ from one terminal, login, client's version or client's
// session to the next, and say nothing about a server. One that is missing here costs a start; one
// too many could show wrong tools.
var ignoredEnv = strings.Fields(`
	_ OLDPWD PWD SHLVL COLUMNS LINES TERM COLORTERM COLORFGBG TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID GPG_TTY TTY
	TERMINFO TERM_FEATURES LC_TERMINAL LC_TERMINAL_VERSION VTE_VERSION TERMINAL_EMULATOR TERMINATOR_* TILIX_ID GHOSTTY_* WARP_*_ID
	WINDOWID WINDOW STY TMUX TMUX_PANE ZELLIJ ZELLIJ_PANE_ID ZELLIJ_SESSION_NAME ITERM_SESSION_ID ITERM_PROFILE WT_SESSION WT_PROFILE_ID
	KITTY_* WEZTERM_* ALACRITTY_* GNOME_TERMINAL_* KONSOLE_* SHELL_SESSION_ID STARSHIP_SESSION_KEY ATUIN_SESSION ATUIN_HISTORY_ID
	_P9K_* P9K_* POSH_PID POSH_SESSION_ID MCFLY_SESSION_ID MCFLY_HISTORY DIRENV_* __MISE_* FNM_MULTISHELL_PATH
	SSH_TTY SSH_CLIENT SSH_CONNECTION SSH_AUTH_SOCK SSH_AGENT_PID XDG_SESSION_ID XDG_ACTIVATION_TOKEN DESKTOP_STARTUP_ID
	INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID GIO_LAUNCHED_DESKTOP_FILE_PID SECURITYSESSIONID LaunchInstanceID
	XPC_SERVICE_NAME XPC_FLAGS __CFBundleIdentifier WSL_INTEROP CHROME_CRASHPAD_PIPE_NAME CURSOR_TRACE_ID
	VSCODE_PID VSCODE_IPC_HOOK* VSCODE_GIT_* VSCODE_NONCE VSCODE_INJECTION VSCODE_CODE_CACHE_PATH VSCODE_NLS_CONFIG VSCODE_CWD
	AI_AGENT CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH CLAUDE_CODE_VERSION CLAUDE_AGENT_SDK_VERSION
	CLAUDE_CODE_SSE_PORT CLAUDE_CODE_SESSION_ID CLAUDE_SESSION_ID CLAUDE_PID CODEX_THREAD_ID OPENCODE_PID OPENCODE_RUN_ID
	CLAUDE_CODE_CHILD_NOTES_DIR CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS CLAUDE_CODE_MESSAGING_SOCKET CLAUDE_CODE_MESSAGING_TOKEN
	npm_config_user_agent npm_config_npm_version
	COPILOT_AGENT_SESSION_ID COPILOT_CLI_*VERSION QWEN_CODE_LAUNCHER_PID QWEN_CODE_SESSION_ID QWEN_CODE_*VERSION MCPLC_INSTANCE`)
