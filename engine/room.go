package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// roomPause is how often the first in line looks for a server that has become idle.
	roomPause = 10 * time.Millisecond
	// evictionDrain is for a request that slips in between the choice of a server and its stop.
	evictionDrain = 30 * time.Second
)

// makeRoom returns once the server may start under [Options.MaxServers]. Spawns take their
// turns in order, but wait for the servers that they evict side by side.
func (l *launch) makeRoom(ctx context.Context) error {
	e := l.eng
	e.mu.Lock()
	placed := l.placed // by an earlier attempt
	e.mu.Unlock()
	if e.opts.MaxServers == 0 || placed {
		return nil
	}
	evicted, err := l.awaitPlace(ctx)
	if evicted == nil {
		return err
	}
	if !wait.Closed(evicted.stopping) {
		evicted.send(lifecycle.Stop{
			Cause: events.CauseEvicted, Drain: evictionDrain,
			Reason: fmt.Sprintf("the least recently used of %d servers made room for another", e.opts.MaxServers),
		})
	}
	select {
	case <-evicted.done:
		return nil
	case <-ctx.Done():
		e.mu.Lock()
		defer e.mu.Unlock()
		l.placed, evicted.placed = false, true
		return ctx.Err()
	}
}

// awaitPlace returns the server whose place it has taken, or nil if one was free.
func (l *launch) awaitPlace(ctx context.Context) (*Server, error) {
	e := l.eng
	full := fmt.Errorf("%w: all %d are in use, so %s cannot start; try again, or raise MaxServers", ErrFull, e.opts.MaxServers, l.label())
	var limit <-chan time.Time // with no wait, those ahead in line are gone in a moment
	if e.opts.FullWait > 0 {
		limit = time.After(e.opts.FullWait)
	}
	for turn, again := e.roomTurn, (<-chan time.Time)(nil); ; turn, again = nil, time.After(roomPause) {
		select {
		case turn <- struct{}{}:
			defer func() { <-e.roomTurn }()
		case <-again:
		case <-limit:
			return nil, full
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", ctx.Err(), full)
		}
		if evicted, ok := l.takePlace(); ok {
			return evicted, nil
		} else if limit == nil {
			return nil, full
		}
	}
}

// takePlace is called in the launch's turn, so nobody else takes a place meanwhile.
func (l *launch) takePlace() (evicted *Server, ok bool) {
	e := l.eng
	placed := e.find(func(s *Server) bool { return s.placed })
	if len(placed) >= e.opts.MaxServers {
		occupants := make([]lifecycle.Occupant, len(placed))
		for i, s := range placed {
			occupants[i] = lifecycle.Occupant{Called: s.frames.Used(), Leaving: wait.Closed(s.stopping), Pinned: !s.handedOut.Load()}
			s.frames.Pause(func(use frames.Usage) { occupants[i].Use = lifecycle.Tick(use) })
		}
		i := lifecycle.Evict(occupants, time.Now())
		if i < 0 {
			return nil, false
		}
		evicted = placed[i]
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	l.placed = true
	if evicted != nil {
		evicted.placed = false
	}
	return evicted, true
}
