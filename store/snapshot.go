package store

import "github.com/mcplc/mcplc/store/internal/segment"

// minSnapshotGap is how many bytes of events are cheaper to fold than to snapshot.
const minSnapshotGap = 16 << 10

// snapshotDue holds once the events since the last snapshot are as large as it was.
// So snapshots cost a fixed share of the writing however large the projection is, and
// a load reads about twice its size.
func (t *tail) snapshotDue(head segment.Head) bool {
	return head.Bytes >= t.storedAt+max(minSnapshotGap, t.storedSize)
}

// noticeSnapshot learns of another process's snapshot, before this one would write
// its own at head, and checks the pages that the write would touch.
func (t *tail) noticeSnapshot(f *segment.File, head segment.Head) error {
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
	if t.noticeSnapshot(f, head) != nil || !t.snapshotDue(head) {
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
