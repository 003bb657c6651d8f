package engine

import (
	"runtime"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/platform"
)

// memoryWatch measures a tree that has a memory limit, for the loop to judge. Far from the
// limit it only looks at the samples that are taken anyway.
type memoryWatch struct {
	*Server
	limit   uint64
	samples chan platform.Members

	members platform.Members
	// due is nil while those samples come soon enough.
	due <-chan time.Time
}

// offer passes on a regular sample. It never blocks.
func (w *memoryWatch) offer(members platform.Members) {
	select {
	case w.samples <- members:
	default:
	}
}

// run returns when sampling is over. The watch goes on during the ladder, but with the
// members that it knows: a sample would hide from the ladder what has changed.
func (w *memoryWatch) run(samplingOver <-chan struct{}) {
	w.follow(samplingOver, func() platform.Members {
		members, _ := w.tree.Sample() // what could be read is proven
		return members
	})
	go w.follow(w.done, w.reread)
}

func (w *memoryWatch) follow(until <-chan struct{}, refresh func() platform.Members) {
	for {
		select {
		case members := <-w.samples:
			w.measure(members)
		case <-w.due:
			w.measure(refresh())
		case <-until:
			return
		}
	}
}

func (w *memoryWatch) reread() (alive platform.Members) {
	for _, m := range w.members {
		var err error
		if m.Info, err = platform.Reread(w.eng.sys.table(), m.Identity); err == nil {
			alive = append(alive, m)
		}
	}
	return alive
}

func (w *memoryWatch) measure(members platform.Members) {
	w.members, w.due = nil, nil
	for _, m := range members {
		if m.Spared == "" { // a stop would not free a spared process's memory
			w.members = append(w.members, m)
		}
	}
	// The resident size is at hand and is the larger, except where it lacks compressed pages.
	used, _ := w.members.Usage()
	if used > w.limit || runtime.GOOS == "darwin" {
		used = w.members.Footprint(w.eng.sys.table())
	}
	if used > w.limit {
		w.memory.Store(used)
		w.send(lifecycle.Measured{Memory: used})
	}
	if pause, needed := lifecycle.MeasurePause(used, w.limit); needed {
		w.due = time.After(pause)
	}
}
