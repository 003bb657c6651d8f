package gosdk

import (
	"sync"
	"time"

	"github.com/mcplc/mcplc/internal/frames"
)

// leaseLimit is how long a caller that has its session may take to send its request.
const leaseLimit = time.Second

// leases counts the callers that have asked for a session and not yet sent a request. While
// there are any, the server is busy, so that it is not evicted or drained from under them.
type leases struct {
	tracker *frames.Tracker

	mu      sync.Mutex
	count   int
	expiry  *time.Timer
	release func()
	ended   chan struct{}
	// waits has when each of those callers asked, if it had to wait for the server's start.
	waits []time.Time
}

func (l *leases) take() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	if l.count > 1 {
		l.expiry.Reset(leaseLimit)
		return
	}
	ended := make(chan struct{})
	l.release, l.ended = l.tracker.Hold(), ended
	l.expiry = time.AfterFunc(leaseLimit, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.ended == ended {
			l.end()
		}
	})
}

// use ends one lease, if there is any.
func (l *leases) use() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count == 1 {
		l.end()
	} else if l.count > 1 {
		l.count--
	}
}

func (l *leases) end() {
	l.expiry.Stop()
	l.release()
	close(l.ended)
	l.count, l.ended, l.waits = 0, nil, nil
}

// waited notes that the holder of a lease has waited since then.
func (l *leases) waited(since time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waits) < l.count {
		l.waits = append(l.waits, since)
	}
}

// takeWait returns since when the maker of the next call has waited, or the zero time.
func (l *leases) takeWait() (since time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waits) > 0 {
		since, l.waits = l.waits[0], l.waits[1:]
	}
	return since
}

// none returns a channel that is closed once there is no lease, which may be now.
func (l *leases) none() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended != nil {
		return l.ended
	}
	now := make(chan struct{})
	close(now)
	return now
}
