package story

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/replay/internal/words"
)

const (
	// A server's memory counts as grown if it has doubled, and by minGrowth, since it settled.
	settling  = 5 * time.Second
	minGrowth = 64 << 20
	// slowFirstCall is the wait for a first call that is worth telling of.
	slowFirstCall = time.Second
)

// Growth returns two points of the instance's memory if that has grown, and stayed so.
func (inst *Instance) Growth() (from, to events.MemoryPoint, grew bool) {
	curve := inst.Usage.Memory
	if len(curve) < 2 {
		return from, to, false
	}
	firstAfter := func(at events.UnixMilli) int {
		return slices.IndexFunc(curve, func(p events.MemoryPoint) bool { return p.At > at })
	}
	started := inst.startedUp()
	settled := started + events.UnixMilli(settling.Milliseconds())
	// The samples up to then may be from the middle of its start, so one that soon follows is preferred.
	if next := firstAfter(started); next >= 0 && curve[next].At <= settled {
		started = curve[next].At
	}
	if inst.Usage.FirstAt != 0 { // what a call takes is no part of the start
		settled = min(settled, inst.Usage.FirstAt)
	}
	after := firstAfter(max(settled, started))
	if after < 0 {
		return from, to, false
	}
	from, to = curve[max(0, after-1)], curve[len(curve)-1]
	return from, to, to.Bytes >= from.Bytes+max(from.Bytes, minGrowth)
}

// startedUp returns when the instance was ready, or was measured for that event, or else began.
func (inst *Instance) startedUp() events.UnixMilli {
	ready := inst.First(events.Ready)
	if ready == nil {
		return events.UnixMilli(inst.Start.UnixMilli())
	}
	at := events.UnixMilli(ready.Time.UnixMilli())
	if u := ready.Usage; u != nil && len(u.Memory) > 0 {
		at = max(at, u.Memory[len(u.Memory)-1].At)
	}
	return at
}

// GrowthWords says by how much the memory grew, or nothing.
func (inst *Instance) GrowthWords() string {
	from, to, grew := inst.Growth()
	if !grew {
		return ""
	}
	return fmt.Sprintf("from %s to %s in %s", humanize.IBytes(from.Bytes), humanize.IBytes(to.Bytes), text.Duration(time.Duration(to.At-from.At)*time.Millisecond))
}

// Waiting returns the calls that wait for the instance now, oldest first.
func (inst *Instance) Waiting() []events.Request {
	if inst.Noted == nil || !inst.Live() {
		return nil
	}
	return inst.Noted.Waiting
}

// HungSince returns when a hang began that mcplc did not end, or the zero time.
func (inst *Instance) HungSince() time.Time {
	if inst.cause() == events.CauseHung || inst.cause() == events.CauseNotReady {
		return time.Time{}
	}
	if inst.Handshake() == events.HandshakeOverdue {
		return inst.Start
	}
	if calls := inst.Unanswered(); len(calls) > 0 {
		return calls[0].Since
	}
	if calls := inst.Waiting(); len(calls) > 0 && time.Since(calls[0].Since) >= frames.LongWait {
		return calls[0].Since
	}
	return time.Time{}
}

// firstCall tells of a wait that the time until the server was ready does not show.
func (w *writer) firstCall(inst *Instance) {
	switch u := &inst.Usage; {
	case u.FirstWake > 0:
		w.say("Its client waited %s for the first call, %s of that for the wake.", text.Duration(u.FirstCall), text.Duration(u.FirstWake))
	case u.FirstCall >= slowFirstCall:
		w.say("Its client waited %s for the first call.", text.Duration(u.FirstCall))
	}
}

// usage tells what the instance did and cost.
func (w *writer) usage(inst *Instance) {
	u := &inst.Usage
	if all := u.Tools.Together(); all.Calls() > 0 {
		had := "It had " + text.Count(all.Calls(), "call")
		if u.CallsSoFar > all.Calls() {
			had = fmt.Sprintf("It had %d calls, and this history has %d", u.CallsSoFar, all.Calls())
		}
		slowest := slices.IndexFunc(u.Tools, func(t events.ToolUsage) bool { return t.Slowest == all.Slowest })
		if all.Calls() > 1 && slowest >= 0 {
			had += fmt.Sprintf(", with a median of %s; the slowest was %s, with %s", text.Duration(all.Median()), (*usage.Tool)(&u.Tools[slowest]).Name(), text.Duration(all.Slowest))
		}
		w.say("%s.", had)
		w.failedCalls(u.Tools)
	}
	if len(inst.LastCalls) > 0 {
		w.say("The last of its calls, from 'mcplc calls %s': %s.", text.ShortID(inst.ID), words.List(inst.LastCalls, words.Call))
	}
	if growth := inst.GrowthWords(); growth != "" {
		w.say("Its memory grew %s.", growth)
	}
	if u.PeakMemory > 0 {
		w.say("Its tree used %s of CPU, and %s of memory at its peak.", text.Duration(u.CPU), humanize.IBytes(u.PeakMemory))
	}
}

func (w *writer) failedCalls(tools usage.Tools) {
	failed := slices.DeleteFunc(tools.WorstFirst(), func(t *usage.Tool) bool { return t.Failures() == 0 })
	if len(failed) > 0 {
		w.say("Calls that failed: %s.", words.List(failed, func(t *usage.Tool) string { return fmt.Sprintf("%d of %d to %s", t.Failures(), t.Calls(), t.Name()) }))
	}
}
