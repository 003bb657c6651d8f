package engine

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/wait"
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
		m.Info, err = platform.Reread(w.eng.sys.table(), m.Identity)
		if err == nil {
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

// maxRosterPause is the longest that a change to a tree goes unrecorded.
const maxRosterPause = time.Minute

// roster decides which samples of a tree are worth a synced event. A tree that only grows
// is recorded at once. Of one whose members come and go, only those count that have lasted
// two samples, and they are recorded at doubling pauses, but at once if a recovery could
// not prove them by their parent.
type roster struct {
	began, recordedAt time.Time
	recorded          []events.Process
	previous          map[events.Identity]bool
	churns            bool
}

func newRoster(leader events.Process, now time.Time) *roster {
	return &roster{began: now, recordedAt: now, recorded: []events.Process{leader}}
}

// update takes a sample, and returns the processes to record, if any.
func (r *roster) update(members platform.Members, now time.Time) []events.Process {
	var lasting platform.Members
	present, pids := map[events.Identity]bool{}, map[int]bool{}
	for _, m := range members {
		present[m.Identity], pids[m.PID] = true, true
		if r.previous[m.Identity] {
			lasting = append(lasting, m)
		}
	}
	r.churns = r.churns || len(lasting) < len(r.previous)
	r.previous = present
	if r.churns {
		members = lasting
	}
	list := members.Roster()
	same := func(a, b events.Process) bool { return a.Identity == b.Identity && a.Spared == b.Spared }
	if len(list) == 0 || slices.EqualFunc(list, r.recorded, same) {
		return nil
	}

	due, onRecord := true, map[events.Identity]bool{}
	for _, p := range r.recorded {
		due, onRecord[p.Identity] = due && present[p.Identity], true
	}
	for _, m := range members {
		due = due || !pids[m.PPID] && !onRecord[m.Identity]
	}
	if !due && now.Sub(r.recordedAt) < min(r.recordedAt.Sub(r.began), maxRosterPause) {
		return nil
	}
	r.recorded, r.recordedAt = list, now
	return list
}

// sample records the tree's members as they change, for a recovery to go by.
func (s *Server) sample(ctx context.Context, seen func(platform.Members)) {
	roster := newRoster(s.leader.Process(), time.Now())
	s.tree.Watch(ctx, func(members platform.Members) {
		s.eng.checkLog()
		s.noteUse()
		s.observe(!wait.Closed(s.stopping))
		if len(members) == 0 {
			s.tree.WakeKeeper() // if it is stopped, it is sitting on the leader's exit
			return
		}
		s.noteDetached(members)
		memory, valid := s.measure(members)
		if valid {
			s.memory.Store(memory)
		}
		s.frames.RecordWaiting(noteAfter)
		if time.Since(s.born) >= quietStart {
			s.recordUsage(ifDue)
		}
		seen(members)
		s.sampled.Store(ptr.To(members.Roster()))
		now := roster.update(members, time.Now())
		if now != nil {
			s.record(events.Event{Kind: events.DescendantsSeen, Processes: now})
		}
	})
}

// noteUse tells other processes how the server is used. It goes with the samples of the
// tree, so it adds no wake-up, and nothing to the path of a request.
func (s *Server) noteUse() {
	use := stderrlog.Use{LastUse: s.frames.LastUse()}
	for _, call := range s.frames.InFlight() {
		if time.Since(call.Since) >= noteAfter && len(use.Waiting) < maxNoted {
			use.Waiting = append(use.Waiting, call)
		}
	}
	use.Waiting = s.redactor.Event(events.Event{Requests: use.Waiting}).Requests
	s.files.SetUse(use)
}
