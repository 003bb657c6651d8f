package tree

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	firstSample = 25 * time.Millisecond
	samplePause = 2 * time.Second
	newestCount = 3
)

// killOnCloser is a [Box] that kills what is in it when its owner dies, unless it is
// signalled that it holds something spared.
type killOnCloser interface{ KeepOnClose(on bool) }

// Watch samples the tree until ctx ends: often at first, while launchers fork, then
// every two seconds, and after any fork that the system announces. It passes each
// complete sample to seen.
func (t *Tree) Watch(ctx context.Context, seen func(Members)) {
	pause := firstSample
	timer := time.NewTimer(pause)
	defer timer.Stop()
	forks := newForks(t.table)
	defer forks.follow(nil)
	forks.follow(Members{{Info: Info{Identity: t.claim.Leader.Identity}}})
	t.watchOOM(nil)
	sample := func() {
		if s, err := t.sample(t.glance); err == nil {
			forks.follow(s.members.targets())
			if box, ok := s.box.(killOnCloser); ok {
				box.KeepOnClose(len(s.members.spared()) > 0)
			}
			t.watchOOM(s.members)
			seen(s.members.alive())
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-forks.next():
			forks.samples++
			sample()
			continue
		case <-timer.C:
			forks.samples = 0
			sample()
		}
		pause *= 2
		if pause < samplePause {
			timer.Reset(pause)
		} else {
			// Trees that sample at the same instants share their wake-ups and their scans.
			pause = samplePause
			timer.Reset(samplePause - time.Duration(time.Now().UnixNano())%samplePause)
		}
	}
}

// Sample takes one sample between those of [Tree.Watch].
func (t *Tree) Sample() (Members, error) {
	s, err := t.snapshot(t.glance)
	return s.members.alive(), err
}

func (t *Tree) glance(s *snapshot) (*Census, error) {
	if s.box != nil {
		return NewCensus(0, nil), nil
	}
	roots := slices.Collect(maps.Keys(t.known))
	if s.keeper.PID != 0 {
		roots = append(roots, s.keeper.PID)
	}
	census, err := t.table.Glance(roots, s.adoptingKeeper(), t.glanced[0])
	if err == nil {
		t.glanced = [2]int{t.glanced[1], census.newest}
	}
	return census, err
}

// listNewest lists the last few processes to be born, quickly enough to catch one that
// lives only until its next fork.
func (t *Tree) listNewest(*snapshot) (*Census, error) {
	var found []Info
	newest := t.table.Newest()
	for pid := newest; pid > max(1, newest-newestCount); pid-- {
		if p, err := Lookup(t.table, pid); err == nil {
			found = append(found, p)
		}
	}
	return NewCensus(newest, found), nil
}

// forkSamples is how many samples forks may add between two regular ones, so that a
// server that forks all day stays cheap to watch.
const forkSamples = 16

// ForkNotifier is a [Table] that can announce forks. Where nothing inherits a tree's
// orphans, a child has to be seen while its parent still proves it.
type ForkNotifier interface {
	// NotifyForks sends on c, without blocking, whenever the process forks.
	NotifyForks(pid int, c chan<- struct{}) (stop func())
}

// forks follows the forks of a tree's members.
type forks struct {
	table    Table
	happened chan struct{}
	followed map[events.Identity]func()
	samples  int
}

func newForks(table Table) *forks {
	return &forks{table: table, happened: make(chan struct{}, 1), followed: map[events.Identity]func(){}}
}

// next is ready after a fork, unless forks have had their share of samples.
func (f *forks) next() <-chan struct{} {
	if f.samples >= forkSamples {
		return nil
	}
	return f.happened
}

// follow follows these members and no others.
func (f *forks) follow(members Members) {
	notifier, ok := f.table.(ForkNotifier)
	if !ok {
		return
	}
	before := f.followed
	f.followed = map[events.Identity]func(){}
	for _, m := range members {
		stop, known := before[m.Identity]
		if !known {
			stop = notifier.NotifyForks(m.PID, f.happened)
			select {
			case f.happened <- struct{}{}: // it may have forked already
			default:
			}
		}
		f.followed[m.Identity] = stop
		delete(before, m.Identity)
	}
	for _, stop := range before {
		stop()
	}
}
