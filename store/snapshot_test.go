package store_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// counting counts the work that a projection is given.
type counting struct {
	projector.Ledgers
	applied, snapshotBytes int
}

func (c *counting) Apply(e *events.Event) {
	c.applied++
	c.Ledgers.Apply(e)
}

func (c *counting) Snapshot() ([]byte, error) {
	data, err := c.Ledgers.Snapshot()
	c.snapshotBytes += len(data)
	return data, err
}

// forgetful folds by other rules: it never opens an instance.
type forgetful struct {
	projector.Ledgers
	revision uint32
}

func (f *forgetful) Revision() uint32 { return f.revision }

func (f *forgetful) Apply(e *events.Event) {
	f.Ledgers.Apply(&events.Event{Seq: e.Seq, Kind: events.TaskFailed})
}

func writeWith(t *testing.T, dir string, p store.Projection, o store.Options, batches int, first ...events.Event) {
	l, err := store.Open(dir, p, o)
	require.NoError(t, err)
	defer l.Close()
	require.NoError(t, l.Update(t.Context(), updating(first...)))
	for range batches {
		require.NoError(t, l.Update(t.Context(), updating(filler()...)))
	}
}

func TestASnapshotKeepsOpeningCheapAndDeletingItChangesNothing(t *testing.T) {
	dir := stateDir(t)
	writeWith(t, dir, newLedgers(), store.Options{}, 50, spawn("one"))
	var with, without counting
	writeWith(t, dir, &with, store.Options{}, 0)
	require.Less(t, with.applied, 50)

	inBolt(t, current(dir), func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte("snapshots")) })
	})
	writeWith(t, dir, &without, store.Options{}, 0)
	require.Equal(t, 1001, without.applied)
	require.Equal(t, with.View(), without.View())
}

func TestSnapshotsOfManyInstancesCostNoMoreThanTheEvents(t *testing.T) {
	dir := stateDir(t)
	var many []events.Event
	for i := range 1000 {
		many = append(many, spawn(events.InstanceID(fmt.Sprint(i))))
	}
	var p counting
	writeWith(t, dir, &p, store.Options{}, 60, many...)
	written := p.snapshotBytes
	one, err := p.Snapshot()
	require.NoError(t, err)
	require.Greater(t, written, len(one))
	require.Less(t, written, 60*20*600+len(one))
}

func TestRevisionsDoNotTrustEachOthersSnapshots(t *testing.T) {
	dir := stateDir(t)
	writeWith(t, dir, &forgetful{revision: 1000}, store.Options{}, 5, spawn("one"))
	require.Len(t, load(t, dir, 0).Active, 1)

	writeWith(t, dir, newLedgers(), store.Options{}, 5)
	other := &forgetful{revision: 1000}
	require.NoError(t, reader(t, dir).Load(t.Context(), other, 0))
	require.Empty(t, other.View().Active)
}

func TestVerifyComparesStoredStatesWithAReplay(t *testing.T) {
	dir := uncheckedDir(t)
	writeWith(t, dir, &forgetful{revision: newLedgers().Revision()}, store.Options{History: smallHistory}, 4, spawn("one"))
	report, err := store.Verify(t.Context(), dir, newLedgers)
	require.NoError(t, err)
	require.Len(t, report.Problems, 2)
	require.Regexp(t, `^events-0+1\.db: the snapshot at event \d+ differs from a replay$`, report.Problems[0])
	require.Regexp(t, `^events\.db: the checkpoint at event \d+ differs from a replay$`, report.Problems[1])
}
