package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// Filter narrows a call to some servers. The zero value matches all.
type Filter struct {
	// Scope is a pointer because the empty scope is a scope too.
	Scope *string
	// Server is a name, in any scope unless Scope is set.
	Server string
}

func (f Filter) matches(scope, server string) bool {
	return (f.Scope == nil || *f.Scope == scope) && (f.Server == "" || f.Server == server)
}

// ReapOptions say what to reap. The zero value takes all orphans and nothing else.
type ReapOptions struct {
	Filter
	// Active also stops this engine's running servers.
	Active bool
	// DryRun only reports: it signals nothing and records nothing.
	DryRun bool
}

// Reap ends what dead runs left, and what earlier attempts could not. Without
// [ReapOptions.Active] it touches nothing that a live run has, so it is safe at any
// time. One instance's failure does not stop the others; the error names them all.
func (e *Engine) Reap(ctx context.Context, opts ReapOptions) ([]Reaping, error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.calls.Done()
	return e.reap(ctx, context.Background(), opts)
}

func (e *Engine) recoverAll(ctx, interest context.Context) {
	// Survivors have been warned of one by one.
	if _, err := e.reap(ctx, interest, ReapOptions{}); errors.Is(err, ErrLog) {
		e.notices.say(slog.LevelWarn, "recovery: "+err.Error())
	}
}

func (e *Engine) takeRoll(ctx context.Context) (r *roll, err error) {
	if err := e.log.View(context.WithoutCancel(ctx), func() { r = copyRoll(e.ledgers) }); err != nil {
		return nil, logError(err)
	}
	r.fates[runLock(e.Run())] = Live
	r.call(e.sys)
	return r, nil
}

// reap takes an interest as [reaper.recover] does.
func (e *Engine) reap(ctx, interest context.Context, opts ReapOptions) ([]Reaping, error) {
	r, err := e.takeRoll(ctx)
	if err != nil {
		return nil, err
	}
	var chosen []entry
	var owners sync.WaitGroup
	for _, in := range r.entries {
		switch {
		case !opts.matches(in.Scope, in.Server):
		case in.abandoned(), opts.Active && in.Run == e.Run():
			chosen = append(chosen, in)
		case in.fate == Live && leaderless(in.Instance) && opts.Server != "" && !opts.DryRun:
			// Only a caller that names the server needs it gone, rather than on its way.
			owners.Go(func() { e.awaitOwner(ctx, in.run, in.Instance) })
		}
	}
	if opts.DryRun {
		return each(chosen, func(in entry) (Reaping, error) {
			status, err := in.status(e.sys)
			return status.DryRun(), err
		})
	}
	reapings, err := e.endAll(ctx, interest, r, chosen)
	owners.Wait()
	if opts.Filter == (Filter{}) {
		e.tidy(r)
	}
	return reapings, err
}

// endWhere ends the open instances that match.
func (e *Engine) endWhere(ctx context.Context, matches func(entry) bool) ([]Reaping, error) {
	r, err := e.takeRoll(ctx)
	if err != nil {
		return nil, err
	}
	return e.endAll(ctx, context.Background(), r, slices.DeleteFunc(r.entries, func(in entry) bool { return !matches(in) }))
}

// endAll ends instances at once, whoever owns them, and records the crashes that the
// roll has found.
func (e *Engine) endAll(ctx, interest context.Context, r *roll, chosen []entry) ([]Reaping, error) {
	defer e.recordCrashes(r)()
	return each(chosen, func(in entry) (Reaping, error) {
		switch {
		case in.abandoned():
			return e.newReaper(in, events.ActorRecovery).recover(ctx, interest)
		case in.Run == e.Run():
			return e.stopOwn(ctx, in)
		}
		return e.newReaper(in, events.ActorOutside).stopOthers(ctx)
	})
}

// recordCrashes posts the crash of each dead run, and returns a function that waits
// for the record.
func (e *Engine) recordCrashes(r *roll) (wait func()) {
	var dead []events.RunID
	for _, run := range r.Runs {
		if run.State == projector.RunOpen && r.fate(e.sys, run) == Dead {
			dead = append(dead, run.ID)
		}
	}
	if len(dead) == 0 {
		return func() {}
	}
	posted := e.log.Post(func(emit store.Emit) {
		for _, id := range dead {
			if run, _ := e.ledgers.Run(id); run.State == projector.RunOpen {
				emit(events.Event{
					Kind: events.RunCrashed, Run: id, PID: run.PID, LastSeen: run.LastSeen,
					Actor: events.ActorRecovery, By: e.Run(), Reason: whereabouts(run.Place, e.sys.place()),
				})
			}
		}
	})
	return func() {
		if e.settle(posted) == nil {
			for _, id := range dead {
				e.sys.removeLock(runLock(id))
			}
		}
	}
}

// whereabouts says why a run's processes cannot be seen from here, if they cannot.
func whereabouts(there, here events.Place) string {
	switch {
	case there.SamePIDs(here):
		return ""
	case there.Boot == "":
		return "the log has lost where it ran"
	case there.Boot != here.Boot:
		return "it ran before the last boot"
	}
	return "it ran in another PID namespace"
}

func (e *Engine) tidy(r *roll) {
	e.forgetOldFailures(r.View)
	inUse := map[string]bool{}
	for lock := range r.fates {
		inUse[lock] = true
	}
	for _, in := range r.entries {
		inUse[reapLock(in.ID)] = true
	}
	e.sys.tidy(inUse)
}

// each does something to all the instances at once.
func each(entries []entry, do func(entry) (Reaping, error)) ([]Reaping, error) {
	reapings, errs := make([]Reaping, len(entries)), make([]error, len(entries))
	var all sync.WaitGroup
	for i, in := range entries {
		all.Go(func() { reapings[i], errs[i] = do(in) })
	}
	all.Wait()
	return reapings, errors.Join(errs...)
}

func (e *Engine) stopOwn(ctx context.Context, in entry) (Reaping, error) {
	reaping, s := reapingOf(in.Instance), e.server(in.ID)
	if s == nil {
		return reaping, nil
	}
	err := s.Stop(ctx)
	for _, step := range s.story() {
		reaping.note(step)
	}
	return reaping, err
}
