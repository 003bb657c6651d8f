package engine

import (
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/stderrlog"
)

const (
	// A call is noted once it has waited for noteAfter, if it is among the maxNoted oldest.
	noteAfter = time.Second
	maxNoted  = 8
)

// keepStderr begins the server's files beside the log, unless it is to have none.
func (l *launch) keepStderr() {
	e := l.eng
	if e.opts.Dir == "" || l.spec.NoStderrLog || l.leader.Stderr == nil {
		return
	}
	l.files = stderrlog.In(e.opts.Dir).NewWriter(l.id, l.scope, l.name, l.redactor, func(id events.InstanceID) (open bool) {
		e.log.Peek(func() { _, open = e.ledgers.Instance(id) })
		return open
	})
}

// noteUse tells other processes how the server is used. It goes with the samples of the
// tree, so it adds no wake-up, and nothing to the path of a request.
func (s *Server) noteUse() {
	use := stderrlog.Use{LastUse: s.frames.LastUse()}
	for _, call := range s.frames.InFlight() {
		if time.Since(call.Since) >= noteAfter && len(use.Waiting) < maxNoted {
			use.Waiting = append(use.Waiting, call)
		}
	}
	use.Waiting = s.redactor.Event(events.Event{Requests: use.Waiting}).Requests
	s.files.SetUse(use)
}
