// Package wait has the uses of channels that select makes long-winded.
package wait

import "time"

// Closed reports whether c is closed.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Within reports whether c is closed before the limit.
func Within(limit time.Duration, c <-chan struct{}) bool {
	if Closed(c) {
		return true
	}
	select {
	case <-c:
		return true
	case <-time.After(limit):
		return false
	}
}

// Nudge puts a token into a channel that holds one, unless it has one already.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
