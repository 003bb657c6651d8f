package sys

import (
	"runtime"
	"sync"
)

// ReserveThreads leaves at least n threads idle, which the runtime never ends. That keeps a
// process alive whose server has used up the task limit: the runtime starts a thread whenever
// it has none idle, and aborts if that fails.
func ReserveThreads(n int) {
	if runtime.GOOS != "linux" {
		return // elsewhere, threads do not count as processes
	}
	var locked, done sync.WaitGroup
	locked.Add(n)
	for range n {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
