package sys

import (
	"slices"
	"strings"

	"github.com/mcplc/mcplc/events"
)

// IsContainerClient reports whether a process's name is that of a container engine's client.
// Ending such a process does not end its container.
func IsContainerClient(name string) bool {
	clients := []string{"docker", "docker-compose", "podman", "podman-remote", "podman-compose", "nerdctl"}
	return slices.Contains(clients, strings.TrimSuffix(strings.ToLower(name), ".exe"))
}

// ContainerClient returns the name of the first process that is the client of a container
// engine, or "". What that starts without mcplc's label is out of sight, and the log must say so.
func ContainerClient(processes ...events.Process) string {
	for _, p := range processes {
		if p.Spared == "" && IsContainerClient(p.Name) {
			return p.Name
		}
	}
	return ""
}

// ContainerClientIn is [ContainerClient] for the members of a tree that an event lists.
func ContainerClientIn(e *events.Event) string {
	switch {
	case e.Kind == events.KillRefused: // these may be strangers
		return ""
	case e.Leader != nil:
		return ContainerClient(*e.Leader)
	}
	return ContainerClient(e.Processes...)
}

// UnlabelledReason says what follows from a client, for the event that closes its instance.
func UnlabelledReason(client string) string {
	return client + " ran in its tree without mcplc's label, so its container is unknown and may still run"
}
