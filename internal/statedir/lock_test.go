package statedir

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"go.uber.org/goleak"

	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestALockIsSeenUntilItIsReleased(t *testing.T) {
	path := filepath.Join(fixture.LockDir(t), "lock")
	_, err := LockHeld(path)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoFileExists(t, path)

	l, err := TryLock(path)
	require.NoError(t, err)
	_, err = TryLock(path)
	require.ErrorIs(t, err, ErrLockHeld)
	held, err := LockHeld(path)
	require.NoError(t, err)
	require.True(t, held)

	require.NoError(t, l.Unlock())
	held, err = LockHeld(path)
	require.NoError(t, err)
	require.False(t, held)
}

func TestAWaiterThatGaveUpKeepsNothing(t *testing.T) {
	path := filepath.Join(fixture.LockDir(t), "lock")
	l, err := TryLock(path)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = AcquireLock(ctx, path)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	require.NoError(t, l.Unlock())
	l, err = AcquireLock(t.Context(), path)
	require.NoError(t, err)
	require.NoError(t, l.Unlock())
}

func TestHoldersThatRemoveTheFileStillExcludeEachOther(t *testing.T) {
	path := filepath.Join(fixture.LockDir(t), "lock")
	var inside sync.Mutex
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 50 {
				l, err := AcquireLock(t.Context(), path)
				if !assert.NoError(t, err) {
					return
				}
				if assert.True(t, inside.TryLock()) {
					assert.FileExists(t, path)
					inside.Unlock()
				}
				assert.NoError(t, os.Remove(path))
				assert.NoError(t, l.Unlock())
			}
		})
	}
	all.Wait()
}

func TestWaitCreatesNothingButCanWrite(t *testing.T) {
	path := filepath.Join(fixture.LockDir(t), "lock")
	_, err := WaitLock(path)
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.WriteFile(path, nil, 0o600))
	lock, err := WaitLock(path)
	require.NoError(t, err)
	require.NoError(t, lock.Stamp())
	require.NoError(t, lock.Unlock())
}
