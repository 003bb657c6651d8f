package story

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

// defaultGrace stands in for the grace of a life whose intent was lost.
const defaultGrace = 2 * time.Second

// waited reports whether the ladder gave a rung its time. A stop that was hurried
// says nothing about the server. The slack is for times stamped by two processes.
func (l *Life) waited(from, to time.Time) bool {
	return to.Sub(from) >= cmp.Or(l.Grace, defaultGrace)*8/10
}

// IgnoredStdin reports whether the leader sat out the grace with its stdin closed.
func (l *Life) IgnoredStdin() bool {
	term, exit := l.Kill(events.SIGTERM), l.First(events.Exited)
	if term == nil || !l.reachedLeader(term) || exit != nil && !afterOwner(exit) && exit.Time.Before(term.Time) {
		return false
	}
	if l.First(events.Adopted) != nil { // its stdin is its host's business
		return false
	}
	if stop := l.Stop(); stop != nil {
		return stop.Actor != events.ActorOutside && stop.Signal == "" && l.waited(stop.Time, term.Time)
	}
	crash := l.OwnerDeath()
	return crash != nil && crash.Actor == events.ActorKeeper && l.waited(crash.Time, term.Time)
}

// IgnoredSIGTERM reports whether a process sat out the grace after SIGTERM.
func (l *Life) IgnoredSIGTERM() bool {
	term, kill := l.Kill(events.SIGTERM), l.Kill(events.SIGKILL)
	return term != nil && kill != nil && l.waited(term.Time, kill.Time)
}

// ForeignKill reports whether the leader died of a SIGKILL that mcplc did not send.
// A kill is recorded after it is sent, so an instance that is still being stopped,
// or that lost events, gets the benefit of the doubt.
func (l *Life) ForeignKill() bool {
	exit := l.First(events.Exited)
	if exit == nil || exit.Signal != events.SIGKILL || l.Gap {
		return false
	}
	if stop := l.Stop(); l.hadCause != "" || stop != nil && (l.Closed() == nil || stop.Signal == events.SIGKILL || stop.Actor == events.ActorOutside || l.OwnerDeath() != nil) {
		return false
	}
	return l.fatalKill() == nil
}

// fatalKill returns the event that sent the signal of which the leader died, or nil.
func (l *Life) fatalKill() *events.Event {
	exit := l.First(events.Exited)
	if exit == nil || exit.Signal == "" {
		return nil
	}
	return l.find(func(e *events.Event) bool {
		unnamed := len(e.Processes) == 0 || l.PID == 0
		return e.Kind == events.KillSent && e.Signal == exit.Signal && l.reachedLeader(e) && (!unnamed || !e.Time.After(exit.Time))
	})
}

// reachedLeader reports whether a signal went to the leader, or may have.
func (l *Life) reachedLeader(kill *events.Event) bool {
	return len(kill.Processes) == 0 || l.PID == 0 ||
		slices.ContainsFunc(kill.Processes, func(p events.Process) bool { return p.PID == l.PID })
}

// LeftProcesses reports whether processes outlived the leader.
func (l *Life) LeftProcesses() bool {
	return l.find(func(e *events.Event) bool {
		return e.Kind == events.OrphanDetected && e.Cause == events.CauseLeaderExited
	}) != nil
}

// Unguarded reports whether processes ran on after their owner's death until another run found them.
func (l *Life) Unguarded() bool {
	return l.find(func(e *events.Event) bool {
		return e.Kind == events.OrphanDetected && e.Cause == events.CauseOwnerDied && e.Actor == events.ActorRecovery
	}) != nil
}

// Strays returns the orphans worth counting. The tree of a wrapper that its client
// killed is only being closed, unless it had to wait for another run.
func (l *Life) Strays() []events.Process {
	if l.Outcome() == ClosedByClient && !l.LeftProcesses() && !l.Unguarded() {
		return nil
	}
	return l.Orphans()
}

// OrphanedSince returns when the tree lost its leader or owner, or the zero time if it had no orphans.
func (l *Life) OrphanedSince() time.Time {
	found := l.First(events.OrphanDetected)
	if found == nil {
		return time.Time{}
	}
	since := found.Time
	if exit := l.First(events.Exited); exit != nil && !afterOwner(exit) && exit.Time.Before(since) {
		return exit.Time
	}
	if l.OwnerDeath() != nil && l.Run.End().Before(since) {
		return later(l.Start, l.Run.End())
	}
	return since
}
