package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/store/internal/pages"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// transact catches up, decides and commits. It releases the lock that its caller took.
func (l *Log) transact(b *batch) error {
	l.tailLock <- struct{}{}
	defer func() { <-l.tailLock }()
	span, written := l.locker.Span(), func() {}
	defer func() {
		l.locker.Unlock(span)
		written()
	}()

	f, err := l.prepare()
	if err != nil {
		return err
	}
	defer f.Close()
	b.Head = l.tail.at
	if f == nil {
		b.Head = segment.Head{Epoch: newEpoch(), Since: 1, First: 1}
	} else if b.Head.Epoch == l.tail.forked {
		b.Head.Epoch, b.Head.Since = newEpoch(), b.Head.Last+1
	}
	err = l.decide(b, f)
	if err == nil && len(b.Entries) > 0 {
		l.ringOwners(b)
		written = l.watchWrite(b.jobs)
		err = l.commit(b, f)
	}
	if err != nil {
		l.undo(b)
		return err
	}
	if len(b.Entries) > 0 {
		l.tail.at = b.Head
		for _, e := range b.events {
			l.tail.publish(e)
		}
		l.maintain(f, b)
	}
	span = segment.Span{First: l.tail.at.First, Last: l.tail.at.Last}
	return nil
}

// ringOwners wakes each run that the batch asks for something. That comes before the
// commit, so that no request is ever in the log unannounced.
func (l *Log) ringOwners(b *batch) {
	var rung []events.RunID
	for _, e := range b.events {
		asks := e.Kind == events.StopRequested || e.Kind == events.RestartRequested
		if asks && e.Actor == events.ActorOutside && !slices.Contains(rung, e.Run) {
			rung = append(rung, e.Run)
			statedir.RingBell(string(l.dir), e.Run)
		}
	}
}

func newEpoch() uint64 { return rand.Uint64() | 1 }

// prepare opens the current file, which is nil if there is no log yet, and brings the
// projection and the queue up to date with it. It repairs the damage that it meets.
func (l *Log) prepare() (*segment.File, error) {
	f, err := l.openChecked()
	if isDamage(err) {
		l.writing.Store(true) // it may take long on a sound disk too, so nobody is failed for it
		err = l.repair(f, err)
		l.writing.Store(false)
		if err != nil {
			return nil, err
		}
		f, err = l.openChecked()
	}
	if err == nil {
		err = l.resolveUncertain(f)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	if l.tail.lost {
		l.tail.lost = false
		l.queue.putFirst(newPost(l.options.Restate))
	}
	l.queue.locked(func() { l.queue.needsTx = false })
	return f, nil
}

// openChecked returns the file also with an error, for the repair.
func (l *Log) openChecked() (*segment.File, error) {
	f, err := l.dir.OpenLocked()
	if err != nil {
		return nil, err
	}
	h, err := newHistory(l.dir, f, l.known)
	if err != nil {
		return f, err
	}
	if err := l.tail.catchUp(h); err != nil || f == nil {
		return f, err
	}
	if err := l.tail.checkSnapshot(f, f.Head); err != nil {
		return f, err
	}
	return f, f.CheckAppend()
}

func (l *Log) commit(b *batch, f *segment.File) error {
	if f == nil {
		return l.beginFile("", segment.State{}, b.Batch)
	}
	b.Snapshot = l.tail.snapshotIfDue(f, b.Head)
	if err := l.append(f, b.Batch, l.growth()); err != nil {
		return err
	}
	l.tail.stored(b.Snapshot)
	return nil
}

// beginFile makes a new current file of one batch, and moves the old one to keepAs.
func (l *Log) beginFile(keepAs string, checkpoint segment.State, b segment.Batch) error {
	return l.dir.Replace(keepAs, func(path string) error {
		return segment.Create(path, checkpoint, func(commit func(segment.Batch) error) error { return commit(b) })
	})
}

// uncertainBatch is a batch whose commit failed, and may have been written all the same.
type uncertainBatch struct {
	posts   []*job
	seq     uint64 // of its last event
	payload []byte
}

// undo takes a failed batch out of the projection, or finds it in the log after all.
// What cannot be read now is left to the next transaction.
func (l *Log) undo(b *batch) {
	l.tail.stale = true
	l.uncertain = &uncertainBatch{posts: slices.DeleteFunc(slices.Clone(b.jobs), func(j *job) bool { return !j.post })}
	if len(b.events) > 0 {
		l.uncertain.seq, l.uncertain.payload = b.Head.Last, b.Entries[len(b.Entries)-1].Payload()
	}
	_ = l.refresh() // the next transaction meets the same error
}

// resolveUncertain looks for the uncertain batch, and queues its posts again unless it is there.
func (l *Log) resolveUncertain(f *segment.File) error {
	d := l.uncertain
	if d == nil {
		return nil
	}
	h, err := newHistory(l.dir, f, l.known)
	if err != nil {
		return err
	}
	written := false
	err = h.scan(context.Background(), d.seq, func(r segment.Record, _ *events.Event) error {
		written = r.Seq == d.seq && bytes.Equal(r.Payload, d.payload)
		return ErrStop
	})
	if err := ignoreStop(err); err != nil {
		return err
	}
	if written {
		l.queue.complete(d.posts)
	} else {
		l.queue.putBack(d.posts)
	}
	l.uncertain = nil
	return nil
}

// maxBatchBytes is the size from which a batch takes no further decision, which
// bounds how long the lock is held.
const maxBatchBytes = 1 << 20

// batch is the decisions of one transaction and their events.
type batch struct {
	segment.Batch
	jobs   []*job
	events []*events.Event
}

// decide makes the queued decisions, also those that arrive meanwhile.
func (l *Log) decide(b *batch, f *segment.File) error {
	limit := b.Head.Bytes + uint64(min(maxBatchBytes, l.fileLimit()/4))
	for b.Head.Bytes < limit && len(b.jobs) < maxBacklog {
		j := l.queue.take()
		if j == nil && len(b.jobs) > 1 {
			// Callers that the last commit released may be about to come back.
			runtime.Gosched()
			j = l.queue.take()
		}
		if j == nil {
			break
		}
		b.jobs = append(b.jobs, j)
		if err := l.decideOne(b, j, f); err != nil {
			return err
		}
	}
	return nil
}

// decideOne returns an error only if the projection could not be put right after a
// decision that failed.
func (l *Log) decideOne(b *batch, j *job, f *segment.File) error {
	t := &l.tail
	t.mu.Lock()
	defer t.mu.Unlock()
	head, count := b.Head, len(b.events)
	j.decideErr = b.run(j, t.projection)
	if j.decideErr == nil || len(b.events) == count {
		return nil
	}
	b.Head, b.events, b.Entries = head, b.events[:count], b.Entries[:count]
	h, err := newHistory(l.dir, f, l.known)
	if err != nil {
		return err
	}
	if err := t.reloadLocked(h); err != nil {
		return err
	}
	for _, e := range b.events {
		t.projection.Apply(e)
	}
	return nil
}

func (b *batch) run(j *job, p Projection) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a decision panicked: %v", cause)
		}
	}()
	var invalid error
	err = j.decide(func(e events.Event) {
		if invalid == nil {
			invalid = b.emit(&e, p)
		}
	})
	return cmp.Or(err, invalid)
}

// emit folds the event as it reads back, so that this process and every other fold
// the same, and the projection shares no memory with the caller.
func (b *batch) emit(e *events.Event, p Projection) error {
	e.Seq = b.Head.Last + 1
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	payload, err := events.Encode(e)
	if err != nil {
		return err
	}
	if err := events.Decode(payload, e); err != nil {
		return err
	}
	b.Entries = append(b.Entries, b.Head.Add(payload))
	b.events = append(b.events, e)
	p.Apply(e)
	return nil
}

// The bounds of one file's size. Opening costs the same for any, but a repair and a
// load of an earlier moment read a whole file.
const (
	minFileLimit = 64 << 10
	maxFileLimit = 32 << 20
)

// fileLimit is the size of a full file: about an eighth of the history, and a power
// of two because on Windows bbolt knows no other sizes.
func (l *Log) fileLimit() int64 {
	return min(max(int64(1)<<(bits.Len64(uint64(l.options.History/8))-1), minFileLimit), maxFileLimit)
}

// growth is the step in which a file grows. Each step costs a sync.
func (l *Log) growth() int { return int(l.fileLimit() / 32) }

// maintain rotates and prunes after a commit to f. The commit stands whether or not
// that works, and a rotation that failed is tried again after the next.
func (l *Log) maintain(f *segment.File, b *batch) {
	used := int64(b.Head.Bytes)
	if f != nil {
		used += f.Used() - int64(f.Bytes)
	}
	if b.Snapshot != nil {
		used += int64(len(b.Snapshot.Data))
	}
	// A file must hold more than its checkpoint, or each commit would rotate it.
	full := used >= l.fileLimit()/8*7 && b.Head.Bytes >= l.tail.storedSize
	rotated := false
	if full {
		rotated = l.rotate() == nil
	}
	// A kill may have come between the last rotation and its pruning.
	if rotated || (f != nil && f.Last < f.First) {
		// Beside its events a file holds a checkpoint, a snapshot and the room of the last.
		reserve := max(l.fileLimit(), 6*int64(l.tail.storedSize)) + pages.Size // for the lock file
		_ = l.dir.Prune(l.tail.at.First, l.options.History-reserve)
	}
}

// rotate archives the current file and starts its successor with a checkpoint.
func (l *Log) rotate() error {
	head := l.tail.at
	head.First, head.Bytes = head.Last+1, 0
	checkpoint, err := l.tail.state(head)
	if err != nil {
		return err
	}
	if err := l.beginFile(l.dir.ArchivePath(l.tail.at.First), *checkpoint, segment.Batch{Head: head}); err != nil {
		return err
	}
	l.tail.at = head
	l.tail.stored(checkpoint)
	return nil
}
