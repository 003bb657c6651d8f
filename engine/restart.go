package engine

import (
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
)

// takeRestart acts on a request from the log, unless its asker has given up. It needs e.mu held.
func (e *Engine) takeRestart(request events.Event, s *Server) {
	if s != nil && time.Now().Before(request.Until) {
		s.send(lifecycle.Stop{Cause: events.CauseRestart, Reason: request.Reason, Drain: request.Drain})
	}
}
