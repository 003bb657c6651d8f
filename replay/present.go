package replay

import (
	"path/filepath"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/replay/internal/story"
)

// tailSize is as much stderr as the event of an exit has.
const tailSize = 4 << 10

// beside adds what the state directory knows and the log does not: which owners live, and
// what they noted about instances whose end they did not record.
type beside struct {
	path  string
	files map[events.InstanceID]stderrlog.Parts
}

func newBeside(path string) beside {
	files, _ := stderrlog.In(path).Instances() // a copied file has none
	return beside{path, files}
}

// run takes a lock that is held for proof of life. One that is free proves nothing: the
// directory may be a copy.
func (b beside) run(r *story.Run) {
	if !r.Live && r.Outcome() == story.Running && filepath.IsLocal(string(r.ID)) {
		r.Live, _ = statedir.LockHeld(filepath.Join(b.path, "locks", "run-"+string(r.ID)))
	}
}

func (b beside) instance(inst *story.Instance) {
	b.run(inst.Run)
	parts, kept := b.files[inst.ID]
	if kept && !inst.ExitSeenByOwner() {
		dir := stderrlog.In(b.path)
		note, _ := dir.Note(inst.ID)
		inst.Noted = &story.Noted{LastUse: note.LastUse, Waiting: note.Waiting, Stderr: dir.Tail(inst.ID, parts, tailSize)}
	}
}
