package story

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Last returns the instance's last event of a kind, or nil.
func (inst *Instance) Last(kind events.Kind) *events.Event {
	for _, e := range slices.Backward(inst.Events) {
		if e.Kind == kind {
			return e
		}
	}
	return nil
}

// Handshake returns how the handshake last stood, or "" if nothing was ever wrong with it.
func (inst *Instance) Handshake() events.Handshake {
	if e := inst.Last(events.HandshakeChanged); e != nil {
		return e.Handshake
	}
	return ""
}

// Overdue returns the calls that have long been waiting, or had been when the end began
// and never got their answer.
func (inst *Instance) Overdue() (calls []events.Request) {
	if !inst.ExitSeenByOwner() {
		if e := inst.Last(events.CallsOverdue); e != nil {
			return e.Requests
		}
		return nil
	}
	for _, r := range inst.First(events.Exited).Requests {
		if f := (frames.Frame{Method: r.Method}); !f.Probe() && f.Method != frames.MethodInitialize && inst.End().Sub(r.Since) >= frames.LongWait {
			calls = append(calls, r)
		}
	}
	return calls
}

// Unanswered returns those and the calls that the client gave up on.
func (inst *Instance) Unanswered() []events.Request {
	calls := slices.Clone(inst.Overdue())
	for _, e := range inst.All(events.CallsCancelled) {
		calls = append(calls, e.Requests...)
	}
	return calls
}

// Served reports whether it came as far as a handshake that worked.
func (inst *Instance) Served() bool {
	return (inst.wasReady || inst.First(events.Ready) != nil) && cmp.Or(inst.Handshake(), events.HandshakeDone) == events.HandshakeDone
}

// Collided reports whether it failed to start while an earlier copy was running.
func (inst *Instance) Collided() bool { return inst.Beside != "" && inst.Outcome().Failure() }

// connection tells what went wrong between the server and its client.
func (w *writer) connection(inst *Instance) {
	if exit := inst.First(events.Exited); exit != nil && exit.Cause == events.CauseReplaced {
		w.say("An earlier copy was still ending, so its wrapper waited for that one and tried once more.")
	}
	if stray := inst.First(events.StrayOutput); stray != nil {
		w.say("It wrote to stdout, where only JSON-RPC belongs: %s", stray.Reason)
	}
	switch inst.Handshake() {
	case events.HandshakeRefused:
		w.say("It answered the handshake with an error: %s.", strings.TrimSuffix(cmp.Or(inst.Last(events.HandshakeChanged).Reason, "no message"), "."))
	case events.HandshakeOverdue:
		w.say("It left the handshake unanswered for %s or more.", text.Duration(frames.LongWait))
	}
	if e := inst.Last(events.CallsCancelled); e != nil {
		w.say("The client gave up on %s.", words.List(e.Requests, func(r events.Request) string {
			return words.Request(r) + " after about " + text.Duration(e.Time.Sub(r.Since))
		}))
	}
	if calls := inst.Overdue(); len(calls) > 0 && inst.Noted == nil && !inst.ExitSeenByOwner() { // else those tell of them
		w.say("No answer is on record to %s.", w.calls(calls))
	}
	if inst.Collided() {
		w.say("Another copy of it (%s) was running then.", text.ShortID(inst.Beside))
	}
}

func (w *writer) calls(all []events.Request) string {
	return words.List(all, func(r events.Request) string { return words.Request(r) + " since " + w.time(r.Since) })
}

// troubleSuffix ends the headline of a running instance.
func (inst *Instance) troubleSuffix() string {
	switch {
	case inst.Handshake() == events.HandshakeRefused:
		return ", but refused the handshake"
	case inst.Handshake() == events.HandshakeOverdue:
		return ", but has not answered the handshake"
	case len(inst.Overdue()) > 0:
		return ", but has not answered " + words.Request(inst.Overdue()[0])
	case len(inst.Waiting()) > 0:
		call := inst.Waiting()[0]
		return ", but has not answered " + words.Request(call) + " for " + text.Duration(time.Since(call.Since).Round(time.Second))
	}
	return ""
}
