package tree

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// oomLag is how long after a kill for memory was noticed a death by SIGKILL is put down
// to it. A counter may cover other processes too, and a launcher takes a moment to exit.
const oomLag = 3 * time.Second

// OOMCounter is a [Table] whose kernel counts the processes that it kills for memory.
type OOMCounter interface {
	// OOMCounter names the narrowest counter that covers a process, or returns "".
	OOMCounter(pid int) string
	OOMKills(counter string) (kills int, ok bool)
}

// oomWatch follows the counters that cover a tree.
type oomWatch struct {
	mu           sync.Mutex
	kills        map[string]int
	lastIncrease time.Time
	// killing is set once the ladder has come to SIGKILL.
	killing bool
}

// read rereads the counters, and adds those of the pids.
func (w *oomWatch) read(table Table, pids ...int) {
	counters, ok := table.(OOMCounter)
	if !ok {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	const unread = -1
	for _, pid := range pids {
		name := counters.OOMCounter(pid)
		if _, known := w.kills[name]; name != "" && !known {
			w.kills[name] = unread
		}
	}
	for name, before := range w.kills {
		now, ok := counters.OOMKills(name)
		w.kills[name] = now
		if !ok {
			delete(w.kills, name)
		} else if before != unread && now > before {
			w.lastIncrease = time.Now()
		}
	}
}

// watchOOM follows the leader and the largest member, which is the kernel's choice. Either
// may have moved to a cgroup of its own.
func (t *Tree) watchOOM(members Members) {
	pids := []int{t.claim.Leader.PID}
	if len(members) > 0 {
		pids = append(pids, slices.MaxFunc(members, func(a, b Member) int { return cmp.Compare(a.Memory, b.Memory) }).PID)
	}
	t.oom.read(t.table, slices.Compact(pids)...)
}

func (w *oomWatch) noteKill() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.killing = true
}

// OOM reports whether a SIGKILL that has just ended a member was, by the kernel's
// counters, for lack of memory. It takes a [Tree.Watch] from before that.
func (t *Tree) OOM() bool {
	t.oom.read(t.table)
	t.oom.mu.Lock()
	killing, recent := t.oom.killing, time.Since(t.oom.lastIncrease) < oomLag
	t.oom.mu.Unlock()
	box := t.box()
	return !killing && (recent || box != nil && box.OOM())
}
