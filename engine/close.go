package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// Close lets the calls in flight finish for [Options.Drain]. Then it stops what is left,
// cancels the engine's tasks and waits up to 3 s for them, ends the run and closes the log.
// It leaves cooldowns in force. The error names
// servers that survived, tasks and a Track that outlasted it, and records that could not
// be written. Repeating it waits for the first call and returns the same.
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
	e.cancelWaiters(ErrClosed, func(string) bool { return true })
	e.drainCalls(context.Background(), e.find(everyServer), "") // first, since a task may be what reads the replies
	e.end()
	var tasksErr error
	var draining sync.WaitGroup
	draining.Go(func() { tasksErr = e.drainTasks() })
	graceCtx, deadline, cancel := e.shutdownClock(context.Background())
	defer cancel()
	context.AfterFunc(graceCtx, e.killNow)
	stuck := e.stuckServers()
	var stuckErr error
	draining.Go(func() { stuckErr = e.retry(graceCtx, stuck) })
	trackErr := e.drainTracking()
	stopErr := stopAll(graceCtx, deadline.Done(), e.find(everyServer), lifecycle.Stop{Cause: events.CauseShutdown})
	draining.Wait()
	e.calls.Wait()
	e.stopListening()
	e.closeUnserved()
	e.closeTallies()

	ended := events.Event{Kind: events.RunEnded, Time: time.Now(), Run: e.Run()}
	e.log.Post(func(emit store.Emit) { emit(ended) })
	logErr := e.log.Close()
	// A run whose end is not on record leaves its lock, free, to be found dead by.
	if unlock := e.unlockRun.Load(); unlock != nil {
		(*unlock)(logErr == nil)
	}
	if logErr != nil {
		logErr = logError(logErr)
	} else {
		for _, s := range e.stuckServers() {
			s.release() // its survivors are on record by now
		}
	}
	e.closeSubscriptions()
	e.notices.close()
	return errors.Join(stopErr, stuckErr, tasksErr, trackErr, logErr)
}

// retry makes a last attempt at this engine's servers that could not be ended before.
func (e *Engine) retry(ctx context.Context, stuck []*Server) error {
	if len(stuck) == 0 {
		return nil
	}
	if err := e.flush(ctx); err != nil {
		var errs []error
		for _, s := range stuck {
			errs = append(errs, s.err)
		}
		return errors.Join(errs...)
	}
	for _, s := range stuck {
		s.release() // or the reaper would wait for our own keeper
	}
	_, err := e.endWhere(ctx, StopRequest{}, func(in entry) bool {
		return in.abandoned() && slices.ContainsFunc(stuck, func(s *Server) bool { return s.id == in.ID })
	})
	return err
}

// Shutdown is [Engine.ShutdownScope] for every scope that this engine has used. The
// engine stays usable. Of more than a thousand scopes, it forgets those that have no
// server, orphan or cooldown.
func (e *Engine) Shutdown(ctx context.Context) error {
	e.mu.Lock()
	scopes := maps.Clone(e.scopes)
	for w := range e.waiters {
		scopes[w.scope] = true
	}
	e.mu.Unlock()
	return e.shutdown(ctx, scopes, "")
}

// ShutdownScope stops this engine's servers in a scope in parallel, those still
// starting too, and reaps the scope's orphans. Last it lifts the scope's cooldowns,
// however the rest went. One server's failure does not stop the others, and the error
// names each. It takes at most [Options.ShutdownTimeout], and turns to SIGKILL in time
// for that or when ctx ends. [Options.Drain] comes before all that, and ends in time for the
// deadline of ctx.
func (e *Engine) ShutdownScope(ctx context.Context, scope string) error {
	return e.shutdown(ctx, map[string]bool{scope: true}, "its scope was shut down")
}

func (e *Engine) shutdown(ctx context.Context, scopes map[string]bool, reason string) error {
	if err := e.enter(); err != nil {
		return err
	}
	defer e.calls.Done()
	if e.opts.Drain > 0 {
		e.markDraining(scopes, 1)
		defer e.markDraining(scopes, -1)
	}
	e.cancelWaiters(ErrStopped, func(scope string) bool { return scopes[scope] })
	e.mu.Lock()
	for _, b := range e.standbys {
		if scopes[b.spec.Scope] {
			b.stop()
		}
	}
	e.mu.Unlock()
	servers := e.find(func(s *Server) bool { return scopes[s.scope] })
	e.drainCalls(ctx, servers, reason)

	graceCtx, deadline, cancel := e.shutdownClock(ctx)
	defer cancel()
	reaped := make(chan error, 1)
	e.calls.Go(func() {
		_, err := e.endWhere(graceCtx, StopRequest{}, func(in entry) bool { return in.abandoned() && scopes[in.Scope] })
		_, logErr := e.stopDormant(StopRequest{Cause: events.CauseShutdown}, func(in projector.Instance) bool { return in.Run == e.Run() && scopes[in.Scope] })
		reaped <- errors.Join(err, logErr)
	})
	errs := []error{stopAll(graceCtx, deadline.Done(), servers, lifecycle.Stop{Cause: events.CauseShutdown, Reason: reason})}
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

// markDraining counts a shutdown in or out of its scopes. What started in them during a drain
// would outlast it.
func (e *Engine) markDraining(scopes map[string]bool, change int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for scope := range scopes {
		e.draining[scope] += change
		if e.draining[scope] == 0 {
			delete(e.draining, scope)
		}
	}
}

// drainCalls begins the servers' stops with [Options.Drain], and returns once none has a call in
// flight or the time is up. Of the time to the deadline, it leaves a tenth for the ladder.
func (e *Engine) drainCalls(ctx context.Context, servers []*Server, reason string) {
	limit := e.opts.Drain
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		limit = min(limit, left-min(left/10, e.opts.Grace))
	}
	if limit <= 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var draining sync.WaitGroup
	for _, s := range servers {
		s.send(lifecycle.Stop{Cause: events.CauseShutdown, Reason: reason, Drain: limit})
		draining.Go(func() {
			select {
			case <-s.stopping: // no call can begin any more
			case <-s.done:
			}
			select {
			case <-s.frames.Quiet():
			case <-s.done:
			case <-ctx.Done():
			}
		})
	}
	draining.Wait()
}

// minScopes is how many scopes are remembered before any is forgotten.
const minScopes = 1024

// pruneScopes forgets the scopes in which a Shutdown would find nothing to do, whenever
// their number has doubled.
func (e *Engine) pruneScopes() {
	e.mu.Lock()
	due := len(e.scopes) >= max(minScopes, 2*e.scopesKept)
	e.mu.Unlock()
	if !due {
		return
	}
	e.log.Peek(func() {
		view, inUse := e.ledgers.View(), map[string]bool{}
		for _, in := range slices.Concat(view.Active, view.Orphans, view.Dormant) {
			inUse[in.Scope] = true
		}
		for _, c := range view.Cooldowns {
			inUse[c.Scope] = true
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, s := range e.servers {
			inUse[s.scope] = true
		}
		maps.DeleteFunc(inUse, func(scope string, _ bool) bool { return !e.scopes[scope] })
		e.scopes, e.scopesKept = inUse, len(inUse)
	})
}

// shutdownClock returns when to turn to SIGKILL, and when to stop waiting.
func (e *Engine) shutdownClock(ctx context.Context) (graceCtx, deadline context.Context, cancel func()) {
	limit := e.opts.ShutdownTimeout
	graceCtx, cancelGrace := context.WithTimeout(ctx, limit-min(limit/3, platform.KillLimit))
	deadline, cancelDeadline := context.WithTimeout(context.Background(), limit)
	return graceCtx, deadline, func() { cancelGrace(); cancelDeadline() }
}

func (e *Engine) drainTasks() error {
	var late []string
	for _, t := range drain(&e.mu, e.tasks, func(t *task) <-chan struct{} { return t.done }) {
		late = append(late, t.name)
		e.taskFailed(t.name, "ignored Close for "+drainLimit.String())
	}
	if len(late) == 0 {
		return nil
	}
	slices.Sort(late)
	return fmt.Errorf("tasks %q ignored Close for %s: %w", late, drainLimit, context.DeadlineExceeded)
}

// drainLimit is how long Close waits for the caller's code: tasks, and a Track's function.
const drainLimit = 3 * time.Second

// drain waits for all that is running, a set that mu guards, and returns what outlasts
// [drainLimit].
func drain[T comparable](mu *sync.Mutex, running map[T]bool, done func(T) <-chan struct{}) []T {
	mu.Lock()
	all := slices.Collect(maps.Keys(running))
	mu.Unlock()
	deadline := time.Now().Add(drainLimit)
	return slices.DeleteFunc(all, func(t T) bool { return wait.Within(time.Until(deadline), done(t)) })
}
