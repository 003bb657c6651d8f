// Package container ends what no signal reaches: the containers that a server's
// `docker run` or `podman run` started. It labels them at the start, and later removes
// them through the same program and the same engine.
package container

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

func label(id events.InstanceID) string { return "mcplc.instance=" + string(id) }

// Label adds the instance's label to a command that runs a container, and says how to
// reach its engine. Any other command comes back as it is, with nil.
func Label(c proc.Command, id events.InstanceID) ([]string, *events.ContainerEngine) {
	if len(c.Args) == 0 {
		return c.Args, nil
	}
	var known grammar
	var docker bool
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(c.Args[0])), ".exe") {
	case "docker":
		known, docker = dockerOptions, true
	case "podman", "podman-remote":
		known = podmanOptions
	default:
		return c.Args, nil
	}
	globals, rest, ok := known.leading(c.Args[1:])
	if len(rest) > 0 && rest[0] == "container" {
		rest = rest[1:]
	}
	if !ok || len(rest) == 0 || rest[0] != "run" {
		return c.Args, nil
	}
	a := address{Command: c, options: append(globals, known.amongRunOptions(rest[1:])...)}
	if docker {
		a.findDaemon()
	}
	labelled := slices.Insert(slices.Clone(c.Args), len(c.Args)-len(rest)+1, "--label="+label(id))
	return labelled, a.record()
}
