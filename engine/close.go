package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store"
)

// Close stops what is left, cancels the engine's tasks and waits up to 3 s for them,
// ends the run and closes the log. It leaves cooldowns in force. The error names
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
	e.end()
	var tasksErr error
	var draining sync.WaitGroup
	draining.Go(func() { tasksErr = e.drainTasks() })
	hurry, deadline, cancel := e.shutdownClock(context.Background())
	defer cancel()
	context.AfterFunc(hurry, e.hurry.give)
	stuck := e.stuckServers()
	var stuckErr error
	draining.Go(func() { stuckErr = e.retry(hurry, stuck) })
	trackErr := e.drainTracking()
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
	if e.flush(ctx) != nil {
		var errs []error
		for _, s := range stuck {
			errs = append(errs, s.err)
		}
		return errors.Join(errs...)
	}
	for _, s := range stuck {
		s.release() // or the reaper would wait for our own keeper
	}
	_, err := e.endWhere(ctx, func(in entry) bool {
		return in.abandoned() && slices.ContainsFunc(stuck, func(s *Server) bool { return s.id == in.ID })
	})
	return err
}
