package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// dialect is the set of variables that a client expands.
type dialect uint8

const (
	shellVariables     dialect = 1 << iota // ${V} and ${V:-default}
	bareVariables                          // $V
	envVariables                           // ${env:V}
	workspaceVariables                     // ${workspaceFolder}, ${userHome}, ${input:id} and the like
	braceVariables                         // {env:V} and {file:path}
	secretVariables                        // ${{ secrets.V }}
	homeTilde                              // a leading ~

	editorVariables = envVariables | workspaceVariables | homeTilde
	commonVariables = shellVariables | envVariables | workspaceVariables // all that are written with ${}
)

var variablePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{\{[^{}]*\}\}|\$\{[^{}]+\}|\$[A-Za-z_]\w*|\{(?:env|file):[^{}]+\}`)
})

// expander fills in variables as one client would, and keeps the first failure.
type expander struct {
	dialect   dialect
	workspace string
	folder    string // the file's
	err       error
}

func (e *expander) expand(text string) string {
	if e.has(homeTilde) && (text == "~" || strings.HasPrefix(text, "~/") || strings.HasPrefix(text, `~\`)) {
		return e.home("~") + e.expand(text[1:])
	}
	return variablePattern().ReplaceAllStringFunc(text, e.value)
}

func (e *expander) has(d dialect) bool { return e.dialect&d != 0 }

// value returns a variable as it is written if this client does not know the form.
func (e *expander) value(variable string) string {
	inner := strings.Trim(variable, "${} ")
	kind, name, qualified := strings.Cut(inner, ":")
	switch {
	case strings.HasPrefix(variable, "${{"):
		if e.has(secretVariables) {
			return e.env(variable, inner[strings.LastIndexByte(inner, '.')+1:])
		}
	case variable[0] == '{':
		if e.has(braceVariables) && kind == "env" {
			return e.env(variable, name)
		} else if e.has(braceVariables) {
			return e.file(variable, name)
		}
	case variable[1] != '{':
		if e.has(bareVariables) {
			return e.env(variable, inner)
		}
	case strings.HasPrefix(name, "-") && e.has(shellVariables):
		if value := os.Getenv(kind); value != "" {
			return value
		}
		return variable[strings.Index(variable, ":-")+len(":-") : len(variable)-1]
	case qualified && kind == "env" && e.has(envVariables):
		return e.env(variable, name)
	case qualified && !strings.HasPrefix(name, "-") && e.has(workspaceVariables):
		return e.fail(variable, "only the client knows its value; write the value or an environment variable in its place")
	default:
		if value, ok := e.builtin(inner); ok {
			return value
		} else if e.has(shellVariables) {
			return e.env(variable, inner)
		}
	}
	return variable
}

func (e *expander) builtin(name string) (string, bool) {
	if !e.has(workspaceVariables) {
		return "", false
	}
	switch name {
	case "workspaceFolder", "workspaceRoot", "cwd":
		return e.workspace, true
	case "workspaceFolderBasename":
		return filepath.Base(e.workspace), true
	case "userHome":
		return e.home("${userHome}"), true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	}
	return "", false
}

func (e *expander) env(variable, name string) string {
	if value, ok := os.LookupEnv(name); ok {
		return value
	}
	return e.fail(variable, "set "+name+" in the environment")
}

func (e *expander) home(variable string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		return e.fail(variable, err.Error())
	}
	return home
}

func (e *expander) file(variable, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(e.home(variable), rest)
	}
	text, err := readText(resolveFrom(e.folder, path))
	if err != nil {
		return e.fail(variable, err.Error())
	}
	return strings.TrimSpace(text)
}

func (e *expander) fail(variable, why string) string {
	if e.err == nil {
		e.err = fmt.Errorf("cannot resolve %s: %s", variable, why)
	}
	return variable
}

// resolveFrom returns path, taken from folder if it is relative.
func resolveFrom(folder, path string) string {
	if isFullPath(path) {
		return path
	}
	return filepath.Join(folder, path)
}
