package store

import (
	"errors"
	"time"

	"github.com/mcplc/mcplc/store/internal/logdir"
)

// The pause before a backlog is tried again doubles from the one to the other.
const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 2 * time.Second
)

// write is the Log's goroutine. It has a timer only while something has failed.
func (l *Log) write() {
	defer close(l.done)
	defer l.locker.Close()
	q := &l.queue
	var retry <-chan time.Time
	pause := firstRetry
	for {
		var look, fresh, closed bool
		q.locked(func() {
			look, fresh, closed = q.look, q.fresh, q.closed
			q.look, q.fresh = false, false
		})
		if look && !closed {
			l.look()
		}
		if q.pending() && (fresh || closed || retry == nil) {
			if l.attempt() {
				retry, pause = nil, firstRetry
				continue
			}
			retry, pause = time.After(pause), min(2*pause, lastRetry)
		}
		if closed {
			return
		}
		q.locked(func() { look, closed = q.look, q.closed })
		if look || closed { // the wait for the lock has used up their wake-up
			continue
		}
		select {
		case <-q.wake:
		case <-retry:
			retry = nil
		case grant := <-l.locker.Late():
			l.locker.Decline(grant)
			retry = nil
		}
	}
}

// look catches up for Check. A log that cannot be read is left to a transaction,
// which is tried until it works.
func (l *Log) look() {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.refresh() != nil {
		l.queue.locked(func() { l.queue.attend = true })
	}
}

// attempt runs one transaction and tells its jobs, once the lock is free again.
func (l *Log) attempt() (ok bool) {
	var b batch
	err := l.locker.Lock(l.queue.wake, l.queue.pending)
	if errors.Is(err, logdir.ErrUnwanted) {
		return true
	}
	if err == nil {
		err = l.transact(&b)
	}
	if l.err = writeError(l.dir, err); l.err == nil {
		l.queue.locked(func() { l.queue.failing = false })
		l.queue.landed(b.jobs)
		return true
	}
	l.queue.fail(l.err)
	for _, j := range b.jobs {
		if j.refusal != nil {
			j.tell(j.refusal)
		}
		j.tell(l.err)
	}
	return false
}
