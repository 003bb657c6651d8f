package check

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/naming"
	"github.com/mcplc/mcplc/engine"
)

// Target is a server to check, or an entry that cannot be.
type Target struct {
	Name    string
	File    string
	Skip    string // why there is nothing to check
	Problem error  // why the entry cannot be started

	spec engine.Spec
}

// Command returns the target for a command line.
func Command(words []string) Target {
	name := naming.Server(words)
	return Target{Name: name, spec: engine.Spec{Name: name, Command: words[0], Args: words[1:]}}
}

// Entry returns the target for a server in a client's file.
func Entry(file *clients.File, server clients.Server) Target {
	target := Target{Name: server.Label(), File: file.Path}
	switch {
	case server.Problem != nil:
		target.Problem = server.Problem
	case server.Transport != clients.Stdio:
		target.Skip = "remote"
	case !server.Enabled:
		target.Skip = "disabled"
	default:
		target.spec, target.Problem = entrySpec(file, server)
	}
	return target
}

func entrySpec(file *clients.File, server clients.Server) (engine.Spec, error) {
	launch, err := file.Resolve(server)
	if err != nil {
		return engine.Spec{}, err
	}
	name := cmp.Or(launch.Name, naming.Server(append([]string{launch.Command}, launch.Args...)))
	command, err := locate(launch)
	return engine.Spec{Name: name, Command: command, Args: launch.Args, Env: launch.Environ(), Dir: launch.Dir}, err
}

// locate looks for the command on the entry's own PATH, if it has one, as its client
// would. The engine looks only on this process's.
func locate(launch clients.Launch) (string, error) {
	var dirs []string
	for _, entry := range launch.Env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			dirs = filepath.SplitList(path)
		}
	}
	if len(dirs) == 0 || filepath.Base(launch.Command) != launch.Command {
		return launch.Command, nil
	}
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(launch.Dir, dir)
		}
		if path, err := filepath.Abs(filepath.Join(dir, launch.Command)); err == nil {
			if found, err := exec.LookPath(path); err == nil {
				return found, nil
			}
		}
	}
	return "", fmt.Errorf("%q is not on the PATH that the entry sets; add its folder there, or give its full path", launch.Command)
}
