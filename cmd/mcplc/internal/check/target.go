package check

import (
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
		var launch clients.Launch
		launch, target.Problem = file.Resolve(server)
		target.spec = engine.Spec{Name: launch.Name, Command: locate(launch), Args: launch.Args, Env: launch.Environ(), Dir: launch.Dir}
		if launch.Name == "" && launch.Command != "" {
			target.spec.Name = naming.Server(append([]string{launch.Command}, launch.Args...))
		}
	}
	return target
}

// locate looks for the command on the entry's own PATH, as its client would. The
// engine looks only on this process's.
func locate(launch clients.Launch) string {
	var dirs []string
	for _, entry := range launch.Env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok && filepath.Base(launch.Command) == launch.Command {
			dirs = filepath.SplitList(path)
		}
	}
	for _, dir := range dirs {
		if found, err := exec.LookPath(filepath.Join(dir, launch.Command)); err == nil && filepath.IsAbs(dir) {
			return found
		}
	}
	return launch.Command
}
