package store

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/store/internal/logdir"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// viewWait is how long a View waits for a commit of its own Log.
const viewWait = 100 * time.Millisecond

// Log appends to the log of a state directory and keeps a projection up to date with
// it. It is safe for concurrent use, also by many processes.
//
// A decision reads the projection directly and emits events. It runs on the Log's
// goroutine while the lock is held, so it must be quick, and of the Log's methods it
// may call only Post and Check.
//
// Deprecated: Log is exported only for the engine. It keeps working.
type Log struct {
	dir     logdir.Dir
	options Options
	queue   queue
	done    chan struct{} // closed when the writer has ended
	idle    chan func()   // the writer runs these when it has nothing else to do

	// tailLock is held by whoever folds or commits, and guards tail.
	tailLock chan struct{}
	tail     tail
	// views counts the refreshes that View began, and viewed is the last that succeeded.
	views  atomic.Uint64
	viewed uint64
	// writing is set while the writer waits for the disk.
	writing atomic.Bool

	// These belong to the writer.
	locker    *logdir.Locker
	uncertain *uncertainBatch
	err       error // of the latest transaction
	append    func(*segment.File, segment.Batch, int) error

	// behind is set while posts wait for a log that cannot be written.
	behind statedir.BehindMark

	checkMu sync.Mutex
	checked fs.FileInfo

	close func() error
}

// Open folds the log in dir into p, which belongs to the Log from then on. The
// directory must exist; the first write creates the files. Damage is no error: Open
// folds what is readable, and the repair comes before the first write.
//
// Deprecated: Open is exported only for the engine. It keeps working.
func Open(dir string, p Projection, o Options) (*Log, error) {
	o = o.withDefaults()
	l := &Log{
		behind: statedir.BehindMark{Dir: dir},
		dir:    logdir.Dir(dir), options: o, queue: queue{wake: make(chan struct{}, 1), hung: make(chan struct{})},
		done: make(chan struct{}), idle: make(chan func()), tailLock: make(chan struct{}, 1),
		tail:   tail{projection: p, stale: true},
		locker: logdir.NewLocker(logdir.Dir(dir), o.LockTimeout), append: (*segment.File).Append,
	}
	if err := l.refresh(); err != nil {
		return nil, err
	}
	l.tail.committed = o.Committed
	l.locker.Writing = func() func() { return l.watchWrite(nil) }
	l.close = sync.OnceValue(l.drain)
	go l.write()
	return l, nil
}

// Update takes the lock, folds what others appended, calls decide and commits its
// events together with those of other callers. nil means that they are durable; after
// an I/O error they may or may not be in the log.
//
// decide runs at most once, after everything posted earlier, and never after Update
// has returned. If it returns an error, what it emitted is discarded and Update returns
// that error. Once decide has begun, Update waits for the commit even if ctx ends.
func (l *Log) Update(ctx context.Context, decide func(Emit) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j := &job{decide: decide, result: make(chan error, 1)}
	l.queue.add(j, nil)
	select {
	case err := <-j.result:
		return err
	case <-ctx.Done():
	}
	withdrawn := l.queue.withdraw(j)
	if withdrawn {
		return ctx.Err()
	}
	return <-j.result
}

// Post queues a decision and never blocks. The channel gets the result of the first
// attempt. If that failed, the decision stays in an ordered backlog and is made again,
// before any later one, until its events are committed exactly once. A backlog that
// overflows drops the newest posts and records how many.
func (l *Log) Post(decide func(Emit)) <-chan error {
	j := newPost(decide)
	l.queue.add(j, l.overflow)
	return j.result
}

func (l *Log) overflow() *job {
	dropped := new(uint64)
	j := newPost(func(emit Emit) {
		emit(events.Event{
			Kind: events.LogDamaged, Lost: *dropped,
			Reason: fmt.Sprintf("the log could not be written for so long that process %d dropped records", os.Getpid()),
		})
		l.options.Restate(emit)
	})
	j.dropped = dropped
	return j
}

// View folds what others appended and then calls read. It needs neither the lock nor
// a disk that can be written: it does not wait out a slow commit, whose events read
// then sees. On damage, read sees what could be folded, and a repair follows.
func (l *Log) View(ctx context.Context, read func()) error {
	select {
	case <-l.done:
		return ErrClosed
	default:
	}
	arrived := l.views.Load()
	for locked := false; !locked; {
		select {
		case l.tailLock <- struct{}{}:
			locked = true
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(viewWait):
			if l.writing.Load() { // it has folded all there is, and nobody else can append
				l.Peek(read)
				return nil
			}
		}
	}
	defer func() { <-l.tailLock }()
	// All who waited for tailLock can share a refresh that began after they came.
	if l.viewed <= arrived || l.tail.stale {
		view := l.views.Add(1)
		if err := l.refresh(); err != nil {
			return err
		}
		l.viewed = view
	}
	l.Peek(read)
	return nil
}

// refresh catches up without the lock, and leaves to a transaction what needs one.
func (l *Log) refresh() error {
	h, err := openHistory(l.dir, l.known)
	if err != nil {
		return err
	}
	defer h.current.file.Close()
	err = l.tail.catchUp(h)
	damaged := isDamage(err)
	if damaged || l.tail.lost {
		l.queue.change(func() { l.queue.needsTx = true })
	}
	if damaged {
		return nil
	}
	return err
}

// known returns what the current file held, by the lock file and by what this Log saw.
func (l *Log) known() segment.Span {
	noted, seen := l.dir.LockInfo().Span, l.tail.at
	if seen.Epoch != 0 && seen.Last > noted.Last {
		return segment.Span{First: max(seen.First, noted.First), Last: seen.Last}
	}
	return noted
}

// Peek calls read on the projection as it is, which may include events whose commit
// is under way. It waits for neither the lock nor a sync.
func (l *Log) Peek(read func()) {
	l.tail.mu.Lock()
	defer l.tail.mu.Unlock()
	read()
}

// Check costs one stat. If the file has changed since the last Check, the Log catches
// up in the background, and so notices if it was deleted, replaced or cut short.
func (l *Log) Check() {
	now, _ := os.Stat(l.dir.Current())
	l.checkMu.Lock()
	before := l.checked
	l.checked = now
	l.checkMu.Unlock()
	if !unchanged(before, now) {
		l.queue.change(func() { l.queue.needsCheck = true })
	}
}

// Pause calls do once all that is queued is written, and takes no lock until it returns: a
// process that is stopped while it holds the lock holds up all others. If the writing takes
// longer than limit, do is called all the same.
func (l *Log) Pause(limit time.Duration, do func()) {
	done := make(chan struct{})
	select {
	case l.idle <- func() { defer close(done); do() }:
		<-done
	case <-time.After(limit):
		do()
	}
}

// Close makes one last attempt at what is queued. Its error says how many posts were
// not written. It is safe to repeat.
func (l *Log) Close() error { return l.close() }

func (l *Log) drain() error {
	var hung chan struct{}
	l.queue.change(func() { l.queue.closed, hung = true, l.queue.hung })
	cause := errHung
	select {
	case <-l.done:
		cause = l.err
	case <-hung:
	}
	var unwritten int
	l.queue.locked(func() { unwritten = l.queue.unwritten })
	switch unwritten {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("1 record was not written: %w", cause)
	default:
		return fmt.Errorf("%d records were not written: %w", unwritten, cause)
	}
}
