package story

import (
	"time"

	"github.com/mcplc/mcplc/events"
)

// Outcome is how an instance or a run ended.
type Outcome string

// The outcomes.
const (
	Running        Outcome = "running"          // no end is on record
	Stopped        Outcome = "stopped"          // somebody asked for its end
	ClosedByClient Outcome = "closed_by_client" // its wrapper's client left, or presumably ended the wrapper
	Exited         Outcome = "exited"           // it ended by itself, and nothing speaks of a failure
	StartFailed    Outcome = "start_failed"     // its command never started
	Failed         Outcome = "failed"           // it was stopped as broken, or as not ready in time
	Crashed        Outcome = "crashed"          // it ended unasked, and badly or too soon
	Killed         Outcome = "killed"           // it ended unasked by a SIGKILL
	OwnerDied      Outcome = "owner_died"       // its owner crashed under it
	Unknown        Outcome = "unknown"          // it is closed, and the log does not say how it ended
)

// Words names the outcome for people.
func (o Outcome) Words() string {
	switch o {
	case ClosedByClient:
		return "closed by the client"
	case StartFailed:
		return "could not start"
	case OwnerDied:
		return "owner died"
	case Running:
		return "no end on record"
	}
	return string(o)
}

// Failure reports whether the server itself failed.
func (o Outcome) Failure() bool {
	return o == StartFailed || o == Failed || o == Crashed || o == Killed
}

// Outcome judges how the instance ended, by whatever came first.
func (l *Life) Outcome() Outcome {
	exit, cause := l.First(events.Exited), l.cause()
	ownerDied := l.OwnerDeath() != nil || l.Run.crashed && l.Run.Crash == nil
	switch {
	case l.First(events.SpawnFailed) != nil && !ownerDied:
		return StartFailed
	case cause.Failure():
		return Failed
	case byClient(cause):
		return ClosedByClient
	case cause != "":
		return Stopped
	case exit != nil && !afterOwner(exit):
		return l.judgeUnasked(exit)
	case l.hadExited:
		return Unknown
	case ownerDied && (l.Run.clientClosed || l.droppedByClient()):
		return ClosedByClient
	case ownerDied || exit != nil && l.Run.Ended == nil:
		return OwnerDied
	case l.Closed() != nil || exit != nil:
		return Unknown
	}
	return Running
}

// Presumed reports whether the outcome is only the likeliest reading of the log, which
// has neither the sender of a signal nor the reason why a wrapper or a client died.
func (l *Life) Presumed() bool {
	stop := l.Stop()
	return l.Outcome() == ClosedByClient && (l.cause() != events.CauseClientClosed || stop != nil && stop.Signal != "")
}

func (l *Life) judgeUnasked(exit *events.Event) Outcome {
	cooled := l.First(events.CooldownStarted) != nil
	switch {
	case l.Gap && !cooled && !exit.OOM:
		return Unknown // a stop may have been asked for in the events that were lost
	case exit.Signal == events.SIGKILL || exit.OOM:
		return Killed
	case exit.Signal != "" || exit.ExitCode != nil && *exit.ExitCode != 0 || cooled || len(exit.Requests) > 0:
		return Crashed
	}
	return Exited
}

// Stop returns the request that ended the instance, or nil. One that came when the
// leader had already ended did not, unless it reports the server as broken.
func (l *Life) Stop() *events.Event {
	stop, exit := l.First(events.StopRequested), l.First(events.Exited)
	if stop != nil && exit != nil && exit.Seq < stop.Seq && exit.Time.Before(stop.Time) && !stop.Cause.Failure() {
		return nil
	}
	return stop
}

func (l *Life) cause() events.Cause {
	switch stop := l.Stop(); {
	case l.hadCause != "" || stop == nil:
		return l.hadCause
	case stop.Cause == "":
		return events.CauseRequested
	default:
		return stop.Cause
	}
}

func byClient(c events.Cause) bool {
	return c == events.CauseClientClosed || c == events.CauseClientDied
}

// droppedByClient reports whether a wrapper's death looks like a client's way of
// closing a server: its keeper or its Job Object was there to clean up, and no request
// is known to have been cut off. The log cannot know who killed the wrapper.
func (l *Life) droppedByClient() bool {
	exit := l.First(events.Exited)
	byKeeper := func(e *events.Event) bool { return e != nil && e.Actor == events.ActorKeeper }
	closed := l.Closed()
	byJob := l.containment == events.ContainedByJob && !l.Unguarded() && (closed == nil || closed.Evidence != events.EvidenceUnverified)
	return l.Run.Client != "" && (byKeeper(l.Run.Crash) || l.find(byKeeper) != nil || byJob) && (exit == nil || len(exit.Requests) == 0)
}

// End returns the moment that settled the outcome, or the zero time while there is none.
func (l *Life) End() time.Time {
	exit := l.First(events.Exited)
	if stop := l.Stop(); stop != nil {
		return stop.Time
	}
	if l.OwnerDeath() != nil && (exit == nil || afterOwner(exit)) {
		return later(l.Start, l.Run.End())
	}
	if end := l.First(events.Exited, events.SpawnFailed, events.Reaped); end != nil {
		return end.Time
	}
	return time.Time{}
}

// Stuck reports whether a reap failed and none has succeeded since.
func (l *Life) Stuck() bool { return l.Closed() == nil && l.First(events.ReapFailed) != nil }

// Trouble reports whether the instance ended in a way that nobody intended.
func (l *Life) Trouble() bool {
	o := l.Outcome()
	return o.Failure() || o == OwnerDied || l.Stuck()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
