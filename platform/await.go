package platform

import (
	"context"
	"time"

	"github.com/mcplc/mcplc/events"
)

// awaitSurely waits for a process through passing faults, such as running out of
// descriptors, and reports whether it ended before ctx did.
func awaitSurely(ctx context.Context, id events.Identity) bool {
	for Await(ctx, id) != nil {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(100 * time.Millisecond):
		}
	}
	return true
}

// Watch returns a channel that gets an unknown status once a process has ended, for
// one that somebody else waits for. It gives up when ctx ends.
func Watch(ctx context.Context, id events.Identity) <-chan Status {
	exited := make(chan Status, 1)
	go func() {
		if awaitSurely(ctx, id) {
			exited <- Status{}
		}
	}()
	return exited
}
