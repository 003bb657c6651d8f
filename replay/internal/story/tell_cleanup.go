package story

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/exitstatus"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// cleanup tells, in the order in which it happened, what followed the outcome: the
// owner's death, the orphans, the signals, the leader's end and the proof that nothing was left.
func (t *teller) cleanup(l *Life) {
	steps := l.Record()
	slices.SortStableFunc(steps, func(a, b *events.Event) int { return a.Time.Compare(b.Time) })
	var previous *events.Event
	for _, e := range steps {
		if previous != nil && e.Kind == previous.Kind && e.Signal == previous.Signal && e.Kind != events.KillRefused {
			continue
		}
		previous = e
		switch e.Kind {
		case events.RunCrashed:
			t.ownerDeath(l)
		case events.OrphanDetected:
			t.orphans(l, e)
		case events.KillSent:
			t.say("%s sent %s to %s%s.", capital(l.actor(e)), e.Signal, cmp.Or(words.Processes(e.Processes), "its tree"), l.since(e.Time))
		case events.Exited:
			t.leaderEnd(l, e)
		case events.KillRefused:
			if e.Refusal != events.RefusedSpared {
				t.say("%s left %s alone: %s.", capital(l.actor(e)), words.Refused(e), words.Refusal(e.Refusal))
			}
		case events.ContainersRemoved:
			t.say("Its containers were removed: %s.", words.Containers(e.Containers))
		case events.ReapFailed:
			t.say("%s could not end %s: %s.", capital(l.actor(e)), cmp.Or(words.Processes(e.Processes), "its tree"), cmp.Or(e.Reason, "reason unknown"))
		}
	}
	if reaped := l.First(events.Reaped); reaped != nil { // last, though the exit may have been noticed a moment after it
		t.reaped(l, reaped)
	}
	if l.Closed() == nil && l.Outcome() != Running {
		t.say("Its tree has not been seen empty, so processes of it may still run.")
	}
}

// since says how long after the outcome something happened.
func (l *Life) since(at time.Time) string {
	if l.End().IsZero() {
		return ""
	}
	lapse := ", " + words.Duration(at.Sub(l.End())) + " after "
	switch exit := l.First(events.Exited); {
	case l.Stop() != nil:
		return lapse + "the stop began"
	case l.OwnerDeath() == nil || exit != nil && !afterOwner(exit):
		return lapse + "its exit"
	case l.OwnerDeath().Actor == events.ActorKeeper:
		return lapse + l.Run.role() + " died"
	}
	return lapse + l.Run.role() + " was last seen"
}

func (t *teller) orphans(l *Life, e *events.Event) {
	outlived := "it"
	if e.Cause == events.CauseOwnerDied {
		outlived = l.Run.role()
	}
	if len(e.Processes) == 0 {
		t.say("Its tree outlived %s.", outlived)
		return
	}
	t.say("%s outlived %s: %s.", words.Count(len(e.Processes), "process"), outlived, words.Processes(e.Processes))
}

// leaderEnd tells an exit that came of a stop or of the owner's death.
func (t *teller) leaderEnd(l *Life, exit *events.Event) {
	switch {
	case l.cause() == "" && !afterOwner(exit): // it is the outcome itself, and told already
	case exit.OOM:
		t.say("The kernel killed it for lack of memory%s.", l.since(exit.Time))
	case l.ForeignKill():
		t.say("It died of a SIGKILL that mcplc did not send%s; who sent it is unknown.", l.since(exit.Time))
	case l.fatalKill() != nil:
		t.say("It died of that %s.", exit.Signal)
	case exit.Signal != "":
		t.say("It died of %s%s.", exit.Signal, l.since(exit.Time))
	case exit.ExitCode == nil:
		t.say("Its exit status is unknown: nobody saw it.")
	case exit.Time.Before(l.End()):
		t.say("It had exited with %s by then.", exitstatus.Short(exit.ExitCode, exit.Signal))
	default:
		t.say("It exited with %s%s.", exitstatus.Short(exit.ExitCode, exit.Signal), l.since(exit.Time))
	}
}

func (t *teller) reaped(l *Life, e *events.Event) {
	switch {
	case e.Evidence == events.EvidenceUnverified:
		t.say("%s closed it unverified and sent no signal: it belongs to an earlier boot or another PID namespace.", capital(l.actor(e)))
	case l.First(events.OrphanDetected, events.KillSent) == nil && !l.Gap:
		t.say("It left nothing behind: %s.", words.Evidence(e.Evidence))
	case e.Evidence == events.EvidenceScan:
		t.say("%s finished reaping it%s; %s.", capital(l.actor(e)), l.since(e.Time), words.Evidence(e.Evidence))
	default:
		t.say("%s finished reaping it%s; nothing was left.", capital(l.actor(e)), l.since(e.Time))
	}
	if len(e.Processes) > 0 {
		t.say("Left running on purpose: %s.", words.Spared(e.Processes))
	}
}
