package statedir

import (
	"sync/atomic"

	"github.com/mcplc/mcplc/events"
)

// A bell lets one process wake the owner of a run, which then need not poll the log. A ring
// carries nothing and proves nothing: it only says that the log is worth reading.

// BellPrefix begins the name of a bell, on the systems where it is a file among the locks. An
// earlier version would remove any file named "bell-" that is not its kind of socket.
const BellPrefix = "wake-"

// ListenBell calls rung after each ring, one call at a time, until stop has returned.
func ListenBell(dir string, run events.RunID, rung func()) (stop func(), err error) {
	l, err := listen(dir, run)
	if err != nil {
		return nil, err
	}
	var stopped atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			listening := l.await()
			if !listening || stopped.Load() {
				return
			}
			rung()
		}
	}()
	return func() {
		stopped.Store(true)
		l.interrupt()
		<-done
		l.close()
	}, nil
}
