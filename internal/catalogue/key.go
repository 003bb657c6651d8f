package catalogue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

func (c Client) parts() parts {
	return parts{
		"the protocol revision":     fmt.Sprint(c.Revision, c.Modern, c.Discovered),
		"the client's name":         c.Name,
		"the client's capabilities": c.Capabilities,
	}
}

// parts fails for a command that does not exist.
func (s Server) parts() (parts, error) {
	dir, err := filepath.Abs(s.Dir)
	if err != nil {
		return nil, err
	}
	path, err := platform.Resolve(s.Command, dir)
	if err != nil {
		return nil, err
	}
	p := parts{"the command": fmt.Sprintf("%q %q", s.Command, s.Args), "the directory": dir, "the executable": path + stamp(dir, path)}
	for i, arg := range s.Args {
		_, value, _ := strings.Cut(arg, "=") // as in --config=FILE
		if file := cmp.Or(stamp(dir, arg), stamp(dir, value)); file != "" {
			p[fmt.Sprint("the file in argument ", i+1)] = file
		}
	}
	for _, entry := range s.Env {
		if name, value, _ := strings.Cut(entry, "="); name != "" && !slices.Contains(passing, name) {
			p["the variable "+name] = value
		}
	}
	return p, nil
}

// stamp returns the size and time of a regular file, or "".
func stamp(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return fmt.Sprint(" ", info.Size(), info.ModTime().UnixNano())
	}
	return ""
}

// passing are the variables that differ from one terminal, login or client's session to the
// next, and say nothing about a server. One that is missing here costs a start; one too many
// could show wrong tools.
var passing = strings.Fields(`
	_ OLDPWD PWD SHLVL COLUMNS LINES TERM COLORTERM COLORFGBG TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID GPG_TTY
	WINDOWID WINDOW STY TMUX TMUX_PANE ZELLIJ_PANE_ID ZELLIJ_SESSION_NAME ITERM_SESSION_ID WT_SESSION WT_PROFILE_ID
	KITTY_PID KITTY_WINDOW_ID KITTY_PUBLIC_KEY KITTY_LISTEN_ON WEZTERM_PANE WEZTERM_UNIX_SOCKET ALACRITTY_WINDOW_ID
	ALACRITTY_SOCKET ALACRITTY_LOG GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE KONSOLE_DBUS_SERVICE KONSOLE_DBUS_SESSION
	KONSOLE_DBUS_WINDOW SHELL_SESSION_ID STARSHIP_SESSION_KEY ATUIN_SESSION ATUIN_HISTORY_ID
	SSH_TTY SSH_CLIENT SSH_CONNECTION SSH_AUTH_SOCK SSH_AGENT_PID XDG_SESSION_ID XDG_ACTIVATION_TOKEN DESKTOP_STARTUP_ID
	INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID GIO_LAUNCHED_DESKTOP_FILE_PID SECURITYSESSIONID LaunchInstanceID
	XPC_SERVICE_NAME WSL_INTEROP VSCODE_PID VSCODE_IPC_HOOK VSCODE_IPC_HOOK_CLI VSCODE_GIT_IPC_HANDLE VSCODE_NONCE
	CLAUDE_CODE_SSE_PORT CLAUDE_CODE_SESSION_ID CLAUDE_SESSION_ID CLAUDE_PID CODEX_THREAD_ID OPENCODE_PID OPENCODE_RUN_ID
	CLAUDE_CODE_CHILD_NOTES_DIR CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS CLAUDE_CODE_MESSAGING_SOCKET CLAUDE_CODE_MESSAGING_TOKEN
	COPILOT_AGENT_SESSION_ID QWEN_CODE_LAUNCHER_PID QWEN_CODE_SESSION_ID MCPLC_INSTANCE`)
