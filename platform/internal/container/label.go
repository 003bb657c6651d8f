// Package container ends what no signal reaches: the containers that a server's
// `docker run` or `podman run` started. It labels them at the start, and later removes
// them through the same program and the same engine.
package container

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

func label(id events.InstanceID) string { return "mcplc.instance=" + string(id) }

// Label adds the instance's label to a command that runs a container, and says how to
// reach its engine. Any other command comes back as it is, with nil.
func Label(c proc.Command, id events.InstanceID) ([]string, *events.ContainerEngine) {
	return labelWith(c, id, unreachable)
}

func labelWith(c proc.Command, id events.InstanceID, unreachable func(url string) string) ([]string, *events.ContainerEngine) {
	if len(c.Args) == 0 {
		return c.Args, nil
	}
	in := unwrap(c)
	name, known := programName(in.Args[0]), podmanOptions
	if name == "docker" {
		known = dockerOptions
	} else if name != "podman" && name != "podman-remote" {
		return c.Args, nil
	}
	globals, rest, ok := known.leading(in.Args[1:])
	compose := name == "docker" && len(rest) > 0 && rest[0] == "compose"
	if compose {
		_, rest, ok = composeOptions.leading(rest[1:])
	} else if len(rest) > 0 && rest[0] == "container" {
		rest = rest[1:]
	}
	in.Path = in.program()
	if !ok || len(rest) == 0 || rest[0] != "run" || in.Path == "" {
		return c.Args, nil
	}
	verb := len(in.Args) - len(rest)
	more, image := known.amongRunOptions(rest[1:])
	a := address{Command: in.Command, options: append(globals, more...)}

	url := cmp.Or(a.option("url"), a.option("host"), a.getenv("CONTAINER_HOST"))
	if name == "docker" {
		url = a.findDaemon()
	}
	if url != "" || name != "podman" || a.option("remote") == "true" || cmp.Or(a.option("connection"), a.getenv("CONTAINER_CONNECTION")) != "" {
		if compose || !literal(image) || redact.New(c.Env, c.Args).Text(image) != image {
			image = ""
		}
		a.implied = append(a.implied, daemonImage+"="+cmp.Or(image, anyImage))
	}
	proxied := strings.HasPrefix(url, "tcp:") && slices.ContainsFunc(a.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasSuffix(strings.ToUpper(name), "_PROXY")
	})
	if !literal(strings.Join(slices.Concat(in.Args[:verb], a.record().Command), "")) {
		return c.Args, nil // only the shell knows which engine
	}
	if !proxied && url != "" {
		if socket := unreachable(url); socket != "" {
			a.implied = append(a.implied, noSocket+"="+socket)
		}
	}
	return in.insert(verb, "--label="+label(id)), a.record()
}
