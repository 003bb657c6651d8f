package words

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// Each function here gives a term that a later version added as it stands.

// Actor names who did what an event tells.
func Actor(e *events.Event) string {
	switch e.Actor {
	case "", events.ActorOwner:
		return "its owner"
	case events.ActorKeeper:
		return "its keeper"
	case events.ActorRecovery:
		if e.By == "" {
			return "a later reap"
		}
		return "a later run (" + text.ShortID(e.By) + ")"
	case events.ActorOutside:
		return "another run" + when(e.By != "", " ("+text.ShortID(e.By)+")")
	}
	return string(e.Actor)
}

// Cause says why a stop was asked for, as a clause that can follow "because".
func Cause(c events.Cause) string {
	switch c {
	case events.CauseRequested, "":
		return "it was asked to"
	case events.CauseClientClosed:
		return "the client closed it"
	case events.CauseClientDied:
		return "the client was gone"
	case events.CauseShutdown:
		return "the engine shut down"
	case events.CauseReplaced:
		return "a new copy took its place"
	case events.CauseIdle:
		return "it was idle"
	case events.CauseLifetime:
		return "it reached its maximum lifetime"
	case events.CauseRestart:
		return "it was to be restarted"
	case events.CauseEvicted:
		return "another server needed its place"
	case events.CauseHung:
		return "it hung"
	case events.CauseMemory:
		return "it went over its memory limit"
	case events.CauseNotReady:
		return "it was not ready in time"
	case events.CauseFailed:
		return "its caller reported it broken"
	}
	return string(c)
}

// Why says why a stop was asked for, or "" if it only was. A wrapper's own reason
// already names the client, or a signal whose sender nobody knows.
func Why(stop *events.Event) string {
	switch {
	case stop.Cause == "" || stop.Cause == events.CauseRequested:
		return when(stop.Reason != "", "it was asked to ("+stop.Reason+")")
	case stop.Reason == "":
		return Cause(stop.Cause)
	case stop.Cause.Failure() && stop.Cause != events.CauseFailed && strings.HasPrefix(stop.Reason, "it "):
		return stop.Reason
	case stop.Cause == events.CauseShutdown, strings.HasPrefix(stop.Reason, "the client"), stop.Cause == events.CauseClientClosed && stop.Signal != "":
		return stop.Reason
	}
	return Cause(stop.Cause) + " (" + stop.Reason + ")"
}

// Evidence says what showed a tree empty.
func Evidence(e events.Evidence) string {
	switch e {
	case events.EvidenceKeeper:
		return "its keeper saw the tree empty"
	case events.EvidenceCgroup:
		return "its cgroup was empty"
	case events.EvidenceJob:
		return "its Job Object was empty"
	case events.EvidenceScan:
		return "a scan found no process of it"
	case events.EvidenceUnverified:
		return "unverified: it belongs to an earlier boot, another host or another PID namespace"
	}
	return cmp.Or(string(e), "evidence unknown")
}

// Limit says which limit has kept a start waiting.
func Limit(l events.Limit) string {
	switch l {
	case events.LimitServers:
		return "under Options.MaxServers"
	case events.LimitScope:
		return "under Options.MaxPerScope"
	}
	return "under the limit " + strconv.Quote(string(l))
}

// Refusal says why processes were left alone.
func Refusal(r events.Refusal) string {
	switch r {
	case events.RefusedReused:
		return "the pid belongs to a stranger now"
	case events.RefusedUnproven:
		return "no proof of ownership"
	case events.RefusedProtected:
		return "protected as pid 1, the caller or an ancestor"
	case events.RefusedDenied:
		return "the system denied the signal"
	case events.RefusedSpared:
		return "spared"
	case events.RefusedShared:
		return "it serves a process outside the tree"
	}
	return string(r)
}

// Refused names the processes that a kill_refused event is about.
func Refused(e *events.Event) string {
	return cmp.Or(Processes(e.Processes), "pid "+strconv.Itoa(e.PID))
}

// Spared lists processes, each with the reason why it was left running.
func Spared(all []events.Process) string {
	return List(all, func(p events.Process) string {
		if p.Spared == "" {
			return Process(p)
		}
		return Process(p) + " (" + string(p.Spared) + ")"
	})
}

// Client names a wrapper's client, also one that the wrapper could not identify.
func Client(name string) string {
	if name == "unknown" {
		return "an unknown client"
	}
	return name
}
