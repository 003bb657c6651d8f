package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"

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
	e.calls.Go(func() {
		_, err := e.endWhere(hurry, func(in entry) bool { return in.abandoned() && scopes[in.Scope] })
		reaped <- err
	})
	errs := []error{stopBy(hurry, deadline, e.find(func(s *Server) bool { return scopes[s.scope] }))}
	select {
	case err := <-reaped:
		errs = append(errs, err)
	case <-deadline.Done():
		errs = append(errs, fmt.Errorf("orphans were still being reaped: %w", deadline.Err()))
	}

	e.mu.Lock()
	maps.DeleteFunc(e.scopes, func(scope string, _ bool) bool { return scopes[scope] })
	for _, s := range e.servers {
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
