package story

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/exitstatus"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// teller collects the sentences of one account.
type teller struct {
	zone      *time.Location
	sentences []string
}

func (t *teller) say(format string, args ...any) {
	t.sentences = append(t.sentences, fmt.Sprintf(format, args...))
}

func (t *teller) time(at time.Time) string { return words.Time(at, t.zone) }

// Headline says in a line how the instance ended.
func (l *Life) Headline(zone *time.Location) string {
	name := words.Server(l.Scope, l.Server)
	outcome := l.Outcome()
	verb := string(outcome)
	switch outcome {
	case Running:
		return name + " has no end on record"
	case Stopped, ClosedByClient, Killed:
		if verb = "was " + outcome.Words(); l.Presumed() {
			verb = "was presumably " + outcome.Words()
		}
	case StartFailed:
		verb = outcome.Words()
	case OwnerDied:
		verb = "lost its owner"
		if crash := l.OwnerDeath(); crash != nil && crash.Actor != events.ActorKeeper {
			return name + " lost its owner after " + words.Time(l.End(), zone)
		}
	case Unknown:
		verb = "ended for an unknown reason"
	}
	if l.End().IsZero() {
		return name + " " + verb
	}
	return name + " " + verb + " at " + words.Time(l.End(), zone)
}

// Tell gives the instance's account, a sentence at a time.
func (l *Life) Tell(zone *time.Location) []string {
	t := &teller{zone: zone}
	t.beginning(l)
	t.ending(l)
	if l.Outcome().Failure() { // then its last moments are the point
		t.lastMoments(l)
		t.cleanup(l)
	} else {
		t.cleanup(l)
		t.lastMoments(l)
	}
	if c := l.First(events.CooldownStarted); c != nil {
		t.say("A cooldown of %s followed, until %s: this was its %s failure in a row.",
			words.Duration(c.Duration), t.time(c.Until), humanize.Ordinal(c.Failures))
	}
	if lifted := l.First(events.CooldownCleared); lifted != nil {
		t.say("The cooldown was lifted at %s: %s.", t.time(lifted.Time), cmp.Or(lifted.Reason, "reason unknown"))
	}
	if l.Gap {
		t.say("The log lost events during its life, so this account may be incomplete.")
	}
	return t.sentences
}

func (t *teller) beginning(l *Life) {
	command := cmp.Or(words.Command(l.Command), "command unknown")
	switch {
	case l.Partial && l.Command == nil:
		t.say("Its start is unknown: the first that the log has of it is from %s.", t.time(l.Start))
	case l.First(events.Adopted) != nil:
		t.say("Its host handed it over at %s as pid %d: %s", t.time(l.Start), l.PID, command)
	case l.PID == 0:
		t.say("Its start was asked for at %s: %s", t.time(l.Start), command)
	case l.Partial:
		t.say("It started at %s, before the kept history, as pid %d: %s", t.time(l.Start), l.PID, command)
	default:
		t.say("It started at %s as pid %d: %s", t.time(l.Start), l.PID, command)
	}
	switch ready, exit := l.First(events.Ready), l.First(events.Exited); {
	case ready != nil && exit != nil && exit.Time.Before(ready.Time): // its last words were read after its end
		t.say("It answered a request before it ended.")
	case ready != nil:
		t.say("It was ready after %s.", words.Duration(ready.Duration))
	case l.wasReady:
		t.say("It became ready; when is unknown.")
	case l.First(events.SpawnFailed) != nil:
	case l.Partial || l.Gap || l.First(events.Adopted) != nil:
		t.say("Whether it became ready is unknown.")
	default:
		t.say("No reply from it is on record, so it was not seen ready.")
	}
	if lost := l.First(events.KeeperLost); lost != nil {
		t.say("Its keeper died at %s, and it ran on without one.", t.time(lost.Time))
	}
}

func (t *teller) ending(l *Life) {
	stop, exit := l.Stop(), l.First(events.Exited)
	switch failed := l.First(events.SpawnFailed); {
	case failed != nil:
		t.say("It never ran: %s.", strings.TrimSuffix(cmp.Or(failed.Reason, "reason unknown"), "."))
	case l.hadCause != "":
		t.say("Before the kept history it was told to stop, because %s.", words.Cause(l.hadCause))
	case stop != nil:
		t.stop(l, stop)
	case exit != nil && !afterOwner(exit):
		t.unasked(l, exit)
	case l.Outcome() == Running:
		t.say("It is still running, or its owner died and no run has noticed yet; 'mcplc ps' on its machine tells which.")
	case l.OwnerDeath() == nil:
		t.say("How it ended, and who ended it, is unknown.")
	}
}

func (t *teller) stop(l *Life, stop *events.Event) {
	var how string
	why := words.Why(stop)
	if why != "" {
		why = ", because " + why
	}
	if stop.Signal == "" && stop.Actor != events.ActorOutside && l.First(events.Adopted) == nil {
		how = " by closing its stdin"
	}
	who := l.actor(stop)
	if who == l.Run.role() {
		who += " " + l.Run.name()
	}
	t.say("After %s, %s began to stop it%s%s.", words.Duration(stop.Time.Sub(l.Start)), who, how, why)
	switch {
	case stop.Cause == events.CauseClientDied:
		t.say("Whether the client exited or crashed is unknown.")
	case l.Presumed():
		t.say("Clients close a server that way, but who sent the signal is unknown.")
	}
}

func (t *teller) unasked(l *Life, exit *events.Event) {
	after := words.Duration(cmp.Or(exit.Duration, exit.Time.Sub(l.Start)))
	switch {
	case exit.OOM:
		t.say("After %s the kernel killed it for lack of memory (%s).", after, exitstatus.Short(exit.ExitCode, exit.Signal))
	case l.Outcome() == Unknown:
		t.say("After %s it ended with %s; whether anyone asked it to is unknown.", after, exitstatus.Short(exit.ExitCode, exit.Signal))
	case l.ForeignKill():
		t.say("After %s it died of a SIGKILL that mcplc did not send; who sent it is unknown.", after)
	case exit.Signal != "":
		t.say("After %s it died of %s. Nobody had asked it to stop.", after, exit.Signal)
	case exit.ExitCode == nil:
		t.say("After %s it ended, with its status unknown. Nobody had asked it to stop.", after)
	case *exit.ExitCode == 128+9:
		t.say("After %s it exited with status 137, which is how a launcher reports a child killed by SIGKILL. Nobody had asked it to stop.", after)
	default:
		t.say("After %s it exited with %s. Nobody had asked it to stop.", after, exitstatus.Short(exit.ExitCode, exit.Signal))
	}
}

const killedWrapper = "Some clients close a server by killing its wrapper, so this counts as closed by the client. " +
	"Why the wrapper died is unknown: a crash, the out-of-memory killer or a kill -9 would look the same."

func (t *teller) ownerDeath(l *Life) {
	r := l.Run
	who := r.role()
	if stop := l.Stop(); stop == nil || l.actor(stop) != who { // or it has its name already
		who += " " + r.name()
	}
	t.say("%s %s.", capital(who), t.death(r))
	if l.Outcome() == ClosedByClient && l.cause() == "" {
		t.say(killedWrapper)
	}
}

// lastMoments tells what the server was doing when it ended.
func (t *teller) lastMoments(l *Life) {
	exit := l.First(events.Exited)
	if exit == nil {
		return
	}
	switch {
	case len(exit.Requests) > 0:
		t.say("In flight and never answered: %s.", words.List(exit.Requests, func(r events.Request) string {
			return words.Request(r) + " for " + words.Duration(exit.Time.Sub(r.Since))
		}))
	case afterOwner(exit) && exit.Stderr == "":
		t.say("Its last stderr, and whether a request was in flight, are unknown: only %s saw them.", l.Run.role())
	case afterOwner(exit):
		t.say("Whether a request was in flight is unknown: only %s saw the requests.", l.Run.role())
	case l.Trouble() && l.First(events.Adopted) == nil && strings.TrimSpace(exit.Stderr) == "":
		t.say("No request was in flight, and no stderr is on record.")
	case l.Trouble() && l.First(events.Adopted) == nil:
		t.say("No request was in flight.")
	}
	if exit.Memory > 0 && l.Trouble() {
		t.say("Its tree held %s of memory at the last sample.", humanize.IBytes(exit.Memory))
	}
}

// Stderr returns the last n lines that the server wrote to stderr.
func (l *Life) Stderr(n int) []string {
	if exit := l.First(events.Exited); exit != nil {
		return words.LastLines(exit.Stderr, n)
	}
	return nil
}

// actor names who did what one of the life's events tells.
func (l *Life) actor(e *events.Event) string {
	if e.Actor == "" || e.Actor == events.ActorOwner {
		return l.Run.role()
	}
	return words.Actor(e)
}

// capital starts a sentence with one of this package's own phrases.
func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }
