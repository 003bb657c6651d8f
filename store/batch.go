package store

import (
	"cmp"
	"fmt"
	"runtime"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// maxBatchBytes is the size from which a batch takes no further decision, which
// bounds how long the lock is held.
const maxBatchBytes = 1 << 20

// batch is the decisions of one transaction and their events.
type batch struct {
	segment.Batch
	jobs   []*job
	events []*emitted
}

type emitted struct {
	events.Event
	payload []byte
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
	if j.decided != nil {
		defer close(j.decided)
	}
	head, count := b.Head, len(b.events)
	if j.refusal = b.run(j, t.projection); j.refusal == nil || len(b.events) == count {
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
	for i := range b.events {
		t.projection.Apply(&b.events[i].Event)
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
			invalid = b.emit(e, p)
		}
	})
	return cmp.Or(err, invalid)
}

// emit folds the event as it reads back, so that this process and every other fold
// the same, and the projection shares no memory with the caller.
func (b *batch) emit(event events.Event, p Projection) error {
	e := &emitted{Event: event}
	e.Seq = b.Head.Last + 1
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	payload, err := events.Encode(&e.Event)
	if err != nil {
		return err
	}
	if err := events.Decode(payload, &e.Event); err != nil {
		return err
	}
	b.Entries = append(b.Entries, b.Head.Add(payload))
	e.payload, b.events = payload, append(b.events, e)
	p.Apply(&e.Event)
	return nil
}
