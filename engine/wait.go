package engine

import "time"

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
