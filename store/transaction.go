package store

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// transact catches up, decides and commits. It releases the lock that its caller took.
func (l *Log) transact(b *batch) error {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	span := l.locker.Span()
	defer func() { l.locker.Unlock(span) }()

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
	if err = l.decide(b, f); err == nil && len(b.Entries) > 0 {
		err = l.commit(b, f)
	}
	if err != nil {
		l.undo(b)
		return err
	}
	if len(b.Entries) > 0 {
		l.tail.at = b.Head
		for i := range b.events {
			l.tail.tell(&b.events[i].Event)
		}
		l.maintain(f, b)
	}
	span = segment.Span{First: l.tail.at.First, Last: l.tail.at.Last}
	return nil
}

func newEpoch() uint64 { return rand.Uint64() | 1 }

// prepare opens the current file, which is nil if there is no log yet, and brings the
// projection and the queue up to date with it. It repairs the damage that it meets.
func (l *Log) prepare() (*segment.File, error) {
	f, err := l.openChecked()
	if isDamage(err) {
		if err = l.repair(f, err); err != nil {
			return nil, err
		}
		f, err = l.openChecked()
	}
	if err == nil {
		err = l.settle(f)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	if l.tail.lost {
		l.tail.lost = false
		l.queue.putFirst(newPost(l.options.Restate))
	}
	l.queue.locked(func() { l.queue.attend = false })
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
	if err := l.tail.noticeSnapshot(f, f.Head); err != nil {
		return f, err
	}
	return f, f.CheckAppend()
}

func (l *Log) commit(b *batch, f *segment.File) error {
	if f == nil {
		return l.dir.Replace("", func(path string) error {
			return segment.Create(path, segment.State{}, func(commit func(segment.Batch) error) error { return commit(b.Batch) })
		})
	}
	b.Snapshot = l.tail.snapshotIfDue(f, b.Head)
	if err := l.append(f, b.Batch, l.growth()); err != nil {
		return err
	}
	l.tail.stored(b.Snapshot)
	return nil
}

// doubt is a batch whose commit failed, and may have been written all the same.
type doubt struct {
	posts   []*job
	seq     uint64 // of its last event
	payload []byte
}

// undo takes a failed batch out of the projection, or finds it in the log after all.
// What cannot be read now is left to the next transaction.
func (l *Log) undo(b *batch) {
	l.tail.stale = true
	l.doubt = &doubt{posts: slices.DeleteFunc(slices.Clone(b.jobs), func(j *job) bool { return !j.post })}
	if len(b.events) > 0 {
		l.doubt.seq, l.doubt.payload = b.Head.Last, b.events[len(b.events)-1].payload
	}
	_ = l.refresh() // the next transaction meets the same error
}

// settle looks for the batch in doubt, and queues its posts again unless it is there.
func (l *Log) settle(f *segment.File) error {
	d := l.doubt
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
		l.queue.landed(d.posts)
	} else {
		l.queue.putBack(d.posts)
	}
	l.doubt = nil
	return nil
}
