// Package threads keeps a process alive whose server has used up the task limit. The Go
// runtime starts a thread whenever it has none idle, and aborts if that fails.
package threads

import (
	"runtime"
	"sync"
)

// Reserve leaves at least n threads idle, which the runtime never ends.
func Reserve(n int) {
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
