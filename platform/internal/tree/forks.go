package tree

import "github.com/mcplc/mcplc/events"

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
