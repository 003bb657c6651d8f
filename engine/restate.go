package engine

import (
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store"
)

// checkLog lets an idle engine notice that the log was replaced under it.
func (e *Engine) checkLog() {
	now, last := time.Now().Unix(), e.lastCheck.Load()
	if now != last && e.lastCheck.CompareAndSwap(last, now) {
		e.log.Check()
	}
}

// restate records the run and its instances again after the log has lost events, so
// that a crash now would still be cleaned up.
func (e *Engine) restate(emit store.Emit) {
	if !e.recorded.Load() {
		return
	}
	again := func(event events.Event) {
		event.Restated = true
		emit(event)
	}
	if _, ok := e.ledgers.Run(e.Run()); !ok {
		again(e.started)
	}
	e.mu.Lock()
	servers := append(e.serversWhere(everyServer), e.stuck...)
	e.mu.Unlock()
	known := map[events.InstanceID]bool{}
	for _, s := range servers {
		known[s.id] = true
		for _, event := range s.story() {
			again(event)
		}
	}
	view := e.ledgers.View()
	for _, in := range slices.Concat(view.Active, view.Orphans) {
		if in.Run == e.Run() && !known[in.ID] {
			again(subjectOf(in).about(events.Event{
				Kind: events.Reaped, Actor: events.ActorOwner,
				Reason: "it had ended, but the record of how is lost",
			}))
		}
	}
}
