package store_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
	"github.com/mcplc/mcplc/store/internal/segment"
)

const (
	pageSize     = 4096
	smallHistory = 512 << 10 // gives files of 64 KiB
	patience     = time.Minute
)

// stateDir returns a directory whose log must be sound when the test ends.
func stateDir(t testing.TB) string {
	dir := uncheckedDir(t)
	t.Cleanup(func() { logtest.Verify(t, dir) })
	return dir
}

func uncheckedDir(t testing.TB) string {
	dir := filepath.Join(fixture.LockDir(t), "state")
	require.NoError(t, os.Mkdir(dir, 0o700))
	return dir
}

func current(dir string) string { return filepath.Join(dir, "events.db") }

func newLedgers() store.Projection { return new(projector.Ledgers) }

// testLog is a Log that remembers what it was told.
type testLog struct {
	*store.Log
	ledgers  projector.Ledgers
	restated atomic.Int32

	mu        sync.Mutex
	committed []events.Event
}

func open(t testing.TB, dir string, o store.Options) *testLog {
	t.Helper()
	l := new(testLog)
	o.Committed = func(e events.Event) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.committed = append(l.committed, e)
	}
	restate := o.Restate
	o.Restate = func(emit store.Emit) {
		l.restated.Add(1)
		if restate != nil {
			restate(emit)
		}
	}
	if o.LockTimeout == 0 {
		o.LockTimeout = patience
	}
	var err error
	l.Log, err = store.Open(dir, &l.ledgers, o)
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func (l *testLog) told() []events.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.committed)
}

func (l *testLog) write(t testing.TB, all ...events.Event) {
	t.Helper()
	require.NoError(t, l.Update(t.Context(), updating(all...)))
}

func (l *testLog) view(t testing.TB) (v projector.View) {
	t.Helper()
	require.NoError(t, l.View(t.Context(), func() { v = l.ledgers.View() }))
	return v
}

func emitting(all ...events.Event) func(store.Emit) {
	return func(emit store.Emit) {
		for _, e := range all {
			emit(e)
		}
	}
}

func updating(all ...events.Event) func(store.Emit) error {
	return func(emit store.Emit) error {
		emitting(all...)(emit)
		return nil
	}
}

func spawn(id events.InstanceID) events.Event {
	return events.Event{Kind: events.SpawnRequested, Run: "run", Instance: id, Server: "files"}
}

// note is an event that changes no ledger.
func note(reason string) events.Event { return events.Event{Kind: events.TaskFailed, Reason: reason} }

func each[T, U any](all []T, field func(T) U) (out []U) {
	for _, v := range all {
		out = append(out, field(v))
	}
	return out
}

func reasons(all []events.Event) []string {
	return each(all, func(e events.Event) string { return e.Reason })
}

func kinds(all []events.Event) []events.Kind {
	return each(all, func(e events.Event) events.Kind { return e.Kind })
}

func active(v projector.View) []events.InstanceID {
	return each(v.Active, func(in projector.Instance) events.InstanceID { return in.ID })
}

func contents(t testing.TB, dir string) []string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	return each(entries, os.DirEntry.Name)
}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func overwrite(t testing.TB, path string, offset int, data []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer f.Close()
	_, err = f.WriteAt(data, int64(offset))
	require.NoError(t, err)
}

// inBolt opens a file with bbolt itself.
func inBolt(t testing.TB, path string, use func(*bolt.DB) error) {
	t.Helper()
	db, err := bolt.Open(path, 0o600, &bolt.Options{PageSize: pageSize})
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, use(db))
}

func commits(t testing.TB, dir string) (n int) {
	inBolt(t, current(dir), func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error { n = tx.ID(); return nil })
	})
	return n
}

// appendRaw appends a payload that this version would not write.
func appendRaw(t testing.TB, dir string, payload []byte) {
	f, err := segment.Open(current(dir))
	require.NoError(t, err)
	defer f.Close()
	b := segment.Batch{Head: f.Head}
	b.Entries = append(b.Entries, b.Head.Add(payload))
	require.NoError(t, f.Append(b, pageSize))
}
