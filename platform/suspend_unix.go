//go:build unix

package platform

import (
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform/internal/keeper"
)

// suspensions turns a keeper's reports of an attached leader's stops into [Leader.Stopped].
type suspensions struct {
	link    *keeperLink
	stopped chan func()
	// over is closed when the latest stop is, and nil if there is none.
	over chan struct{}
}

// follow takes each report, from one goroutine.
func (s *suspensions) follow(r keeper.Report) {
	if r.Stopped != "" || r.Continued || r.Exited != nil {
		s.end()
	}
	if r.Stopped == "" {
		return
	}
	over := make(chan struct{})
	s.over = over
	s.stopped <- func() {
		if wait.Closed(over) {
			return
		}
		restore, same := sys.DefaultSignal(unix.SignalNum(string(r.Stopped)))
		defer restore()
		instruction := keeper.Suspend
		if same {
			instruction = keeper.SuspendAlike
		}
		if err := s.link.instruct(instruction); err == nil {
			<-over
		}
	}
}

// end lets the caller go on, and withdraws a stop that it has not taken yet.
func (s *suspensions) end() {
	if s.over != nil {
		close(s.over)
		s.over = nil
	}
	select {
	case <-s.stopped:
	default:
	}
}
