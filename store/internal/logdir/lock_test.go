package logdir

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALockThatChangesHandsIsWaitedForPastTheTimeout(t *testing.T) {
	const timeout = 50 * time.Millisecond
	dir := Dir(t.TempDir())
	holder, waiter := NewLocker(dir, timeout), NewLocker(dir, timeout)
	defer holder.Close()
	defer waiter.Close()
	require.NoError(t, holder.Lock(nil, nil))

	always := make(chan struct{})
	close(always)
	var err error
	for range 20 { // on a loaded machine, any one try may stall for the whole timeout
		start := time.Now()
		err = waiter.Lock(always, func() bool {
			holder.info.Count++ // as each of a long queue of holders would
			holder.info.write(holder.held.File())
			return time.Since(start) < 3*timeout
		})
		if !errors.Is(err, ErrLocked) {
			break
		}
	}
	require.ErrorIs(t, err, ErrUnwanted)

	holder.Unlock(holder.Span())
	waiter.Decline(<-waiter.LateGrants())
}
