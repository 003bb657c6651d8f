package story

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

// Outcome is how an instance or a run ended.
type Outcome string

// The outcomes.
const (
	Running          Outcome = "running"           // no end is on record
	Stopped          Outcome = "stopped"           // somebody asked for its end
	ClosedByClient   Outcome = "closed_by_client"  // its wrapper's client left, or presumably ended the wrapper
	Exited           Outcome = "exited"            // it ended by itself, and nothing speaks of a failure
	StartFailed      Outcome = "start_failed"      // its command never started
	Failed           Outcome = "failed"            // it was stopped as broken, hung, over its memory limit, or not ready in time
	Crashed          Outcome = "crashed"           // it ended unasked, and badly or too soon
	Killed           Outcome = "killed"            // it ended unasked by a SIGKILL
	HandshakeTimeout Outcome = "handshake_timeout" // its client gave up after a long wait for the handshake
	HandshakeRefused Outcome = "handshake_refused" // it answered the handshake with an error
	OwnerDied        Outcome = "owner_died"        // its owner crashed under it
	Unknown          Outcome = "unknown"           // it is closed, and the log does not say how it ended
)

// Words names the outcome for people.
func (o Outcome) Words() string {
	switch o {
	case ClosedByClient:
		return "closed by the client"
	case StartFailed:
		return "could not start"
	case HandshakeTimeout:
		return "did not answer the handshake"
	case HandshakeRefused:
		return "refused the handshake"
	case OwnerDied:
		return "owner died"
	case Running:
		return "no end on record"
	}
	return string(o)
}

// Failure reports whether the server itself failed.
func (o Outcome) Failure() bool {
	return o == StartFailed || o == Failed || o == Crashed || o == Killed || o == HandshakeTimeout || o == HandshakeRefused
}

// Outcome judges how the instance ended. An end that would be no fault of the server's
// is one if its handshake had failed.
func (inst *Instance) Outcome() Outcome {
	ending, cause := inst.ending(), inst.cause()
	left := ending == ClosedByClient || ending == OwnerDied && inst.Run.Client != ""
	switch handshake := inst.Handshake(); {
	case handshake == events.HandshakeRefused && (left || ending == Stopped):
		return HandshakeRefused
	case handshake == events.HandshakeOverdue && (left || cause == events.CauseRequested):
		return HandshakeTimeout
	}
	return ending
}

// ending goes by whatever came first.
func (inst *Instance) ending() Outcome {
	exit, cause := inst.First(events.Exited), inst.cause()
	ownerDied := inst.OwnerDeath() != nil || inst.Run.crashed && inst.Run.Crash == nil
	switch {
	case inst.First(events.SpawnFailed) != nil && !ownerDied:
		return StartFailed
	case cause.Failure():
		return Failed
	case byClient(cause):
		return ClosedByClient
	case cause != "":
		return Stopped
	case exit != nil && !afterOwner(exit):
		return inst.unrequestedOutcome(exit)
	case inst.hadExited:
		return Unknown
	case ownerDied && (inst.Run.clientClosed || inst.droppedByClient()):
		return ClosedByClient
	case ownerDied || exit != nil && inst.Run.Ended == nil:
		return OwnerDied
	case inst.Closed() != nil || exit != nil:
		return Unknown
	}
	return Running
}

// Presumed reports whether the outcome is only the likeliest reading of the log, which
// has neither the sender of a signal nor the reason why a wrapper or a client died.
func (inst *Instance) Presumed() bool {
	stop := inst.Stop()
	return inst.Outcome() == ClosedByClient && (inst.cause() != events.CauseClientClosed || stop != nil && stop.Signal != "")
}

func (inst *Instance) unrequestedOutcome(exit *events.Event) Outcome {
	cooled := inst.First(events.CooldownStarted) != nil
	switch {
	case exit.Cause == events.CauseReplaced:
		return Exited // the second try decides
	case inst.Gap && !cooled && !exit.OOM:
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
func (inst *Instance) Stop() *events.Event {
	stop, exit := inst.First(events.StopRequested), inst.First(events.Exited)
	if stop != nil && exit != nil && exit.Seq < stop.Seq && exit.Time.Before(stop.Time) && !stop.Cause.Failure() {
		return nil
	}
	return stop
}

func (inst *Instance) cause() events.Cause {
	switch stop := inst.Stop(); {
	case inst.hadCause != "" || stop == nil:
		return inst.hadCause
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
func (inst *Instance) droppedByClient() bool {
	exit := inst.First(events.Exited)
	byKeeper := func(e *events.Event) bool { return e != nil && e.Actor == events.ActorKeeper }
	closed := inst.Closed()
	byJob := inst.containment == events.ContainedByJob && !inst.Unguarded() && (closed == nil || closed.Evidence != events.EvidenceUnverified)
	return inst.Run.Client != "" && (byKeeper(inst.Run.Crash) || inst.find(byKeeper) != nil || byJob) && (exit == nil || len(exit.Requests) == 0)
}

// End returns the moment that decided the outcome, or the zero time while there is none.
func (inst *Instance) End() time.Time {
	exit := inst.First(events.Exited)
	if stop := inst.Stop(); stop != nil {
		return stop.Time
	}
	if inst.OwnerDeath() != nil && (exit == nil || afterOwner(exit)) {
		return later(inst.Start, inst.Run.End())
	}
	if end := inst.First(events.Exited, events.SpawnFailed, events.Reaped); end != nil {
		return end.Time
	}
	return time.Time{}
}

// Stuck reports whether a reap failed and none has succeeded since.
func (inst *Instance) Stuck() bool {
	return inst.Closed() == nil && inst.First(events.ReapFailed) != nil
}

// Trouble reports whether the instance ended in a way that nobody intended.
func (inst *Instance) Trouble() bool {
	o := inst.Outcome()
	return o.Failure() || o == OwnerDied || inst.Stuck() || inst.Handshake() == events.HandshakeRefused ||
		o == Running && (inst.Handshake() == events.HandshakeOverdue || inst.Run.Successor() != nil) || len(inst.Overdue()) > 0
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// defaultGrace stands in for the grace of an instance whose intent was lost.
const defaultGrace = 2 * time.Second

// waited reports whether the ladder waited out the grace. A stop that was cut short
// says nothing about the server. The slack is for times stamped by two processes.
func (inst *Instance) waited(from, to time.Time) bool {
	return to.Sub(from) >= cmp.Or(inst.Grace, defaultGrace)*8/10
}

// IgnoredStdin reports whether the leader outlasted the grace with its stdin closed.
func (inst *Instance) IgnoredStdin() bool {
	term, exit := inst.Kill(events.SIGTERM), inst.First(events.Exited)
	if term == nil || !inst.reachedLeader(term) || exit != nil && !afterOwner(exit) && exit.Time.Before(term.Time) {
		return false
	}
	if inst.host || inst.First(events.Adopted) != nil { // its stdin is not ours to close
		return false
	}
	if stop := inst.Stop(); stop != nil {
		return stop.Actor != events.ActorOutside && stop.Signal == "" && stop.Cause != events.CauseHung && inst.waited(stop.Time.Add(stop.Drain), term.Time)
	}
	crash := inst.OwnerDeath()
	return crash != nil && crash.Actor == events.ActorKeeper && inst.waited(crash.Time, term.Time)
}

// IgnoredSIGTERM reports whether a process outlasted the grace after SIGTERM.
func (inst *Instance) IgnoredSIGTERM() bool {
	term, kill := inst.Kill(events.SIGTERM), inst.Kill(events.SIGKILL)
	return term != nil && kill != nil && inst.waited(term.Time, kill.Time)
}

// ForeignKill reports whether the leader died of a SIGKILL that mcplc did not send.
// A kill is recorded after it is sent, so an instance that is still being stopped,
// or that lost events, gets the benefit of the doubt.
func (inst *Instance) ForeignKill() bool {
	exit := inst.First(events.Exited)
	if exit == nil || exit.Signal != events.SIGKILL || inst.Gap {
		return false
	}
	if stop := inst.Stop(); inst.hadCause != "" || stop != nil && (inst.Closed() == nil || stop.Signal == events.SIGKILL || stop.Actor == events.ActorOutside || inst.OwnerDeath() != nil) {
		return false
	}
	return inst.fatalKill() == nil
}

// fatalKill returns the event that sent the signal of which the leader died, or nil.
func (inst *Instance) fatalKill() *events.Event {
	exit := inst.First(events.Exited)
	if exit == nil || exit.Signal == "" {
		return nil
	}
	return inst.find(func(e *events.Event) bool {
		unnamed := len(e.Processes) == 0 || inst.PID == 0
		return e.Kind == events.KillSent && e.Signal == exit.Signal && inst.reachedLeader(e) && (!unnamed || !e.Time.After(exit.Time))
	})
}

// reachedLeader reports whether a signal went to the leader, or may have.
func (inst *Instance) reachedLeader(kill *events.Event) bool {
	return len(kill.Processes) == 0 || inst.PID == 0 ||
		slices.ContainsFunc(kill.Processes, func(p events.Process) bool { return p.PID == inst.PID })
}

// LeftProcesses reports whether processes outlived the leader.
func (inst *Instance) LeftProcesses() bool {
	return inst.find(func(e *events.Event) bool {
		return e.Kind == events.OrphanDetected && e.Cause == events.CauseLeaderExited
	}) != nil
}

// Unguarded reports whether processes ran on after their owner's death until another run found them.
func (inst *Instance) Unguarded() bool {
	return inst.find(func(e *events.Event) bool {
		return e.Kind == events.OrphanDetected && e.Cause == events.CauseOwnerDied && e.Actor == events.ActorRecovery
	}) != nil
}

// CountedOrphans returns the orphans worth counting. The tree of a wrapper that its client
// killed is only being closed, unless it had to wait for another run.
func (inst *Instance) CountedOrphans() []events.Process {
	if inst.ending() == ClosedByClient && !inst.LeftProcesses() && !inst.Unguarded() {
		return nil
	}
	return inst.Orphans()
}

// OrphanedSince returns when the tree lost its leader or owner, or the zero time if it had no orphans.
func (inst *Instance) OrphanedSince() time.Time {
	found := inst.First(events.OrphanDetected)
	if found == nil {
		return time.Time{}
	}
	since := found.Time
	if exit := inst.First(events.Exited); exit != nil && !afterOwner(exit) && exit.Time.Before(since) {
		return exit.Time
	}
	if inst.OwnerDeath() != nil && inst.Run.End().Before(since) {
		return later(inst.Start, inst.Run.End())
	}
	return since
}
