package tree

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

// forking is a table of processes that announces their forks.
type forking struct {
	Table
	mu        sync.Mutex
	parents   map[int]int
	listeners map[int]chan<- struct{}
	glances   atomic.Int64
}

type reading struct {
	Handle
	info Info
}

func (r reading) Info() Info { return r.info }
func (reading) Close()       {}

func (f *forking) info(pid int) Info {
	return Info{Identity: events.Identity{PID: pid, Start: uint64(pid)}, PPID: f.parents[pid], SID: pid}
}

func (f *forking) Pin(pid int) (Handle, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, alive := f.parents[pid]; !alive {
		return nil, ErrGone
	}
	return reading{info: f.info(pid)}, nil
}

func (f *forking) Glance([]int, bool, int) (*Census, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.glances.Add(1)
	var all []Info
	for pid := range f.parents {
		all = append(all, f.info(pid))
	}
	return NewCensus(0, all), nil
}

func (*forking) Variable(int, string) string { return "" }
func (*forking) Program(int) Program         { return Program{} }
func (*forking) Lineage() []Info             { return []Info{{Identity: events.Identity{PID: 2}}} }

func (f *forking) NotifyForks(pid int, c chan<- struct{}) func() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners[pid] = c
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.listeners, pid)
	}
}

// fork returns once the watcher has done all that it will do about it.
func (f *forking) fork(parent, child int) {
	f.mu.Lock()
	f.parents[child] = parent
	select {
	case f.listeners[parent] <- struct{}{}:
	default:
	}
	f.mu.Unlock()
	synctest.Wait()
}

func TestAnnouncedForksAreSampledAtOnceButNotWithoutEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := &forking{parents: map[int]int{10: 2}, listeners: map[int]chan<- struct{}{}}
		kept := New(table, Claim{Instance: "ID", Leader: table.info(10).Process()}, nil)
		ctx, cancel := context.WithCancel(t.Context())
		var members atomic.Int64
		go kept.Watch(ctx, func(seen Members) { members.Store(int64(len(seen))) })
		time.Sleep(time.Minute + time.Second)

		table.fork(10, 11)
		table.fork(11, 12)
		assert.EqualValues(t, 3, members.Load())

		before := table.glances.Load()
		for pid := 100; pid < 200; pid++ {
			table.fork(10, pid)
		}
		assert.LessOrEqual(t, table.glances.Load()-before, int64(forkSamples))
		time.Sleep(samplePause)
		synctest.Wait()
		assert.EqualValues(t, 103, members.Load())

		cancel()
		synctest.Wait()
		assert.Empty(t, table.listeners)
	})
}
