package engine

import (
	"sync/atomic"

	"github.com/mcplc/mcplc/events"
)

// Subscription delivers an engine's events once they are durable: those about its
// run and those that it wrote about others.
type Subscription struct {
	eng     *Engine
	events  chan events.Event
	dropped atomic.Uint64
}

// Subscribe begins a subscription. It holds 1,024 events for a slow reader and drops
// what comes beyond that, so it never blocks the engine.
func (e *Engine) Subscribe() *Subscription {
	s := &Subscription{eng: e, events: make(chan events.Event, 1024)}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.subs == nil {
		close(s.events)
	} else {
		e.subs[s] = true
	}
	return s
}

// Events is closed after the engine's last event, or by [Subscription.Close]. The
// slices in an event are shared, and must not be written to.
func (s *Subscription) Events() <-chan events.Event { return s.events }

// Dropped counts the events that the reader was too slow for. The log has them all.
func (s *Subscription) Dropped() uint64 { return s.dropped.Load() }

// Close ends the subscription. It is safe to repeat.
func (s *Subscription) Close() {
	s.eng.mu.Lock()
	defer s.eng.mu.Unlock()
	if s.eng.subs[s] {
		delete(s.eng.subs, s)
		close(s.events)
	}
}

func (e *Engine) publish(event events.Event) {
	if event.Run != e.Run() && event.By != e.Run() && event.Kind != events.LogDamaged {
		return
	}
	e.notices.committed(event)
	e.mu.Lock()
	defer e.mu.Unlock()
	for s := range e.subs {
		select {
		case s.events <- event:
		default:
			s.dropped.Add(1)
		}
	}
}

func (e *Engine) closeSubscriptions() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for s := range e.subs {
		close(s.events)
	}
	e.subs = nil
}
