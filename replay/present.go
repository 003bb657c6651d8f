package replay

import (
	"math"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/replay/internal/story"
)

const (
	// tailSize is as much stderr as the event of an exit has.
	tailSize = 4 << 10
	// lastCalls is how many calls an account names.
	lastCalls = 5
)

// beside adds what the state directory knows and the log does not: which owners live, and
// what they noted about instances whose end they did not record.
type beside struct {
	path          string
	stderr, calls map[events.InstanceID]stderrlog.Parts
}

func newBeside(path string) beside {
	b := beside{path: path}
	b.stderr, _ = stderrlog.In(path).Instances() // a copied file has none
	b.calls, _ = stderrlog.CallsIn(path).Instances()
	return b
}

func (b beside) lives(run events.RunID) bool { return statedir.RunLives(b.path, string(run)) }

func (b beside) run(r *story.Run) {
	if !r.Live && r.Outcome() == story.Running {
		r.Live = b.lives(r.ID)
	}
}

func (b beside) instance(inst *story.Instance) {
	b.run(inst.Run)
	if inst.ExitSeenByOwner() {
		return
	}
	if parts, kept := b.stderr[inst.ID]; kept {
		dir := stderrlog.In(b.path)
		note, _ := dir.Note(inst.ID)
		inst.Noted = &story.Noted{LastUse: note.LastUse, Waiting: note.Waiting, Stderr: dir.Tail(inst.ID, parts, tailSize)}
	}
	if calls := b.callsAfter(inst.ID, inst.Usage.CallsSoFar); len(calls) > 0 {
		inst.Usage.Add(usage.Of(calls))
	}
}

// callsAfter returns the calls of an instance that came after its nth.
func (b beside) callsAfter(id events.InstanceID, n uint64) []usage.Call {
	if len(b.calls[id]) == 0 {
		return nil
	}
	return stderrlog.CallsIn(b.path).CallsAfter(id, b.calls[id], n, math.MaxInt)
}

// addLastCalls is for an instance that is told of in full.
func (b beside) addLastCalls(inst *story.Instance) {
	if len(b.calls[inst.ID]) > 0 {
		inst.LastCalls = stderrlog.CallsIn(b.path).CallsAfter(inst.ID, b.calls[inst.ID], 0, lastCalls)
	}
}

// longStderr returns up to about limit bytes from the end of an instance's stderr.
func (b beside) longStderr(id events.InstanceID, limit int) string {
	if len(b.stderr[id]) == 0 {
		return ""
	}
	return stderrlog.In(b.path).Tail(id, b.stderr[id], limit)
}
