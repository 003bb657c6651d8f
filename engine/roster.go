package engine

import (
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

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
		if present[m.Identity], pids[m.PID] = true, true; r.previous[m.Identity] {
			lasting = append(lasting, m)
		}
	}
	r.churns = r.churns || len(lasting) < len(r.previous)
	if r.previous = present; r.churns {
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
