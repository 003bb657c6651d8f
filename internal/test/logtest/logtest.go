// Package logtest lets tests write, read and verify the log of a state directory.
package logtest

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// timeout is how long Await waits. It is long for the sake of a loaded machine.
const timeout = 60 * time.Second

// Verify fails the test if the shipped verification finds a problem. Like all in this
// package, it also works in a cleanup, when the test's context has ended.
func Verify(t testing.TB, dir string) {
	t.Helper()
	report, err := store.Verify(context.Background(), dir, func() store.Projection { return new(projector.Ledgers) })
	require.NoError(t, err)
	require.Empty(t, report.Problems)
}

// Events returns every event that is kept.
func Events(t testing.TB, dir string) (all []events.Event) {
	t.Helper()
	r, err := store.NewReader(dir)
	require.NoError(t, err)
	require.NoError(t, r.Scan(context.Background(), 0, func(e *events.Event) error {
		all = append(all, *e)
		return nil
	}))
	return all
}

// Write appends events in one commit. It creates the directory if need be.
func Write(t testing.TB, dir string, all ...events.Event) {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o700))
	log, err := store.Open(dir, new(projector.Ledgers), store.Options{LockTimeout: timeout})
	require.NoError(t, err)
	defer log.Close()
	require.NoError(t, log.Update(context.Background(), func(emit store.Emit) error {
		for _, e := range all {
			emit(e)
		}
		return nil
	}))
}

// Await returns the first event, past or future, that matches. The directory need not
// exist yet.
func Await(t testing.TB, dir string, match func(events.Event) bool) (found events.Event) {
	t.Helper()
	var seen []events.Kind
	var next uint64
	var err error
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		var r *store.Reader
		r, err = store.NewReader(dir)
		if err != nil {
			continue
		}
		err = r.Scan(context.Background(), next, func(e *events.Event) error {
			if match(*e) {
				found = *e
				return store.ErrStop
			}
			seen, next = append(seen, e.Kind), e.Seq+1
			return nil
		})
		if found.Seq != 0 {
			return found
		}
		if err != nil {
			seen, next = nil, 0 // a repair may number events anew
		}
	}
	require.FailNow(t, "the awaited event did not come", "the log has %v; last error: %v", seen, err)
	return found
}

// WriteNewer leaves a log of format 2 in dir, as a later version would.
func WriteNewer(t testing.TB, dir string) {
	t.Helper()
	Write(t, dir, events.Event{Kind: "from_the_future"})
	db, err := bolt.Open(filepath.Join(dir, "events.db"), 0o600, nil)
	require.NoError(t, err)
	defer db.Close()
	const key, version = "format", "\x00\x00\x00\x02"
	value := append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(key+version))), version...)
	require.NoError(t, db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte(key), value) }))
}
