package wait

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAQueueDropsWhatHasNoRoomAndDeliversTheRestInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []int
		proceed := make(chan struct{})
		q := NewQueue(2, func(n int) {
			<-proceed
			got = append(got, n)
		})
		for n := range 3 { // the consumer holds the first
			require.True(t, q.Offer(n, 0))
			synctest.Wait()
		}
		began := time.Now()
		require.False(t, q.Offer(3, 0))
		require.Zero(t, time.Since(began))
		require.False(t, q.Offer(4, time.Second))
		require.Equal(t, time.Second, time.Since(began))

		time.AfterFunc(time.Second, func() { proceed <- struct{}{} })
		require.True(t, q.Offer(5, time.Minute), "room came within the limit")
		q.Close()
		q.Close()
		synctest.Wait()
		require.False(t, Closed(q.Done()), "the consumer is still at work")
		close(proceed)
		<-q.Done()
		require.Equal(t, []int{0, 1, 2, 5}, got)
	})
}

func TestAClosedQueueIsEmptiedFirst(t *testing.T) {
	const items = 100
	consumed, proceed := 0, make(chan struct{})
	q := NewQueue(items, func(int) {
		<-proceed
		consumed++
	})
	for n := range items {
		require.True(t, q.Offer(n, 0))
	}
	q.Close()
	close(proceed)
	<-q.Done()
	require.Equal(t, items, consumed)
}
