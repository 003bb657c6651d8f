package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// roomPause is how often the line looks for a server that has become idle.
	roomPause = 10 * time.Millisecond
	// evictionDrain is for a request that slips in between the choice of an idle server and its
	// stop. It is also how long calls keep a place from a scope that has none, by default.
	evictionDrain = 30 * time.Second
	// unclaimedDrain bounds the drain of a busy server whose place nobody needs after all.
	unclaimedDrain = 10 * time.Minute
)

// line is the starts that wait for a place under [Options.MaxServers] and [Options.MaxPerScope].
// While it has any, one goroutine asks [lifecycle.Room.Assign] and carries out its turns.
type line struct {
	// changed gets a token when an applicant comes or goes.
	changed chan struct{}

	// mu also guards each server's seat. It is taken before the engine's.
	mu         sync.Mutex
	applicants []*applicant
	served     bool // that goroutine runs
}

// seat is a server's standing under the limits.
type seat struct {
	// placed is set once it counts toward them, and taken once its place has gone to another.
	placed, taken, leaving bool
	// since is when it was placed, or first seen leaving.
	since time.Time
}

// applicant is a start in the line.
type applicant struct {
	*Server
	since time.Time
	// decided is closed once it has left the line with a place or a refusal.
	decided chan struct{}

	limit           events.Limit
	waited, refused bool
	evicted         *Server // whose place it has, or nil
}

// errUnwanted ends a start that nobody waits for any more. Callers never see it.
var errUnwanted = errors.New("nobody waits for the server any more")

// makeRoom returns once the server may start under the limits. Starts wait for the servers that
// they evict side by side.
func (l *launch) makeRoom(ctx context.Context) error {
	a := l.joinLine()
	if a == nil {
		return nil
	}
	err := l.await(ctx, a.decided)
	waited := time.Since(a.since)
	l.eng.leaveLine(a)
	if a.waited {
		l.recordWait(a.limit, waited, err != nil)
	}
	switch {
	case err != nil && a.waited:
		err = fmt.Errorf("%w: %w", err, l.fullError(a.limit))
	case err == nil && a.refused:
		err = l.fullError(a.limit)
		l.recordRefusal(a.limit, err)
	case err == nil && a.evicted != nil:
		err = l.await(ctx, a.evicted.done)
	}
	if err != nil && a.evicted != nil {
		l.eng.line.mu.Lock()
		defer l.eng.line.mu.Unlock()
		l.seat.placed, a.evicted.seat.taken = false, false
	}
	return err
}

// await waits for c, unless the context ends or the demand for the start does.
func (l *launch) await(ctx context.Context, c <-chan struct{}) error {
	for {
		wanted, _, changed := l.demand()
		switch {
		case !wanted:
			return errUnwanted
		case wait.Closed(c):
			return nil
		}
		select {
		case <-c:
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *launch) fullError(limit events.Limit) error {
	opts := l.eng.opts
	if limit == events.LimitScope {
		return fmt.Errorf("%w: all %d of its scope are in use, so %s cannot start; try again, or raise MaxPerScope", ErrFull, opts.MaxPerScope, l.label())
	}
	return fmt.Errorf("%w: all %d are in use, so %s cannot start; try again, or raise MaxServers", ErrFull, opts.MaxServers, l.label())
}

// joinLine returns nil if the server needs no place, or has one from an earlier attempt.
func (l *launch) joinLine() *applicant {
	e, line := l.eng, &l.eng.line
	line.mu.Lock()
	defer line.mu.Unlock()
	if e.opts.MaxServers == 0 && e.opts.MaxPerScope == 0 || l.seat.placed {
		return nil
	}
	a := &applicant{Server: l.Server, since: time.Now(), decided: make(chan struct{})}
	line.applicants = append(line.applicants, a)
	wait.Nudge(line.changed)
	if !line.served {
		line.served = true
		go e.serveLine()
	}
	return a
}

// leaveLine makes an applicant's fields its own.
func (e *Engine) leaveLine(a *applicant) {
	e.line.mu.Lock()
	defer e.line.mu.Unlock()
	if i := slices.Index(e.line.applicants, a); i >= 0 {
		e.line.applicants = slices.Delete(e.line.applicants, i, i+1)
		wait.Nudge(e.line.changed)
	}
}

// occupy counts a server that has not asked for a place, as an adopted one has not.
func (s *Server) occupy() {
	s.eng.line.mu.Lock()
	defer s.eng.line.mu.Unlock()
	s.seat.placed = true
}

func (e *Engine) serveLine() {
	for {
		waiting := e.assignPlaces()
		if !waiting {
			return
		}
		select {
		case <-e.line.changed:
		case <-time.After(roomPause):
		}
	}
}

// assignPlaces gives each applicant its turn, and reports whether any is left.
func (e *Engine) assignPlaces() (more bool) {
	line := &e.line
	line.mu.Lock()
	defer line.mu.Unlock()
	now := time.Now()
	placed := e.find(func(s *Server) bool { return s.seat.placed })
	occupants := make([]lifecycle.Occupant, len(placed))
	for i, s := range placed {
		occupants[i] = s.asOccupant(now)
	}
	applicants := make([]lifecycle.Applicant, len(line.applicants))
	for i, a := range line.applicants {
		applicants[i] = lifecycle.Applicant{Scope: a.scope, Since: a.since}
	}
	room := lifecycle.Room{Max: e.opts.MaxServers, PerScope: e.opts.MaxPerScope, Wait: e.opts.FullWait, Drain: cmp.Or(e.opts.Drain, evictionDrain)}

	for i, turn := range room.Assign(occupants, applicants, now) {
		a := line.applicants[i]
		a.limit = cmp.Or(turn.Limit, a.limit)
		switch turn.Move {
		case lifecycle.Stay:
			a.waited = true
		case lifecycle.DrainOne:
			a.waited = true
			placed[turn.Occupant].evict(now, max(room.Drain, unclaimedDrain), "its scope had the most servers, and made room for a scope with none")
		case lifecycle.TurnAway:
			a.refused = true
			close(a.decided)
		case lifecycle.TakeFree:
			a.takePlace(now, nil)
		case lifecycle.TakeOver:
			a.takePlace(now, placed[turn.Occupant])
			a.evicted.evict(now, evictionDrain, e.idleReason(turn.Limit))
		case lifecycle.CutShort:
			a.takePlace(now, placed[turn.Occupant])
			a.evicted.evict(now, 0, "")
		}
	}
	line.applicants = slices.DeleteFunc(line.applicants, func(a *applicant) bool { return wait.Closed(a.decided) })
	line.served = len(line.applicants) > 0
	return line.served
}

func (e *Engine) idleReason(limit events.Limit) string {
	if limit == events.LimitScope {
		return fmt.Sprintf("the least recently used of its scope's %d servers made room for another", e.opts.MaxPerScope)
	}
	return fmt.Sprintf("the least recently used of %d servers made room for another", e.opts.MaxServers)
}

// The rest of this file needs the line's mutex held.

func (s *Server) asOccupant(now time.Time) lifecycle.Occupant {
	if wait.Closed(s.stopping) {
		s.seat.leave(now)
	}
	o := lifecycle.Occupant{
		Scope: s.scope, Called: s.frames.Used(), Pinned: !s.handedOut.Load(), Leaving: s.seat.leaving, Taken: s.seat.taken, Since: s.seat.since,
	}
	s.frames.Pause(func(use frames.Usage) { o.Use = lifecycle.Tick(use) })
	return o
}

func (s *seat) leave(now time.Time) {
	if !s.leaving {
		s.leaving, s.since = true, now
	}
}

func (a *applicant) takePlace(now time.Time, evicted *Server) {
	a.seat, a.evicted = seat{placed: true, since: now}, evicted
	if evicted != nil {
		evicted.seat.taken = true
	}
	close(a.decided)
}

// evict stops a server. Of one that is stopping already, it can only shorten the drain.
func (s *Server) evict(now time.Time, drain time.Duration, reason string) {
	s.seat.leave(now)
	s.send(lifecycle.Stop{Cause: events.CauseEvicted, Drain: drain, Reason: reason})
}
