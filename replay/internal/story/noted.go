package story

import (
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// Noted is what an owner last noted beside the log.
type Noted struct {
	LastUse time.Time
	Waiting []events.Request
	Stderr  string
}

// ExitSeenByOwner reports whether the log has the last stderr and the calls in flight.
func (inst *Instance) ExitSeenByOwner() bool {
	exit := inst.First(events.Exited)
	return exit != nil && !afterOwner(exit)
}

// Live reports whether the instance is known to run now.
func (inst *Instance) Live() bool { return inst.Run.Live && inst.Outcome() == Running }

// LastStderr returns the end of what the server wrote to stderr.
func (inst *Instance) LastStderr() string {
	if inst.Noted != nil && inst.Noted.Stderr != "" {
		return inst.Noted.Stderr
	}
	if exit := inst.First(events.Exited); exit != nil {
		return exit.Stderr
	}
	return ""
}

// noted tells of the calls that the owner last saw waiting.
func (w *writer) noted(inst *Instance) {
	calls := w.calls(inst.Noted.Waiting)
	switch {
	case calls != "" && inst.Live():
		w.say("Waiting for an answer: %s.", calls)
	case calls != "":
		w.say("In flight when %s last looked: %s.", inst.Run.role(), calls)
	case inst.OwnerDeath() != nil:
		w.say("No call was long in flight when %s last looked.", inst.Run.role())
	}
	if !inst.Noted.LastUse.IsZero() && inst.Live() {
		w.say("It was last used at %s.", w.time(inst.Noted.LastUse))
	}
}

// lastSeen tells in brief what one of a dead run's many instances was doing.
func (w *writer) lastSeen(inst *Instance) {
	if len(inst.Noted.Waiting) > 0 {
		w.noted(inst)
	}
	for _, line := range inst.Stderr(1) {
		w.say("Its last line of stderr, of those in 'mcplc logs %s': %s", text.ShortID(inst.ID), text.Clip(line, 200))
	}
}
