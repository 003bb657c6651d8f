// Package unlabelled recognises the clients of container engines among a tree's processes.
// What they start without mcplc's label is beyond its sight, and the log must say so.
package unlabelled

import (
	"slices"
	"strings"

	"github.com/mcplc/mcplc/events"
)

// Client returns the name of the first such process, or "".
func Client(processes ...events.Process) string {
	clients := []string{"docker", "docker-compose", "podman", "podman-remote", "podman-compose", "nerdctl"}
	for _, p := range processes {
		if p.Spared == "" && slices.Contains(clients, strings.TrimSuffix(strings.ToLower(p.Name), ".exe")) {
			return p.Name
		}
	}
	return ""
}

// ClientIn is [Client] for the members of a tree that an event lists.
func ClientIn(e *events.Event) string {
	switch {
	case e.Kind == events.KillRefused: // these may be strangers
		return ""
	case e.Leader != nil:
		return Client(*e.Leader)
	}
	return Client(e.Processes...)
}

// Reason says what follows from a client, for the event that closes its instance.
func Reason(client string) string {
	return client + " ran in its tree without mcplc's label, so its container is unknown and may still run"
}
