package engine

import (
	"cmp"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store"
)

// A server's first wait or refusal is recorded at once. Those that follow are summed up, at pauses
// that double from the one to the other, so that a caller who retries in a loop cannot fill the log.
const (
	firstTallyPause = time.Second
	lastTallyPause  = time.Minute
)

// tallies are the waits and refusals that are not yet in the log.
type tallies struct {
	mu     sync.Mutex
	open   map[tallyKey]*tally
	closed bool
}

type tallyKey struct {
	subject
	kind  events.Kind
	limit events.Limit
}

type tally struct {
	sum   events.Event
	pause time.Duration
	timer *time.Timer
}

// recordRefusal records that a limit kept the server from starting.
func (s *Server) recordRefusal(limit events.Limit, cause error) {
	s.tally(events.Event{Kind: events.SpawnRefused, Limit: limit, Reason: cause.Error()})
}

// recordWait records that the server's start has stood in line.
func (s *Server) recordWait(limit events.Limit, waited time.Duration, gaveUp bool) {
	event := events.Event{Kind: events.SpawnWaited, Limit: limit, Duration: waited, Longest: waited}
	if gaveUp {
		event.GaveUp = 1
	}
	s.tally(event)
}

func (s *Server) tally(event events.Event) {
	e, key := s.eng, tallyKey{subject{run: s.run, scope: s.scope, name: s.name}, event.Kind, event.Limit}
	e.tallies.mu.Lock()
	defer e.tallies.mu.Unlock()
	if e.tallies.closed {
		return
	}
	t, recent := e.tallies.open[key]
	t = cmp.Or(t, &tally{pause: firstTallyPause})
	event.Count, event.GaveUp = t.sum.Count+1, t.sum.GaveUp+event.GaveUp
	event.Duration, event.Longest = t.sum.Duration+event.Duration, max(t.sum.Longest, event.Longest)
	t.sum = key.about(event)
	if !recent {
		e.tallies.open[key] = t
		e.postTally(t)
		t.timer = time.AfterFunc(t.pause, func() { e.tallyDue(key, t) })
	}
}

func (e *Engine) tallyDue(key tallyKey, t *tally) {
	e.tallies.mu.Lock()
	defer e.tallies.mu.Unlock()
	if t.sum.Count == 0 {
		delete(e.tallies.open, key)
		return
	}
	e.postTally(t)
	t.pause = min(2*t.pause, lastTallyPause)
	t.timer.Reset(t.pause)
}

// closeTallies records what is left, before the run's end.
func (e *Engine) closeTallies() {
	e.tallies.mu.Lock()
	defer e.tallies.mu.Unlock()
	e.tallies.closed = true
	for _, t := range e.tallies.open {
		t.timer.Stop()
		if t.sum.Count > 0 {
			e.postTally(t)
		}
	}
}

func (e *Engine) postTally(t *tally) {
	sum := t.sum
	t.sum = events.Event{}
	e.log.Post(func(emit store.Emit) {
		e.recordRun(emit)
		emit(sum)
	})
}
