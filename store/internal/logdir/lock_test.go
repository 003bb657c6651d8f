package logdir

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALockThatChangesHandsIsWaitedForPastTheTimeout(t *testing.T) {
	const timeout = 200 * time.Millisecond
	dir := Dir(t.TempDir())
	holder, waiter := NewLocker(dir, timeout), NewLocker(dir, timeout)
	defer holder.Close()
	defer waiter.Close()
	require.NoError(t, holder.Lock(nil, nil))

	always := make(chan struct{})
	close(always)
	start := time.Now()
	require.NoError(t, waiter.Lock(always, func() bool {
		switch {
		case holder.held == nil:
		case time.Since(start) > 2*timeout:
			holder.Unlock(holder.Span())
		default: // what each of a long queue of holders would do
			holder.note.Turn++
			holder.note.write(holder.held.File())
		}
		return true
	}))
	require.Nil(t, holder.held)
	waiter.Unlock(waiter.Span())
}
