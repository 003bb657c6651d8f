package engine

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// Standby is a server that outlives its instances. While it has none it is dormant: it is
// in the ledgers, under the id that its next instance will have, and can be stopped like
// any other. It becomes dormant when an instance is stopped as idle or for a restart, or does not start.
type Standby struct {
	eng     *Engine
	spec    Spec
	restart bool
	stopped chan struct{}
	stop    func()
	woken   chan struct{}

	// These are under the engine's mutex. Record is the dormant event, while it holds.
	next   events.InstanceID
	record *events.Event
}

// Standby returns a standby that is not yet in the ledgers, and lasts until it is stopped
// or the engine is closed. With restart, it also becomes dormant when an instance dies.
// It starts nothing by itself.
func (e *Engine) Standby(spec Spec, restart bool) (*Standby, error) {
	if err := spec.validate(); err != nil {
		return nil, err
	}
	spec.Restartable = true
	b := &Standby{eng: e, spec: spec, restart: restart, stopped: make(chan struct{}), woken: make(chan struct{}, 1)}
	b.stop = sync.OnceFunc(func() { close(b.stopped) })
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrClosed
	}
	e.standbys = append(slices.DeleteFunc(e.standbys, func(old *Standby) bool { return wait.Closed(old.stopped) }), b)
	e.scopes[spec.Scope] = true
	return b, nil
}

// Sleep records that the server waits for its first use. It does not wait for the log.
func (b *Standby) Sleep() {
	record := b.sleep("")
	b.eng.log.Post(func(emit store.Emit) {
		b.eng.recordRun(emit)
		record(emit, events.CauseUnused)
	})
}

// Start is [Engine.Spawn], with a few words for the log on why. The last instance must be
// done. After a stop it fails with [ErrStopped].
func (b *Standby) Start(ctx context.Context, why string) (*Server, error) {
	return b.eng.spawn(ctx, b.spec, b, why)
}

// Stopped is closed once the server is stopped for good: by [Engine.StopInstances] in any
// process, or by a shutdown of its scope.
func (b *Standby) Stopped() <-chan struct{} { return b.stopped }

// Woken receives when a restart is asked of the server while it is dormant. Its holder
// should start it then, as after an instance that ended with [events.CauseRestart].
func (b *Standby) Woken() <-chan struct{} { return b.woken }

// sleep chooses the next id, and returns the part of a decision that records it.
func (b *Standby) sleep(previous events.InstanceID) func(store.Emit, events.Cause) {
	e, command := b.eng, slices.Concat([]string{b.spec.Command}, b.spec.Args)
	id := events.InstanceID(e.sys.newID())
	dir, _ := filepath.Abs(b.spec.Dir) // empty if the host's own was deleted
	redactor := redact.New(slices.Concat(os.Environ(), b.spec.Env), command)
	dormant := redactor.Event(events.Event{Kind: events.Dormant, Previous: previous, Command: abridge(redactor.Args(command)), Dir: dir})
	if b.spec.Host != nil {
		dormant.Cleanup = &events.Cleanup{Host: true}
	}
	dormant = subject{e.Run(), id, b.spec.Scope, b.spec.Name}.about(dormant)
	e.mu.Lock()
	defer e.mu.Unlock()
	b.next, b.record = id, nil
	return func(emit store.Emit, cause events.Cause) {
		dormant.Cause = cause
		if !wait.Closed(b.stopped) {
			emit(dormant)
			e.mu.Lock()
			defer e.mu.Unlock()
			b.record = new(dormant)
		}
	}
}

// dormancy says why a standby is dormant after an instance's closing event, if it is.
func (b *Standby) dormancy(closing events.Kind, stop events.Cause) events.Cause {
	switch {
	case closing == events.ReapFailed:
	case stop == events.CauseIdle, stop == events.CauseEvicted:
		return events.CauseIdle
	case stop == events.CauseRestart:
		return stop
	case (stop == "" || stop.Failure()) && (b.restart || closing == events.SpawnFailed):
		return events.CauseCooldown
	}
	return ""
}

// stopDormant records the stop of the dormant servers that match, whoever owns them. That
// is all there is to do: they have no process, and an owner reads the log before a start.
func (e *Engine) stopDormant(req StopRequest, matches func(projector.Instance) bool) (stopped []Reaping, err error) {
	e.log.Peek(func() {
		for in := range e.ledgers.Dormant() {
			if matches(in) {
				stopped = append(stopped, reapingOf(in))
			}
		}
	})
	if len(stopped) == 0 {
		return nil, nil
	}
	var recorded []Reaping // one may have woken since
	err = e.waitDurable(e.log.Post(func(emit store.Emit) {
		e.recordRun(emit)
		recorded = nil
		for _, in := range slices.Collect(e.ledgers.Dormant()) {
			stop := subjectOf(in).about(events.Event{Kind: events.StopRequested, Cause: req.Cause, Reason: req.Reason, Actor: events.ActorOwner})
			if in.Run != e.Run() {
				stop.Actor, stop.By = events.ActorOutside, e.Run()
			}
			if matches(in) {
				emit(stop)
				recorded = append(recorded, reapingOf(in))
			}
		}
	}))
	if err != nil {
		return stopped, err
	}
	return recorded, nil
}
