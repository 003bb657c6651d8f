package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/store/internal/logdir"
)

// maxBacklog is how many posts may wait while the log cannot be written.
const maxBacklog = 10_000

var errBacklogFull = errors.New("the log cannot be written and its backlog is full; the record is dropped")

// job is a decision that waits for its transaction.
type job struct {
	decide    func(Emit) error
	post      bool       // it is decided again until it is committed
	result    chan error // takes the outcome of the first attempt
	decideErr error      // what decide returned
	replied   atomic.Bool
	dropped   *uint64 // of the job that records an overflow: how many posts it stands for
}

func newPost(decide func(Emit)) *job {
	return &job{post: true, result: make(chan error, 1), decide: func(emit Emit) error {
		decide(emit)
		return nil
	}}
}

// reply reports the outcome of the first attempt, and no later one.
func (j *job) reply(err error) {
	replied := j.replied.Swap(true)
	if !replied {
		j.result <- err
	}
}

// queue holds the jobs in order, and all else that callers ask of the writer.
type queue struct {
	wake chan struct{} // fires after any change

	mu         sync.Mutex
	jobs       []*job
	unwritten  int  // posts that are not committed, whether queued or taken
	hasWaiter  bool // somebody waits for an attempt
	failing    bool // the latest attempt failed
	needsCheck bool // the file should be read
	needsTx    bool // a transaction is needed even without a job
	closed     bool
	// hung is closed while a write takes too long, and replaced afterwards.
	hung chan struct{}
}

// change runs edit under the queue's lock and wakes the writer.
func (q *queue) change(edit func()) {
	q.locked(edit)
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *queue) locked(use func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	use()
}

// add queues a job or replies why not. overflow makes the job that records drops.
func (q *queue) add(j *job, overflow func() *job) {
	q.change(func() {
		switch {
		case q.closed:
			j.reply(ErrClosed)
		case wait.Closed(q.hung) && !j.post:
			j.reply(errHung)
		case j.post && q.failing && q.unwritten >= maxBacklog:
			if len(q.jobs) == 0 || q.jobs[len(q.jobs)-1].dropped == nil {
				q.jobs = append(q.jobs, overflow())
				q.unwritten++
			}
			*q.jobs[len(q.jobs)-1].dropped++
			j.reply(errBacklogFull)
		default:
			q.jobs, q.hasWaiter = append(q.jobs, j), true
			if j.post {
				q.unwritten++
			}
			if wait.Closed(q.hung) {
				j.reply(errHung)
			}
		}
	})
}

// withdraw removes a job, unless the writer has taken it.
func (q *queue) withdraw(j *job) (removed bool) {
	q.change(func() {
		if i := slices.Index(q.jobs, j); i >= 0 {
			q.jobs, removed = slices.Delete(q.jobs, i, i+1), true
		}
	})
	return removed
}

// take returns the next job, or nil.
func (q *queue) take() (j *job) {
	q.locked(func() {
		if len(q.jobs) == 0 {
			q.jobs = nil
			return
		}
		j, q.jobs[0], q.jobs = q.jobs[0], nil, q.jobs[1:]
	})
	return j
}

// putBack returns posts that were taken to the front.
func (q *queue) putBack(posts []*job) {
	q.locked(func() { q.jobs = slices.Concat(posts, q.jobs) })
}

// putFirst queues a new post before all others.
func (q *queue) putFirst(post *job) {
	q.locked(func() { q.jobs, q.unwritten = slices.Insert(q.jobs, 0, post), q.unwritten+1 })
}

// complete replies to jobs that were taken.
func (q *queue) complete(jobs []*job) {
	q.locked(func() {
		for _, j := range jobs {
			if j.post {
				q.unwritten--
			}
			j.reply(j.decideErr)
		}
	})
}

// fail replies to every queued job with the error of a failed attempt. Only the posts stay. It needs q.mu held.
func (q *queue) fail(err error) {
	q.failing, q.hasWaiter = true, false
	for _, j := range q.jobs {
		j.reply(err)
	}
	q.jobs = slices.DeleteFunc(q.jobs, func(j *job) bool { return !j.post })
}

// pending reports whether there is any reason for a transaction.
func (q *queue) pending() (yes bool) {
	q.locked(func() { yes = len(q.jobs) > 0 || q.unwritten > 0 || q.needsTx })
	return yes
}

// The pause before a backlog is tried again doubles from the one to the other.
const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 2 * time.Second
)

// write is the Log's goroutine. It has a timer only while something has failed.
func (l *Log) write() {
	defer close(l.done)
	defer l.locker.Close()
	defer l.behind.Set(false)
	q := &l.queue
	var retry <-chan time.Time
	pause := firstRetry
	for {
		var needsCheck, hasWaiter, closed bool
		q.locked(func() {
			needsCheck, hasWaiter, closed = q.needsCheck, q.hasWaiter, q.closed
			q.needsCheck, q.hasWaiter = false, false
		})
		if needsCheck && !closed {
			l.checkFile()
		}
		if q.pending() && (hasWaiter || closed || retry == nil) {
			written := l.attempt()
			if written {
				retry, pause = nil, firstRetry
				continue
			}
			retry, pause = time.After(pause), min(2*pause, lastRetry)
		}
		if closed {
			return
		}
		q.locked(func() { needsCheck, closed = q.needsCheck, q.closed })
		if needsCheck || closed { // the wait for the lock has used up their wake-up
			continue
		}
		select {
		case <-q.wake:
		case do := <-l.idle:
			do()
		case <-retry:
			retry = nil
		case grant := <-l.locker.LateGrants():
			l.locker.Decline(grant)
			retry = nil
		}
	}
}

// checkFile catches up for Check. A log that cannot be read is left to a transaction,
// which is tried until it works.
func (l *Log) checkFile() {
	l.tailLock <- struct{}{}
	defer func() { <-l.tailLock }()
	if err := l.refresh(); err != nil {
		l.queue.locked(func() { l.queue.needsTx = true })
	}
}

// attempt runs one transaction and replies to its jobs, once the lock is free again.
func (l *Log) attempt() (ok bool) {
	var b batch
	err := l.locker.Lock(l.queue.wake, l.queue.pending)
	if errors.Is(err, logdir.ErrUnwanted) {
		return true
	}
	if err == nil {
		err = l.transact(&b)
	}
	l.err = writeError(l.dir, err)
	if l.err == nil {
		l.queue.locked(func() { l.queue.failing = false })
		l.behind.Set(false)
		l.queue.complete(b.jobs)
		return true
	}
	var backlog bool
	l.queue.locked(func() { backlog = l.queue.unwritten > 0 })
	l.behind.Set(backlog) // before anybody hears of the failure
	l.queue.locked(func() { l.queue.fail(l.err) })
	for _, j := range b.jobs {
		if j.decideErr != nil {
			j.reply(j.decideErr)
		}
		j.reply(l.err)
	}
	return false
}

// errHung is a write that has taken longer than the lock timeout. It may still finish.
var errHung = fmt.Errorf("the disk does not answer: %w", os.ErrDeadlineExceeded)

// watchWrite is called before the writer changes the disk. If that takes too long, as on
// a frozen file system, the batch's callers and all others are told so, until it is done.
func (l *Log) watchWrite(batch []*job) (done func()) {
	q, finished := &l.queue, false
	l.writing.Store(true)
	timer := time.AfterFunc(max(l.options.LockTimeout, minDiskTimeout), func() {
		q.locked(func() {
			if finished {
				return
			}
			close(q.hung)
			l.behind.Set(true)
			for _, j := range batch {
				j.reply(cmp.Or(j.decideErr, errHung))
			}
			q.fail(errHung)
		})
	})
	return func() {
		l.writing.Store(false)
		inTime := timer.Stop()
		if !inTime {
			q.locked(func() {
				finished = true
				if wait.Closed(q.hung) {
					q.hung = make(chan struct{})
				}
			})
		}
	}
}
