package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// writer collects the sentences of one account.
type writer struct {
	zone      *time.Location
	sentences []string
}

func (w *writer) say(format string, args ...any) {
	w.sentences = append(w.sentences, fmt.Sprintf(format, args...))
}

func (w *writer) time(at time.Time) string { return words.Time(at, w.zone) }

// Headline says in a line how the instance ended.
func (inst *Instance) Headline(zone *time.Location) string {
	name := words.Server(inst.Scope, inst.Server)
	outcome := inst.Outcome()
	verb := string(outcome)
	switch outcome {
	case Running:
		if inst.Live() {
			return name + " is running" + inst.troubleSuffix()
		}
		return name + " has no end on record"
	case Stopped, ClosedByClient, Killed:
		verb = "was " + outcome.Words()
		if inst.Presumed() {
			verb = "was presumably " + outcome.Words()
		}
	case HandshakeTimeout, HandshakeRefused:
		verb = outcome.Words() + ", and was given up"
	case StartFailed:
		verb = outcome.Words()
	case OwnerDied:
		verb = "lost its owner"
		if crash := inst.OwnerDeath(); crash != nil && crash.Actor != events.ActorKeeper {
			return name + " lost its owner after " + words.Time(inst.End(), zone)
		}
	case Unknown:
		verb = "ended for an unknown reason"
	}
	if inst.End().IsZero() {
		return name + " " + verb
	}
	return name + " " + verb + " at " + words.Time(inst.End(), zone)
}

// Sentences gives the instance's account, a sentence at a time.
func (inst *Instance) Sentences(zone *time.Location) []string {
	w := &writer{zone: zone}
	w.beginning(inst)
	w.connection(inst)
	w.ending(inst)
	if inst.Outcome().Failure() { // then its last moments are the point
		w.stateAtExit(inst)
		w.usage(inst)
		w.cleanup(inst)
	} else {
		w.cleanup(inst)
		w.stateAtExit(inst)
		w.usage(inst)
	}
	if advice := text.PinAdvice(inst.Package()); advice != "" && inst.Outcome().Failure() && inst.First(events.Ready) == nil {
		w.say("%s.", capital(advice))
	}
	if c := inst.First(events.CooldownStarted); c != nil {
		w.say("A cooldown of %s followed, until %s: this was its %s failure in a row with this command.",
			text.Duration(c.Duration), w.time(c.Until), humanize.Ordinal(c.Failures))
	}
	if lifted := inst.First(events.CooldownCleared); lifted != nil {
		w.say("The cooldown was lifted at %s: %s.", w.time(lifted.Time), cmp.Or(lifted.Reason, "reason unknown"))
	}
	w.mends(inst)
	if inst.Gap {
		w.say("The log lost events during its life, so this account may be incomplete.")
	}
	return w.sentences
}

func (w *writer) beginning(inst *Instance) {
	command := cmp.Or(words.Command(inst.Command), "command unknown")
	switch {
	case inst.Partial && inst.Command == nil:
		w.say("Its start is unknown: the first that the log has of it is from %s.", w.time(inst.Start))
	case inst.First(events.Adopted) != nil && inst.First(events.Adopted).Reason != "":
		w.say("It had leaked outside mcplc, and was taken over at %s as pid %d: %s", w.time(inst.Start), inst.PID, command)
		w.say("The proof was a person's word: %s.", text.Plain(inst.First(events.Adopted).Reason))
	case inst.First(events.Adopted) != nil:
		w.say("Its host handed it over at %s as pid %d: %s", w.time(inst.Start), inst.PID, command)
	case inst.PID == 0:
		w.say("Its start was asked for at %s: %s", w.time(inst.Start), command)
	case inst.Partial:
		w.say("It started at %s, before the kept history, as pid %d: %s", w.time(inst.Start), inst.PID, command)
	default:
		w.say("It started at %s as pid %d: %s", w.time(inst.Start), inst.PID, command)
	}
	if intent := inst.First(events.SpawnRequested); intent != nil && intent.Reason != "" {
		w.say("It was started because %s.", text.Plain(intent.Reason))
	}
	if p := inst.Package(); p != nil {
		w.say("In place of npx, mcplc started what that had chosen: %s.", words.Package(p))
	}
	switch ready, exit := inst.First(events.Ready), inst.First(events.Exited); {
	case inst.Handshake() == events.HandshakeRefused:
	case ready != nil && exit != nil && exit.Time.Before(ready.Time): // its reply was read after its end
		w.say("It answered a request before it ended.")
	case ready != nil:
		w.say("It was ready after %s.", text.Duration(ready.Duration))
	case inst.wasReady:
		w.say("It became ready; when is unknown.")
	case inst.First(events.SpawnFailed) != nil:
	case inst.host:
		w.say("It was a gateway or client under 'mcplc guard'.")
	case inst.Partial || inst.Gap || inst.First(events.Adopted) != nil:
		w.say("Whether it became ready is unknown.")
	default:
		w.say("No reply from it is on record, so it was not seen ready.")
	}
	if inst.Usage.Version != "" {
		w.say("It gave its version as %s.", inst.Usage.Version)
	}
	w.firstCall(inst)
	if lost := inst.First(events.KeeperLost); lost != nil {
		w.say("Its keeper died at %s, and it ran on without one.", w.time(lost.Time))
	}
}

func (w *writer) ending(inst *Instance) {
	stop, exit := inst.Stop(), inst.First(events.Exited)
	switch failed := inst.First(events.SpawnFailed); {
	case failed != nil:
		w.say("It never ran: %s.", strings.TrimSuffix(cmp.Or(failed.Reason, "reason unknown"), "."))
	case inst.hadCause != "":
		w.say("Before the kept history it was told to stop, because %s.", words.Cause(inst.hadCause))
	case stop != nil:
		w.stop(inst, stop)
	case exit != nil && !afterOwner(exit):
		w.unrequestedExit(inst, exit)
	case inst.Live():
	case inst.Run.Successor() != nil:
		w.moved(inst.Run, inst.Run.role())
	case inst.Outcome() == Running:
		w.say("It is still running, or its owner died and no run has noticed yet; 'mcplc ps' on its machine tells which.")
	case inst.OwnerDeath() == nil:
		w.say("How it ended, and who ended it, is unknown.")
	}
}

func (w *writer) stop(inst *Instance, stop *events.Event) {
	var how string
	why := words.Why(stop)
	if why != "" {
		why = ", because " + why
	}
	if inst.host && stop.Actor != events.ActorOutside && stop.Reason != "" {
		w.say("After %s it ended as it was told to: %s.", text.Duration(stop.Time.Sub(inst.Start)), stop.Reason)
		return
	}
	if stop.Signal == "" && !inst.host && stop.Actor != events.ActorOutside && inst.First(events.Adopted) == nil {
		how = " by closing its stdin"
	}
	who := inst.actor(stop)
	if who == inst.Run.role() {
		who += " " + inst.Run.name()
	}
	w.say("After %s, %s began to stop it%s%s.", text.Duration(stop.Time.Sub(inst.Start)), who, how, why)
	if stop.Drain > 0 {
		w.say("Before that, the calls in flight had up to %s to finish.", text.Duration(stop.Drain))
	}
	switch {
	case stop.Cause == events.CauseClientDied:
		w.say("Whether the client exited or crashed is unknown.")
	case inst.Presumed():
		w.say("Clients close a server that way, but who sent the signal is unknown.")
	}
}

func (w *writer) unrequestedExit(inst *Instance, exit *events.Event) {
	after := text.Duration(cmp.Or(exit.Duration, exit.Time.Sub(inst.Start)))
	switch {
	case exit.OOM && exit.Signal == "":
		w.say("After %s it exited with status 137, as the kernel had killed its child for lack of memory.", after)
	case exit.OOM:
		w.say("After %s the kernel killed it for lack of memory (%s).", after, text.ShortExit(exit.ExitCode, exit.Signal))
	case inst.Outcome() == Unknown:
		w.say("After %s it ended with %s; whether anyone asked it to is unknown.", after, text.ShortExit(exit.ExitCode, exit.Signal))
	case inst.ForeignKill():
		w.say("After %s it died of a SIGKILL that mcplc did not send; who sent it is unknown. "+maybeOOM, after)
	case exit.Signal != "":
		w.say("After %s it died of %s. Nobody had asked it to stop.", after, exit.Signal)
	case exit.ExitCode == nil:
		w.say("After %s it ended, with its status unknown. Nobody had asked it to stop.", after)
	case *exit.ExitCode == 128+9:
		w.say("After %s it exited with status 137, which is how a launcher reports a child killed by SIGKILL. Nobody had asked it to stop. "+maybeOOM, after)
	default:
		w.say("After %s it exited with %s. Nobody had asked it to stop.", after, text.ShortExit(exit.ExitCode, exit.Signal))
	}
}

const maybeOOM = "The out-of-memory killer is a common sender, and the system's log would name it."

const killedWrapper = "Some clients close a server by killing its wrapper, so this counts as closed by the client. " +
	"Why the wrapper died is unknown: a crash, the out-of-memory killer or a kill -9 would look the same."

func (w *writer) ownerDeath(inst *Instance) {
	r := inst.Run
	who := r.role()
	if stop := inst.Stop(); stop == nil || inst.actor(stop) != who { // or it has its name already
		who += " " + r.name()
	}
	w.say("%s %s.", capital(who), w.death(r))
	if inst.Outcome() == ClosedByClient && inst.cause() == "" {
		w.say(killedWrapper)
	}
}

// stateAtExit tells what the server was doing when it ended.
func (w *writer) stateAtExit(inst *Instance) {
	exit := inst.First(events.Exited)
	if inst.Noted != nil {
		w.noted(inst)
	}
	if exit == nil {
		return
	}
	switch {
	case inst.host:
		if inst.Outcome().Failure() {
			w.say("Its stderr did not pass through mcplc, so look for its last words where that went.")
		}
	case inst.Noted != nil:
	case len(exit.Requests) > 0:
		w.say("In flight and never answered: %s.", words.List(exit.Requests, func(r events.Request) string {
			return words.Request(r) + " for " + text.Duration(exit.Time.Sub(r.Since))
		}))
	case afterOwner(exit) && exit.Stderr == "":
		w.say("Its last stderr, and whether a request was in flight, are unknown: only %s saw them.", inst.Run.role())
	case afterOwner(exit):
		w.say("Whether a request was in flight is unknown: only %s saw the requests.", inst.Run.role())
	case inst.Trouble() && inst.First(events.Adopted) == nil && strings.TrimSpace(exit.Stderr) == "":
		w.say("No request was in flight, and no stderr is on record.")
	case inst.Trouble() && inst.First(events.Adopted) == nil:
		w.say("No request was in flight.")
	}
	if exit.Memory > 0 && (inst.Trouble() || inst.Outcome() == Stopped) {
		w.say("Its tree held %s of memory at the last sample.", humanize.IBytes(exit.Memory))
	}
}

// Stderr returns the last n lines that the server wrote to stderr.
func (inst *Instance) Stderr(n int) []string {
	return words.LastLines(inst.LastStderr(), n)
}

// actor names who did what one of the instance's events tells.
func (inst *Instance) actor(e *events.Event) string {
	if e.Actor == "" || e.Actor == events.ActorOwner {
		return inst.Run.role()
	}
	return words.Actor(e)
}

// capital starts a sentence with one of this package's own phrases.
func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }

// cleanup tells, in the order in which it happened, what followed the outcome: the
// owner's death, the orphans, the signals, the leader's end and the proof that nothing was left.
func (w *writer) cleanup(inst *Instance) {
	steps := inst.Record()
	slices.SortStableFunc(steps, func(a, b *events.Event) int { return a.Time.Compare(b.Time) })
	var previous *events.Event
	for _, e := range steps {
		if previous != nil && e.Kind == previous.Kind && e.Signal == previous.Signal && e.Kind != events.KillRefused {
			continue
		}
		previous = e
		switch e.Kind {
		case events.RunCrashed:
			w.ownerDeath(inst)
		case events.OrphanDetected:
			w.orphans(inst, e)
		case events.KillSent:
			w.say("%s sent %s to %s%s.", capital(inst.actor(e)), e.Signal, cmp.Or(words.Processes(e.Processes), "its tree"), inst.since(e.Time))
		case events.Exited:
			w.leaderEnd(inst, e)
		case events.KillRefused:
			if e.Refusal != events.RefusedSpared {
				w.say("%s left %s alone: %s.", capital(inst.actor(e)), words.Refused(e), words.Refusal(e.Refusal))
			}
		case events.ContainersRemoved:
			w.say("Its containers were removed: %s.", words.Containers(e.Containers))
		case events.ReapFailed:
			w.say("%s could not end %s: %s.", capital(inst.actor(e)), cmp.Or(words.Processes(e.Processes), "its tree"), cmp.Or(e.Reason, "reason unknown"))
		}
	}
	if reaped := inst.First(events.Reaped); reaped != nil { // last, though the exit may have been noticed a moment after it
		w.reaped(inst, reaped)
	}
	if inst.Closed() == nil && inst.Outcome() != Running {
		w.say("Its tree has not been seen empty, so processes of it may still run.")
	}
}

// since says how long after the outcome something happened.
func (inst *Instance) since(at time.Time) string {
	if inst.End().IsZero() {
		return ""
	}
	lapse := ", " + text.Duration(at.Sub(inst.End())) + " after "
	switch exit := inst.First(events.Exited); {
	case inst.Stop() != nil:
		return lapse + "the stop began"
	case inst.OwnerDeath() == nil || exit != nil && !afterOwner(exit):
		return lapse + "its exit"
	case inst.OwnerDeath().Actor == events.ActorKeeper:
		return lapse + inst.Run.role() + " died"
	}
	return lapse + inst.Run.role() + " was last seen"
}

func (w *writer) orphans(inst *Instance, e *events.Event) {
	outlived := "it"
	if e.Cause == events.CauseOwnerDied {
		outlived = inst.Run.role()
	}
	if len(e.Processes) == 0 {
		w.say("Its tree outlived %s.", outlived)
		return
	}
	w.say("%s outlived %s: %s.", text.Count(len(e.Processes), "process"), outlived, words.Processes(e.Processes))
}

// leaderEnd tells an exit that came of a stop or of the owner's death.
func (w *writer) leaderEnd(inst *Instance, exit *events.Event) {
	switch {
	case inst.cause() == "" && !afterOwner(exit): // it is the outcome itself, and told already
	case exit.OOM:
		w.say("The kernel killed it for lack of memory%s.", inst.since(exit.Time))
	case inst.ForeignKill():
		w.say("It died of a SIGKILL that mcplc did not send%s; who sent it is unknown. "+maybeOOM, inst.since(exit.Time))
	case inst.fatalKill() != nil:
		w.say("It died of that %s.", exit.Signal)
	case inst.host && inst.Stop() != nil && inst.Stop().Time.Equal(exit.Time):
		w.say("It ended with %s.", text.ShortExit(exit.ExitCode, exit.Signal))
	case exit.Signal != "":
		w.say("It died of %s%s.", exit.Signal, inst.since(exit.Time))
	case exit.ExitCode == nil:
		w.say("Its exit status is unknown: nobody saw it.")
	case exit.Time.Before(inst.End()):
		w.say("It had exited with %s by then.", text.ShortExit(exit.ExitCode, exit.Signal))
	default:
		w.say("It exited with %s%s.", text.ShortExit(exit.ExitCode, exit.Signal), inst.since(exit.Time))
	}
}

func (w *writer) reaped(inst *Instance, e *events.Event) {
	unknownContainer := inst.containerClient != "" && !inst.labelled
	switch {
	case e.Evidence == events.EvidenceUnverified:
		w.say("%s closed it unverified and sent no signal: it belongs to an earlier boot, another host or another PID namespace.", capital(inst.actor(e)))
	case unknownContainer:
		w.say("Its processes have ended: %s.", words.Evidence(e.Evidence))
	case e.Shares():
		w.say("%s closed it, but for a back end that others still used. 'mcplc log' tells when that ended.", capital(inst.actor(e)))
	case inst.First(events.OrphanDetected, events.KillSent) == nil && !inst.Gap:
		w.say("It left nothing behind: %s.", words.Evidence(e.Evidence))
	case e.Evidence == events.EvidenceScan:
		w.say("%s finished reaping it%s; %s.", capital(inst.actor(e)), inst.since(e.Time), words.Evidence(e.Evidence))
	default:
		w.say("%s finished reaping it%s; nothing was left.", capital(inst.actor(e)), inst.since(e.Time))
	}
	if len(e.Processes) > 0 {
		w.say("Left running on purpose: %s.", words.Spared(e.Processes))
	}
	if unknownContainer {
		w.say("But %s. Look for it with 'docker ps' or 'podman ps'.", sys.UnlabelledReason(inst.containerClient))
	}
}
