package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// lockTimeout is how long a write takes to fail behind a stuck holder of the lock.
const lockTimeout = 5 * time.Second

var (
	errFull   = errors.New("no space left on device")
	errLocked = store.ErrLocked
	errIO     = errors.New("input/output error")
)

// disk is the log that all hosts share.
type disk struct {
	// turn is held through a transaction or a read, and is taken before the machine's mutex.
	turn   sync.Mutex
	events []events.Event
	// outage fails every write while it is set. The machine's mutex guards it.
	outage error
}

// Log keeps the contract of a [store.Log], with every failure that this allows.
type Log struct {
	h       *Host
	ledgers *projector.Ledgers
	folded  int
	// committed has had the events before told.
	committed func(events.Event)
	published int
	wake      chan struct{}
	done      chan struct{}

	mu      sync.Mutex
	queue   []*job
	closing bool
}

type job struct {
	decide func(store.Emit) error
	post   bool
	result chan error
}

// tell reports the outcome of the first attempt.
func (j *job) tell(err error) {
	if j.result != nil {
		j.result <- err
		j.result = nil
	}
}

// OpenLog opens the machine's log.
func (h *Host) OpenLog(ledgers *projector.Ledgers, committed func(events.Event)) *Log {
	l := &Log{h: h, ledgers: ledgers, committed: committed, wake: make(chan struct{}, 1), done: make(chan struct{})}
	l.Peek(func() {
		l.published = len(h.m.disk.events)
		l.catchUp()
	})
	go l.write()
	return l
}

func (l *Log) catchUp() {
	for all := l.h.m.disk.events; l.folded < len(all); l.folded++ {
		l.ledgers.Apply(&all[l.folded])
	}
	for ; l.published < l.folded; l.published++ {
		l.committed(l.h.m.disk.events[l.published])
	}
}

func (l *Log) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log) add(j *job) <-chan error {
	result := make(chan error, 1)
	j.result = result
	l.change(func() {
		if l.closing {
			j.tell(store.ErrClosed)
		} else {
			l.queue = append(l.queue, j)
		}
	})
	return result
}

// Update is [store.Log.Update].
func (l *Log) Update(ctx context.Context, decide func(store.Emit) error) error {
	j := &job{decide: decide}
	result := l.add(j)
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	l.change(func() {
		if i := slices.Index(l.queue, j); i >= 0 {
			l.queue = slices.Delete(l.queue, i, i+1)
			j.tell(ctx.Err())
		}
	})
	return <-result
}

// Post is [store.Log.Post].
func (l *Log) Post(decide func(store.Emit)) <-chan error {
	return l.add(&job{post: true, decide: func(emit store.Emit) error { decide(emit); return nil }})
}

// View is [store.Log.View].
func (l *Log) View(_ context.Context, read func()) error {
	lives := l.h.slowly(func() {})
	if !lives {
		return errDead
	}
	l.Peek(func() { l.catchUp(); read() })
	return nil
}

// Peek is [store.Log.Peek].
func (l *Log) Peek(read func()) {
	l.h.m.disk.turn.Lock()
	defer l.h.m.disk.turn.Unlock()
	read()
}

// Check is [store.Log.Check].
func (l *Log) Check() { l.Peek(l.catchUp) }

// Pause has no lock to wait for.
func (*Log) Pause(_ time.Duration, do func()) { do() }

// Close is [store.Log.Close].
func (l *Log) Close() error {
	l.change(func() { l.closing = true })
	<-l.done
	if len(l.queue) > 0 {
		return errIO
	}
	return nil
}

func (l *Log) write() {
	defer close(l.done)
	var retry <-chan time.Time
	for pause := 50 * time.Millisecond; ; {
		select {
		case <-l.wake:
		case <-retry:
		}
		l.mu.Lock()
		pending, closing := len(l.queue) > 0, l.closing
		l.mu.Unlock()
		retry = nil
		if pending {
			written := l.attempt()
			if !written {
				retry, pause = time.After(pause), min(2*pause, 2*time.Second)
			}
		}
		if closing {
			return
		}
	}
}

// attempt is one transaction. Posts that it did not write go back into the queue.
func (l *Log) attempt() (written bool) {
	m, failure := l.h.m, errDead
	l.h.slowly(func() { failure = m.disk.outage })
	if errors.Is(failure, errLocked) {
		await(nil, l.h.self.gone, lockTimeout)
	}
	l.mu.Lock()
	jobs := l.queue
	l.queue = nil
	l.mu.Unlock()
	refusals := make([]error, len(jobs))
	if failure == nil || errors.Is(failure, errFull) {
		l.Peek(func() { written, failure = l.transact(jobs, refusals, failure) })
	}
	l.h.slowly(func() {}) // the sync
	for i, j := range jobs {
		j.tell(cmp.Or(refusals[i], failure))
	}
	if !written {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.queue = append(slices.DeleteFunc(jobs, func(j *job) bool { return !j.post }), l.queue...)
	}
	return written
}

func (l *Log) transact(jobs []*job, refusals []error, failure error) (written bool, _ error) {
	m := l.h.m
	l.catchUp()
	var batch []events.Event
	for i, j := range jobs {
		refusals[i] = j.decide(func(e events.Event) {
			e.Seq = uint64(l.folded + len(batch) + 1)
			if e.Time.IsZero() {
				e.Time = time.Now()
			}
			batch = append(batch, e)
			l.ledgers.Apply(&e)
		})
	}
	alive := l.h.act(func() {
		written = failure == nil
		if written && m.chance(m.diskFaults) {
			written, failure = m.chance(50), errIO
		}
		if failure != nil {
			m.note("a commit of %v fails (%v); written: %v", l.h, failure, written)
			m.tally[map[bool]string{false: "commit refused", true: "commit failed but written"}[written]]++
		}
		for i := 0; written && i < len(batch); i++ {
			m.disk.events = append(m.disk.events, batch[i])
			m.judgeRecord(l.h, &batch[i])
			if batch[i].Kind == events.StopRequested && batch[i].Actor == events.ActorOutside {
				m.ring(batch[i].Run)
			}
		}
	})
	if written {
		l.folded += len(batch)
	} else {
		l.folded, _ = 0, l.ledgers.Restore(nil) // emptying cannot fail
	}
	l.catchUp()
	if !alive {
		return false, errDead
	}
	return written, failure
}
