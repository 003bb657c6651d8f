package engine

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// drainLimit is how long Close waits for the caller's code: tasks, and a Track's function.
const drainLimit = 3 * time.Second

// drain waits for all that is running, a set that mu guards, and returns what outlasts
// [drainLimit].
func drain[T comparable](mu *sync.Mutex, running map[T]bool, done func(T) <-chan struct{}) []T {
	mu.Lock()
	all := slices.Collect(maps.Keys(running))
	mu.Unlock()
	deadline := time.Now().Add(drainLimit)
	return slices.DeleteFunc(all, func(t T) bool { return within(time.Until(deadline), done(t)) })
}

// within reports whether c is closed before the limit.
func within(limit time.Duration, c <-chan struct{}) bool {
	if isClosed(c) {
		return true
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-c:
		return true
	case <-timer.C:
		return false
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
