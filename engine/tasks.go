package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store"
)

type task struct {
	name string
	done chan struct{}
}

// Go runs a task that the engine owns, such as a server's reconnect loop. Its context
// ends when Close begins, and the log stays open until it returns or 3 s have passed.
// Its error or panic goes to the log and the logger, and harms nothing else.
func (e *Engine) Go(name string, run func(context.Context) error) error {
	if name == "" || run == nil {
		return fmt.Errorf("%w: a task needs a name and a function", ErrInvalid)
	}
	t := &task{name, make(chan struct{})}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return ErrClosed
	}
	e.tasks[t] = true
	go func() {
		defer func() {
			if p := recover(); p != nil {
				e.taskFailed(name, fmt.Sprint("panicked: ", p), slog.String("stack", string(debug.Stack())))
			}
			e.mu.Lock()
			defer e.mu.Unlock()
			delete(e.tasks, t)
			close(t.done)
		}()
		if err := run(e.life); err != nil && (e.life.Err() == nil || !errors.Is(err, context.Canceled) && !errors.Is(err, ErrClosed)) {
			e.taskFailed(name, "failed: "+err.Error())
		}
	}()
	return nil
}

func (e *Engine) taskFailed(name, what string, attrs ...slog.Attr) {
	what = clip(e.redactor.Text(what), 1024)
	e.notices.say(slog.LevelError, fmt.Sprintf("task %q %s", name, what), attrs...)
	failed := events.Event{Kind: events.TaskFailed, Time: time.Now(), Run: e.Run(), Task: name, Reason: what}
	e.log.Post(func(emit store.Emit) { emit(failed) })
}

func (e *Engine) drainTasks() error {
	var deaf []string
	for _, t := range drain(&e.mu, e.tasks, func(t *task) <-chan struct{} { return t.done }) {
		deaf = append(deaf, t.name)
		e.taskFailed(t.name, "ignored Close for "+drainLimit.String())
	}
	if len(deaf) == 0 {
		return nil
	}
	slices.Sort(deaf)
	return fmt.Errorf("tasks %q ignored Close for %s: %w", deaf, drainLimit, context.DeadlineExceeded)
}
