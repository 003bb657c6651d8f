package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// Shutdown is [Engine.ShutdownScope] for every scope that this engine has used. The
// engine stays usable.
func (e *Engine) Shutdown(ctx context.Context) error {
	e.mu.Lock()
	scopes := maps.Clone(e.scopes)
	e.mu.Unlock()
	return e.shutdown(ctx, scopes)
}

// ShutdownScope stops this engine's servers in a scope in parallel, those still
// starting too, and reaps the scope's orphans. Last it lifts the scope's cooldowns,
// however the rest went. One server's failure does not stop the others, and the error
// names each. It takes at most [Options.ShutdownTimeout], and turns to SIGKILL in time
// for that or when ctx ends.
func (e *Engine) ShutdownScope(ctx context.Context, scope string) error {
	return e.shutdown(ctx, map[string]bool{scope: true})
}

func (e *Engine) shutdown(ctx context.Context, scopes map[string]bool) error {
	if err := e.enter(); err != nil {
		return err
	}
	defer e.calls.Done()
	hurry, deadline, cancel := e.shutdownClock(ctx)
	defer cancel()

	reaped := make(chan error, 1)
	e.calls.Go(func() { reaped <- e.reapWhere(hurry, func(in entry) bool { return scopes[in.Scope] }) })
	errs := []error{stopBy(hurry, deadline, e.find(func(s *Server) bool { return scopes[s.scope] }))}
	select {
	case err := <-reaped:
		errs = append(errs, err)
	case <-deadline.Done():
		errs = append(errs, fmt.Errorf("orphans were still being reaped: %w", deadline.Err()))
	}

	e.mu.Lock()
	maps.DeleteFunc(e.scopes, func(scope string, _ bool) bool { return scopes[scope] })
	for s := range e.servers {
		e.scopes[s.scope] = true
	}
	e.mu.Unlock()
	lifted := e.log.Post(func(emit store.Emit) {
		e.lift(emit, "its scope was shut down", func(c projector.Cooldown) bool { return scopes[c.Scope] })
	})
	select {
	case err := <-lifted:
		if err != nil {
			e.notices.logFailed(err)
		}
	case <-deadline.Done(): // the lift is queued ahead of any later spawn
	}
	return errors.Join(errs...)
}

// shutdownClock returns when to turn to SIGKILL, and when to stop waiting.
func (e *Engine) shutdownClock(ctx context.Context) (hurry, deadline context.Context, cancel func()) {
	limit := e.opts.ShutdownTimeout
	hurry, cancelHurry := context.WithTimeout(ctx, limit-min(limit/3, platform.KillLimit))
	deadline, cancelDeadline := context.WithTimeout(context.Background(), limit)
	return hurry, deadline, func() { cancelHurry(); cancelDeadline() }
}

// retry makes a last attempt at this engine's servers that could not be ended before.
func (e *Engine) retry(ctx context.Context, stuck []*Server) error {
	if len(stuck) == 0 {
		return nil
	}
	return e.reapWhere(ctx, func(in entry) bool {
		return slices.ContainsFunc(stuck, func(s *Server) bool { return s.id == in.ID })
	})
}

func (e *Engine) reapWhere(ctx context.Context, matches func(entry) bool) error {
	r, err := e.takeRoll(ctx)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(r.entries, func(in entry) bool { return !matches(in) || !in.abandoned() })
	if len(chosen) > 0 {
		defer e.recordCrashes(r)()
	}
	_, err = each(chosen, func(in entry) (Reaping, error) { return e.endInstance(ctx, in) })
	return err
}

// stopBy stops servers, and names those that are not done by the deadline.
func stopBy(hurry, deadline context.Context, servers []*Server) error {
	for _, s := range servers {
		s.request(StopRequest{Cause: events.CauseShutdown})
		context.AfterFunc(hurry, s.hurry.give)
	}
	var errs []error
	for _, s := range servers {
		select {
		case <-s.done:
		case <-deadline.Done():
		}
		if isClosed(s.done) {
			errs = append(errs, s.err)
		} else {
			errs = append(errs, fmt.Errorf("%s was still being stopped: %w", s.label(), deadline.Err()))
		}
	}
	return errors.Join(errs...)
}

// Close stops what is left, cancels the engine's tasks and waits up to 3 s for them,
// ends the run and closes the log. It leaves cooldowns in force. The error names
// servers that survived, tasks that ignored it, and records that could not be written.
// Repeating it waits for the first call and returns the same.
func (e *Engine) Close() error {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	return e.close()
}

// CloseIfIdle closes the engine only if no server is running or starting, and reports
// whether it is closed. A concurrent Spawn either keeps it open or gets [ErrClosed].
func (e *Engine) CloseIfIdle() (closed bool, err error) {
	e.mu.Lock()
	e.closed = e.closed || len(e.servers) == 0 && len(e.tracking) == 0
	closed = e.closed
	e.mu.Unlock()
	if !closed {
		return false, nil
	}
	return true, e.close()
}

func (e *Engine) finish() error {
	e.end()
	var tasksErr error
	var draining sync.WaitGroup
	draining.Go(func() { tasksErr = e.drainTasks() })
	hurry, deadline, cancel := e.shutdownClock(context.Background())
	defer cancel()
	context.AfterFunc(hurry, e.hurry.give)
	e.mu.Lock()
	stuck := slices.Clone(e.stuck)
	e.mu.Unlock()
	var stuckErr error
	draining.Go(func() { stuckErr = e.retry(hurry, stuck) })
	e.drainTracking()
	stopErr := stopBy(hurry, deadline, e.find(everyServer))
	draining.Wait()
	e.calls.Wait()

	ended := events.Event{Kind: events.RunEnded, Time: time.Now(), Run: e.Run()}
	e.log.Post(func(emit store.Emit) { emit(ended) })
	logErr := e.log.Close()
	// A run whose end is not on record leaves its lock, free, to be found dead by.
	e.endRun(logErr == nil)
	if logErr != nil {
		logErr = logError(logErr)
	}
	e.closeSubscriptions()
	e.notices.close()
	return errors.Join(stopErr, stuckErr, tasksErr, logErr)
}
