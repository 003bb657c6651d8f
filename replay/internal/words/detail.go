package words

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
)

// Subject names what an event is about: an instance, a server or a run.
func Subject(e *events.Event) string {
	switch {
	case e.Instance != "":
		return text.ShortID(e.Instance) + " " + Server(e.Scope, e.Server)
	case e.Server != "":
		return Server(e.Scope, e.Server)
	case e.Run != "":
		return "run " + text.ShortID(e.Run)
	}
	return "log"
}

// Detail says what an event holds beyond its time, kind and subject.
func Detail(e *events.Event, zone *time.Location) string {
	parts := append(clauses(e, zone), when(e.Kind != events.StopRequested, e.Reason), when(e.Restated, "restated"))
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "; ")
}

// Package names what was started in place of npx. For nil it returns "".
func Package(p *events.Package) string {
	if p == nil {
		return ""
	}
	return text.Plain(p.Name + labelled(" ", p.Version) + " at " + p.Program)
}

func clauses(e *events.Event, zone *time.Location) []string {
	var by string
	if e.Actor != "" && e.Actor != events.ActorOwner {
		by = " by " + Actor(e)
	}
	switch e.Kind {
	case events.RunStarted:
		return []string{Command(e.Command), owner(e), labelled("built from ", e.Module), labelled("for ", Client(e.Client)), labelled("in ", e.Dir)}
	case events.RunCrashed:
		return []string{"found dead" + by, when(!e.LastSeen.IsZero() && e.LastSeen.Before(e.Time), "last seen alive "+Time(e.LastSeen, zone))}
	case events.Dormant:
		return []string{Dormancy(e.Cause), Command(e.Command)}
	case events.SpawnRequested:
		return []string{Command(e.Command), labelled("in ", e.Dir), labelled("without npx: ", Package(e.Package))}
	case events.SpawnRefused:
		return []string{when(e.Count > 1, text.Count(e.Count, "time"))}
	case events.SpawnWaited:
		return []string{
			text.Count(e.Count, "wait") + " of up to " + text.Duration(e.Longest), Limit(e.Limit),
			when(e.GaveUp > 0, strconv.Itoa(e.GaveUp)+" given up"),
		}
	case events.Spawned, events.Adopted:
		return []string{"pid " + strconv.Itoa(e.PID), labelled("containment ", string(e.Containment)), Command(e.Command)}
	case events.Ready:
		return []string{"first reply after " + text.Duration(e.Duration)}
	case events.HandshakeChanged:
		return []string{string(e.Handshake)}
	case events.CallsOverdue, events.CallsCancelled:
		return []string{cmp.Or(List(e.Requests, Request), "none any more")}
	case events.UsageSeen:
		return used(e.Usage)
	case events.Mended:
		return []string{"by the rule " + string(e.Mend)}
	case events.DescendantsSeen:
		return []string{cmp.Or(Spared(e.Processes), "none")}
	case events.KeeperLost:
		return []string{labelled("containment now ", string(e.Containment))}
	case events.RestartRequested:
		return []string{"by " + Actor(e), drain(e)}
	case events.StopRequested:
		return []string{"by " + Actor(e) + labelled(", because ", Why(e)), drain(e), labelled("beginning with ", string(e.Signal))}
	case events.Exited:
		return exit(e)
	case events.OrphanDetected:
		outlived := when(e.Cause == events.CauseOwnerDied, " outlived the owner") + when(e.Cause == events.CauseLeaderExited, " outlived the leader")
		return []string{cmp.Or(Processes(e.Processes), "processes") + outlived, labelled("found", by)}
	case events.KillSent:
		return []string{string(e.Signal) + labelled(" to ", Processes(e.Processes)), labelled("sent", by)}
	case events.KillRefused:
		return []string{Refused(e) + " left alone" + by, when(e.Reason == "", Refusal(e.Refusal))}
	case events.ContainersRemoved:
		return []string{Containers(e.Containers)}
	case events.ReapFailed:
		return []string{labelled("still alive: ", Processes(e.Processes)), labelled("tried", by)}
	case events.Reaped:
		return []string{Evidence(e.Evidence), labelled("spared ", Spared(e.Processes)), when(e.Actor != events.ActorKeeper || e.Evidence != events.EvidenceKeeper, labelled("closed", by))}
	case events.SharedEnded:
		return []string{when(e.Evidence != events.EvidenceUnverified, "its shared back end is gone"), Evidence(e.Evidence), labelled("spared ", Spared(e.Processes)), labelled("closed", by)}
	case events.CooldownStarted:
		return []string{"for " + text.Duration(e.Duration) + ", until " + Time(e.Until, zone), "failure " + strconv.Itoa(e.Failures) + " in a row"}
	case events.TaskFailed:
		return []string{labelled("task ", e.Task)}
	case events.LogDamaged:
		return []string{text.Count(e.Lost, "event") + " lost", labelled("the damaged file is kept as ", e.File)}
	case events.Lost:
		return []string{"damage made this event unreadable"}
	}
	return []string{when(!e.Kind.Known(), "a kind that this version of mcplc does not know")}
}

func drain(e *events.Event) string {
	return when(e.Drain > 0, "calls in flight get "+text.Duration(e.Drain))
}

func exit(e *events.Event) []string {
	return []string{
		text.ShortExit(e.ExitCode, e.Signal) + when(e.Duration > 0, " after "+text.Duration(e.Duration)),
		when(e.OOM, "out of memory"),
		when(e.OOM && e.Memory > 0, humanize.IBytes(e.Memory)+" resident"),
		labelled("unanswered ", List(e.Requests, Request)),
		labelled("stderr ends: ", text.Clip(text.LastLine(e.Stderr), 120)),
	}
}

func used(u *events.Usage) []string {
	if u == nil {
		return nil
	}
	all := usage.Tools(u.Tools).Together()
	return []string{
		text.Count(all.Calls(), "call") + when(all.Failures() > 0, ", "+strconv.FormatUint(all.Failures(), 10)+" failed"),
		when(u.CPU > 0, text.Duration(u.CPU)+" of CPU"),
		when(u.PeakMemory > 0, "up to "+humanize.IBytes(u.PeakMemory)),
	}
}

func owner(e *events.Event) string {
	if e.Owner == nil {
		return ""
	}
	pid := "pid " + strconv.Itoa(e.Owner.PID)
	if e.Place == nil {
		return pid
	}
	return pid + labelled(" on ", e.Place.Host)
}

// Command writes the beginning of a command line.
func Command(command []string) string { return text.Clip(text.Command(command...), 200) }

// Containers lists containers by their short ids.
func Containers(ids []string) string {
	return List(ids, func(id string) string { return id[:min(12, len(id))] })
}

func labelled(label, value string) string { return when(value != "", label+value) }

func when(holds bool, s string) string {
	if holds {
		return s
	}
	return ""
}

// Dormancy says why a server has no process.
func Dormancy(cause events.Cause) string {
	switch cause {
	case events.CauseUnused:
		return "waits for its first use"
	case events.CauseIdle:
		return "sleeps until the next request"
	case events.CauseCooldown, events.CauseRestart:
		return "waits to be started again"
	}
	return text.Plain(string(cause))
}
