package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/store"
)

func holdLock(t *testing.T, dir string) (release func()) {
	lock, err := statedir.AcquireLock(t.Context(), filepath.Join(dir, "events.lock"))
	require.NoError(t, err)
	return func() { require.NoError(t, lock.Unlock()) }
}

func awaitReason(t *testing.T, dir, reason string) {
	t.Helper()
	logtest.Await(t, dir, func(e events.Event) bool { return e.Reason == reason })
}

func TestAStuckHolderRefusesUpdatesAndDelaysPosts(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{LockTimeout: 50 * time.Millisecond})
	logtest.Write(t, dir, spawn("one"))
	release := holdLock(t, dir)

	require.ErrorIs(t, <-l.Post(emitting(note("first"))), store.ErrLocked)
	require.ErrorIs(t, l.Update(t.Context(), updating(note("refused"))), store.ErrLocked)
	require.ErrorIs(t, <-l.Post(emitting(note("second"))), store.ErrLocked)
	require.Len(t, l.view(t).Active, 1)
	require.Len(t, logtest.Events(t, dir), 1)

	release()
	awaitReason(t, dir, "second")
	require.Equal(t, []string{"", "first", "second"}, reasons(logtest.Events(t, dir)))
}

func TestAHolderKnownToBeStuckIsNotWaitedForAgain(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	dir := stateDir(t)
	l := open(t, dir, store.Options{LockTimeout: timeout})
	defer holdLock(t, dir)()
	require.ErrorIs(t, l.Update(t.Context(), updating()), store.ErrLocked)
	require.Eventually(t, func() bool { // any one try may be slow on a loaded machine
		ctx, cancel := context.WithTimeout(t.Context(), timeout/2)
		defer cancel()
		return errors.Is(l.Update(ctx, updating()), store.ErrLocked)
	}, patience, 10*time.Millisecond)
}

func TestACallerThatGivesUpIsNeverDecidedAndKeepsNoLock(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	release := holdLock(t, dir)
	for range 3 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		require.ErrorIs(t, l.Update(ctx, updating(note("gave up"))), context.DeadlineExceeded)
		cancel()
	}
	release()
	logtest.Write(t, dir, note("other"))
	l.write(t, note("ours"))
	require.Equal(t, []string{"other", "ours"}, reasons(logtest.Events(t, dir)))
}

func TestCloseCountsWhatItCouldNotWrite(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{LockTimeout: 20 * time.Millisecond})
	release := holdLock(t, dir)
	l.Post(emitting(note("a")))
	l.Post(emitting(note("b")))
	err := l.Close()
	require.ErrorIs(t, err, store.ErrLocked)
	require.ErrorContains(t, err, "2 records were not written")
	release()
	logtest.Write(t, dir, note("other"))
	require.Equal(t, []string{"other"}, reasons(logtest.Events(t, dir)))
}

func TestAProgramThatOpensTheFileItselfCountsAsAHolder(t *testing.T) {
	t.Parallel()
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	l.write(t, note("a"))
	inBolt(t, current(dir), func(*bolt.DB) error {
		assert.ErrorIs(t, l.Update(t.Context(), updating(note("refused"))), store.ErrLocked)
		return nil
	})
	l.write(t, note("b"))
	require.Equal(t, []string{"a", "b"}, reasons(logtest.Events(t, dir)))
}

func TestAPostLandsOnceWhetherOrNotItsFailedCommitWasWritten(t *testing.T) {
	for _, written := range []bool{false, true} {
		t.Run(fmt.Sprint("written=", written), func(t *testing.T) {
			dir := stateDir(t)
			l := open(t, dir, store.Options{})
			l.write(t, note("start"))
			failed := false
			l.InterceptCommits(func(commit func() error) error {
				if failed {
					return commit()
				}
				failed = true
				if written {
					assert.NoError(t, commit())
				}
				return syscall.EIO
			})
			require.ErrorIs(t, <-l.Post(emitting(spawn("one"), note("posted"))), syscall.EIO)
			logtest.Write(t, dir, note("other"))
			l.write(t, note("end"))
			require.ElementsMatch(t, []string{"start", "", "posted", "other", "end"}, reasons(logtest.Events(t, dir)))
			require.Equal(t, logtest.Events(t, dir), l.told())
			require.Len(t, l.view(t).Active, 1)
			require.NoError(t, l.Close())
		})
	}
}

// failCommits makes the disk full for as long as the result holds true.
func failCommits(l *testLog) *atomic.Bool {
	full := new(atomic.Bool)
	full.Store(true)
	l.InterceptCommits(func(commit func() error) error {
		if full.Load() {
			return syscall.ENOSPC
		}
		return commit()
	})
	return full
}

func TestARefusedUpdateLeavesTheProjectionAsItWas(t *testing.T) {
	l := open(t, stateDir(t), store.Options{})
	l.write(t, spawn("one"))
	failCommits(l)
	require.ErrorContains(t, l.Update(t.Context(), updating(spawn("two"))), "free some space")
	l.Peek(func() { require.Equal(t, []events.InstanceID{"one"}, active(l.ledgers.View())) })
	require.Len(t, l.told(), 1)
}

func TestABacklogThatOverflowsSaysHowMuchItDropped(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	l.write(t, note("start"))
	full := failCommits(l)
	require.Error(t, <-l.Post(emitting(note("kept"))))
	for range store.MaxBacklog + 6 {
		l.Post(emitting(note("kept")))
	}
	full.Store(false)
	require.NoError(t, l.Close())
	var kept, dropped uint64
	for _, e := range logtest.Events(t, dir)[1:] {
		dropped += e.Lost
		if e.Kind != events.LogDamaged {
			kept++
		}
	}
	require.EqualValues(t, store.MaxBacklog, kept)
	require.EqualValues(t, 7, dropped)
	require.Positive(t, l.restated.Load())
}

func TestWhatAFailedCreateLeftBlocksNothing(t *testing.T) {
	dir := stateDir(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "events.tmp"), make([]byte, 5000), 0o600))
	logtest.Write(t, dir, note("x"))
	require.Equal(t, []string{"x"}, reasons(logtest.Events(t, dir)))
	require.Equal(t, []string{"events.db", "events.lock"}, contents(t, dir))
}
