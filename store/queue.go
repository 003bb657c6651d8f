package store

import (
	"errors"
	"slices"
	"sync"
)

// maxBacklog is how many posts may wait while the log cannot be written.
const maxBacklog = 10_000

var errBacklogFull = errors.New("the log cannot be written and its backlog is full; the record is dropped")

// job is a decision that waits for its transaction.
type job struct {
	decide  func(Emit) error
	post    bool          // it is decided again until it lands
	result  chan error    // takes the outcome of the first attempt
	decided chan struct{} // of an update: closed when decide has returned
	refusal error         // what decide returned
	told    bool
	dropped *uint64 // of the job that records an overflow: how many posts it stands for
}

func newPost(decide func(Emit)) *job {
	return &job{post: true, result: make(chan error, 1), decide: func(emit Emit) error {
		decide(emit)
		return nil
	}}
}

// tell reports the outcome of the first attempt, and no later one.
func (j *job) tell(err error) {
	if !j.told {
		j.told = true
		j.result <- err
	}
}

// queue holds the jobs in order, and all else that callers ask of the writer.
type queue struct {
	wake chan struct{} // fires after any change

	mu        sync.Mutex
	jobs      []*job
	unwritten int  // posts that have not landed, whether queued or taken
	fresh     bool // somebody waits for an attempt
	failing   bool // the latest attempt failed
	look      bool // the file should be read
	attend    bool // a transaction is needed even without a job
	closed    bool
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

// add queues a job or tells it why not. overflow makes the job that records drops.
func (q *queue) add(j *job, overflow func() *job) {
	q.change(func() {
		switch {
		case q.closed:
			j.tell(ErrClosed)
		case j.post && q.failing && q.unwritten >= maxBacklog:
			if len(q.jobs) == 0 || q.jobs[len(q.jobs)-1].dropped == nil {
				q.jobs = append(q.jobs, overflow())
				q.unwritten++
			}
			*q.jobs[len(q.jobs)-1].dropped++
			j.tell(errBacklogFull)
		default:
			q.jobs, q.fresh = append(q.jobs, j), true
			if j.post {
				q.unwritten++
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

// landed completes jobs that were taken.
func (q *queue) landed(jobs []*job) {
	q.locked(func() {
		for _, j := range jobs {
			if j.post {
				q.unwritten--
			}
			j.tell(j.refusal)
		}
	})
}

// fail tells every queued job of a failed attempt. Only the posts stay.
func (q *queue) fail(err error) {
	q.locked(func() {
		q.failing, q.fresh = true, false
		for _, j := range q.jobs {
			j.tell(err)
		}
		q.jobs = slices.DeleteFunc(q.jobs, func(j *job) bool { return !j.post })
	})
}

// pending reports whether there is any reason for a transaction.
func (q *queue) pending() (yes bool) {
	q.locked(func() { yes = len(q.jobs) > 0 || q.unwritten > 0 || q.attend })
	return yes
}
