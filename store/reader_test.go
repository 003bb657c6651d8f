package store_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

func TestADirectoryWithoutALogIsAnEmptyHistory(t *testing.T) {
	dir := stateDir(t)
	require.Empty(t, logtest.Events(t, dir))
	require.Empty(t, load(t, dir, 0).Active)
	origin, err := reader(t, dir).Begins()
	require.NoError(t, err)
	require.Zero(t, origin)
	last, err := reader(t, dir).Last()
	require.NoError(t, err)
	require.Zero(t, last)
	require.Empty(t, contents(t, dir))

	_, err = store.NewReader(filepath.Join(dir, "missing"))
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestALogBeingCreatedNeverLooksDamaged(t *testing.T) {
	tries := 30
	if testing.Short() {
		tries = 8
	}
	for range tries {
		dir := stateDir(t)
		written := open(t, dir, store.Options{}).Post(emitting(note("first")))
		for len(logtest.Events(t, dir)) == 0 {
			runtime.Gosched()
		}
		require.NoError(t, <-written)
	}
}

func TestScanStartsAnywhereAndStopsWhenTold(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{History: smallHistory})
	rotate(t, l, dir)
	rotate(t, l, dir)
	l.write(t, note("end"))
	last, r := uint64(len(l.told())), reader(t, dir)
	for from := uint64(1); from <= last+1; from++ {
		got := []uint64{}
		require.NoError(t, r.Scan(t.Context(), from, func(e *events.Event) error {
			got = append(got, e.Seq)
			if len(got) == 2 {
				return store.ErrStop
			}
			return nil
		}))
		require.Equal(t, []uint64{from, from + 1}[:min(2, last+1-from)], got)
	}
	own := errors.New("the visitor's own")
	require.ErrorIs(t, r.Scan(t.Context(), 0, func(*events.Event) error { return own }), own)
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, r.Scan(ctx, 0, func(*events.Event) error { cancel(); return nil }), context.Canceled)
}

func TestAScanIsUndisturbedByWritesBetweenItsVisits(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{History: smallHistory})
	l.write(t, filler()...)
	l.write(t, filler()...)
	want := l.told()
	var got []events.Event
	require.NoError(t, reader(t, dir).Scan(t.Context(), 0, func(e *events.Event) error {
		got = append(got, *e)
		return l.Update(t.Context(), updating(filler()[:3]...))
	}))
	require.Equal(t, want, got)
	require.NotEmpty(t, archives(t, dir))
}

func TestWhatIsWrittenAfterARepairDoesNotPassForLost(t *testing.T) {
	dir := stateDir(t)
	logtest.Write(t, dir, note("a"))
	require.NoError(t, os.Truncate(current(dir), 0))
	require.NoError(t, store.DamageMet(dir, func() { logtest.Write(t, dir, note("b")) }))
}

func TestAMissingRotatedFileIsReported(t *testing.T) {
	dir := uncheckedDir(t)
	l := open(t, dir, store.Options{History: smallHistory})
	var ends []uint64
	for range 3 {
		rotate(t, l, dir)
		ends = append(ends, uint64(len(l.told())))
	}
	require.NoError(t, os.Remove(filepath.Join(dir, archives(t, dir)[1])))
	var got []events.Event
	err := reader(t, dir).Scan(t.Context(), 0, func(e *events.Event) error { got = append(got, *e); return nil })
	require.Equal(t, [][2]uint64{{ends[0] + 1, ends[1]}}, store.Missing(err))
	require.Equal(t, slices.Delete(l.told(), int(ends[0]), int(ends[1])), got)
	require.ErrorIs(t, reader(t, dir).Load(t.Context(), newLedgers(), ends[0]+5), store.ErrDamaged)

	report, err := store.Verify(t.Context(), dir, newLedgers)
	require.NoError(t, err)
	require.Len(t, report.Problems, 1)
}

// meddling is a projection that commits to the log while it is being read.
type meddling struct {
	projector.Ledgers
	meddle func()
}

func (m *meddling) Apply(e *events.Event) {
	m.Ledgers.Apply(e)
	if e.Seq <= 4 {
		m.meddle()
	}
}

func TestVerifyIsUndisturbedByWrites(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	l.write(t, filler()...)
	report, err := store.Verify(t.Context(), dir, func() store.Projection {
		return &meddling{meddle: func() { l.write(t, filler()[:2]...) }}
	})
	require.NoError(t, err)
	require.Empty(t, report.Problems)
	require.EqualValues(t, len(filler()), report.Events)
}
