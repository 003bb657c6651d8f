package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
)

// A client that reconnects starts a new copy while the old one is still ending. If they turn
// out to be in each other's way, the new one waits. Otherwise no start waits for another.

// stopLag is how long a start that is over the cap looks for the stop of an earlier copy,
// whose wrapper may have heard of it only a moment ago.
const stopLag = 200 * time.Millisecond

// wraps reports whether the engine stands between one client and its server.
func (e *Engine) wraps() bool { return e.opts.Client != "" }

func askedToEnd(cause events.Cause) bool { return cause != "" && !cause.Failure() }

// noteEarlier remembers, within a decision, the copies that the server starts beside.
func (s *Server) noteEarlier() {
	if !s.eng.wraps() {
		return
	}
	earlier := map[events.InstanceID]bool{}
	for in := range s.eng.ledgers.Copies(s.scope, s.name) {
		earlier[in.ID] = askedToEnd(in.Cause)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.earlier = earlier
}

// noteEnding takes an event from the log, under the engine's mutex. The ledgers would not do:
// the copy may have left them by the time it matters.
func (e *Engine) noteEnding(event events.Event) {
	if !e.wraps() || event.Kind != events.StopRequested || !askedToEnd(event.Cause) {
		return
	}
	for _, s := range e.servers {
		s.mu.Lock()
		if _, ok := s.earlier[event.Instance]; ok {
			s.earlier[event.Instance] = true
		}
		s.mu.Unlock()
	}
}

// ending returns the earlier copies that were asked to end.
func (s *Server) ending() (ids []events.InstanceID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, asked := range s.earlier {
		if asked {
			ids = append(ids, id)
		}
	}
	return ids
}

func (s *Server) overlapped() bool { return len(s.ending()) > 0 }

// giveWay has the engine's next spawn wait for those.
func (s *Server) giveWay() {
	ending := s.ending()
	s.eng.mu.Lock()
	defer s.eng.mu.Unlock()
	s.eng.awaited = ending
}

// attemptInTurn is attempt, after any copies that the last one gave way to, or that are
// ending and fill the cap.
func (l *launch) attemptInTurn(ctx context.Context) error {
	l.eng.mu.Lock()
	awaited := l.eng.awaited
	l.eng.awaited = nil
	l.eng.mu.Unlock()
	l.awaitCopies(ctx, awaited)
	err := l.attempt(ctx)
	if !errors.Is(err, ErrCap) || !l.eng.wraps() {
		return err
	}
	if !l.overlapped() && !wait.Within(stopLag, ctx.Done()) {
		_ = l.eng.log.View(ctx, func() {}) // the attempt reports a log that cannot be read
	}
	l.awaitCopies(ctx, l.ending())
	return l.attempt(ctx)
}

// awaitCopies waits until their owners have ended them or died, or have had the time for it.
func (l *launch) awaitCopies(ctx context.Context, ids []events.InstanceID) {
	for began := time.Now(); len(ids) > 0; {
		busy := false
		_ = l.eng.log.View(ctx, func() { // the attempt reports a log that cannot be read
			for in := range l.eng.ledgers.Copies(l.scope, l.name) {
				limit := 2*max(in.Cleanup.Grace, in.Cleanup.Patience) + platform.KillLimit
				busy = busy || slices.Contains(ids, in.ID) && !leaderless(in) && time.Since(began) < limit &&
					liveness(l.eng.sys, runOf(l.eng.ledgers, in)) == Live
			}
		})
		if !busy || wait.Within(pollPause, ctx.Done()) {
			return // what is left has no leader or no owner, and every start reaps that
		}
	}
}
