package store

import (
	"context"
	"errors"
	"sync"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/pages"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// tail keeps a projection at the end of the log.
type tail struct {
	committed func(events.Event)

	mu         sync.Mutex // guards the projection's content
	projection Projection

	at    segment.Head // how far the log has been read and published
	stale bool         // the projection is not that of at, and must be loaded anew
	lost  bool         // events were lost that had been seen, and Restate has yet to run

	// forked is an epoch whose history went back, as when a backup is restored. The next
	// commit leaves it, so that every reader notices.
	forked uint64

	// The latest stored state that is known: where it is and what it takes.
	storedAt, storedSize uint64
}

func isDamage(err error) bool { return pages.IsDamage(err) || errors.Is(err, ErrDamaged) }

// catchUp folds the log up to the head of the current file.
func (t *tail) catchUp(h *history) error {
	f := h.current.file
	if h.current.salvaged != nil {
		if t.stale {
			return t.reload(h) // which returns the damage too
		}
		return h.err()
	}
	continues, err := continued(t.at, f)
	if err != nil {
		return err
	}
	if continues && !t.stale && f.First == t.at.First {
		return t.fold(f)
	}
	t.stale, t.lost = true, t.lost || !continues
	if !continues {
		t.forked = t.at.Epoch
	}
	next := resumeAt(t.at, f.Head)
	if err := t.reload(h); err != nil {
		return err
	}
	t.at = f.Head
	if t.committed == nil {
		return nil
	}
	return h.scan(context.Background(), next, func(_ segment.Record, e *events.Event) error {
		t.committed(*e)
		return nil
	})
}

// continued reports whether the log still holds all that was seen of it.
func continued(seen segment.Head, f *segment.File) (same bool, err error) {
	switch {
	case seen.Epoch == 0:
		return true, nil
	case f.Epoch != seen.Epoch || f.Last < seen.Last:
		return false, nil
	case f.Last == seen.Last:
		return f.Sum == seen.Sum, nil
	case f.First > seen.Last+1:
		return true, nil
	}
	err = f.Records(seen.Last+1, seen.Last+1, func(r segment.Record, _ *events.Event) error {
		same = r.Prev == seen.Sum
		return nil
	})
	return same, err
}

func (t *tail) fold(f *segment.File) error {
	err := f.Records(t.at.Last+1, f.Last, func(r segment.Record, e *events.Event) error {
		t.mu.Lock()
		t.projection.Apply(e)
		t.mu.Unlock()
		t.at.Last, t.at.Sum = r.Seq, r.Sum
		t.publish(e)
		return nil
	})
	if err == nil {
		t.at = f.Head
	}
	return err
}

func (t *tail) publish(e *events.Event) {
	if t.committed != nil {
		t.committed(*e)
	}
}

// reload loads the projection anew. After damage it is as good as it can be made,
// but stays stale.
func (t *tail) reload(h *history) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reloadLocked(h)
}

func (t *tail) reloadLocked(h *history) error {
	start, err := h.load(context.Background(), t.projection, h.current.Last)
	if err != nil {
		return err
	}
	if err := h.err(); err != nil {
		if t.committed == nil && t.at.Epoch == 0 {
			t.at.Last = h.current.Last // what precedes Open is never published
		}
		return err
	}
	t.stale, t.storedAt, t.storedSize = false, start.Bytes, uint64(len(start.Data))
	return nil
}

// minSnapshotGap is how many bytes of events are cheaper to fold than to snapshot.
const minSnapshotGap = 16 << 10

// snapshotDue holds once the events since the last snapshot are as large as it was.
// So snapshots cost a fixed share of the writing however large the projection is, and
// a load reads about twice its size.
func (t *tail) snapshotDue(head segment.Head) bool {
	return head.Bytes >= t.storedAt+max(minSnapshotGap, t.storedSize)
}

// checkSnapshot learns of another process's snapshot, before this one would write
// its own at head, and checks the pages that the write would touch.
func (t *tail) checkSnapshot(f *segment.File, head segment.Head) error {
	if !t.snapshotDue(head) {
		return nil
	}
	s, err := f.Snapshot(t.projection.Revision())
	if err != nil {
		return err
	}
	t.stored(s)
	return f.CheckSnapshots()
}

// snapshotIfDue returns the snapshot to commit with a batch, or nil. One that cannot
// be made or stored is no reason to fail the batch.
func (t *tail) snapshotIfDue(f *segment.File, head segment.Head) *segment.State {
	err := t.checkSnapshot(f, head)
	if err != nil || !t.snapshotDue(head) {
		return nil
	}
	s, _ := t.state(head)
	return s
}

// state returns the projection, which is that of head, ready to be stored.
func (t *tail) state(head segment.Head) (*segment.State, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	data, err := t.projection.Snapshot()
	if err != nil {
		return nil, err
	}
	return &segment.State{Mark: segment.Mark{Seq: head.Last, Bytes: head.Bytes, Revision: t.projection.Revision()}, Data: data}, nil
}

func (t *tail) stored(s *segment.State) {
	if s != nil {
		t.storedAt, t.storedSize = s.Bytes, uint64(len(s.Data))
	}
}
