package engine

import (
	"context"
	"io"
	"log/slog"

	"github.com/mcplc/mcplc/engine/internal/private"
)

func init() {
	private.Of = func(eng io.Closer) private.Engine {
		e := eng.(*Engine)
		return private.Engine{
			Dir: e.opts.Dir, Client: e.opts.Client, ClientPID: e.opts.ClientPID,
			Environ: func(env, allowEnv []string, dir string) []string {
				return Spec{Env: env, AllowEnv: allowEnv, Dir: dir}.environ("")
			},
			Warn:           func(scope, name, message string) { e.notices.say(slog.LevelWarn, label(scope, name)+" "+message) },
			RecordUnserved: e.recordUnserved,
			RecordWait:     e.recordWait,
			UntilShutdown:  e.untilShutdown,
		}
	}
}

// waiter is somebody who may yet start a server, and must not if its scope is shut down first.
type waiter struct {
	scope  string
	cancel context.CancelCauseFunc
}

func (e *Engine) untilShutdown(scope string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.Background())
	w := &waiter{scope, cancel}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiters[w] = true
	if e.closed {
		cancel(ErrClosed)
	} else if e.draining[scope] > 0 {
		cancel(ErrStopped)
	}
	return ctx, func() {
		cancel(nil)
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.waiters, w)
	}
}

func (e *Engine) cancelWaiters(cause error, inScope func(string) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for w := range e.waiters {
		if inScope(w.scope) {
			w.cancel(cause)
		}
	}
}
