package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/naming"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/text"
)

// Target is a server to check, or an entry that cannot be.
type Target struct {
	Name    string
	File    string
	Skip    string // why there is nothing to check
	Problem error  // why the entry cannot be started

	spec     engine.Spec
	findings []Finding // about the entry, though its server can be tried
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
		target.findings = shortPath(file, server)
	}
	return target
}

func entrySpec(file *clients.File, server clients.Server) (engine.Spec, error) {
	launch, err := file.Resolve(server)
	if err != nil {
		return engine.Spec{}, err
	}
	name := cmp.Or(launch.Name, naming.Server(append([]string{launch.Command}, launch.Args...)))
	command, err := launch.Locate(launch.Command) // the engine looks only on this process's PATH
	return engine.Spec{Name: name, Command: command, Args: launch.Args, Env: launch.Environ(), Dir: launch.Dir}, err
}

// shortPath finds the commands of an entry that start from here, but may not from its client.
func shortPath(file *clients.File, server clients.Server) (findings []Finding) {
	launch, err := file.Resolve(server)
	if err != nil {
		return nil
	}
	for _, command := range []string{launch.Mcplc, launch.Command} {
		if problem, fix := server.ShortPath(launch, command); problem != "" {
			findings = append(findings, Finding{ShortPath, problem + "; " + fix})
		}
	}
	return findings
}

// Entries returns the files' servers that have one of the names, or all if there are no names.
// It also returns an error for the first name that no server has.
func Entries(files []*clients.File, names []string) (targets []Target, _ error) {
	var known []string
	for _, file := range files {
		for _, server := range file.Servers {
			known = append(known, server.Name)
			if len(names) == 0 || slices.Contains(names, server.Name) {
				targets = append(targets, Entry(file, server))
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return targets, fmt.Errorf("no server is named %q; %s", name, cmp.Or(text.Suggest(name, known), "'mcplc servers FILE' lists them"))
		}
	}
	return targets, nil
}
