package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// StopInstances stops instances whichever process owns them, as mcplc stop does. It is
// recorded as asked for and causes no cooldown. Another run's instance starts at
// SIGTERM, since only its owner can close its stdin. One that is over is skipped.
func (e *Engine) StopInstances(ctx context.Context, ids ...events.InstanceID) ([]Reaping, error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.calls.Done()
	return e.endWhere(ctx, func(in entry) bool { return slices.Contains(ids, in.ID) })
}

// stopOthers stops an instance of a live run. The reason is committed first, so that
// the owner takes the exit for no failure. The closing is left to the owner too, which
// has the status and the keeper's word.
func (r *reaper) stopOthers(ctx context.Context) (Reaping, error) {
	if r.fate == Foreign || !r.run.Place.SamePIDs(r.eng.sys.place()) {
		r.result.Reason = fmt.Sprintf("it runs on host %s, or in another PID namespace; stop it from there", r.run.Place.Host)
		return r.result, survivorsError(r.Scope, r.Server, r.result.Reason)
	}
	asked := events.Event{Kind: events.StopRequested, Cause: events.CauseRequested}
	if platform.HasSignals {
		asked.Signal = events.SIGTERM
	}
	logErr := r.eng.settle(r.post(asked))
	if !r.stillOpen(ctx) {
		return r.result, nil
	}
	tree := treeOf(r.eng.sys, r.run, r.Instance)
	tree.WakeKeeper()
	closing := tree.End(ctx, false, r.record)
	closing = sweepUp(r.eng.sys, r.ID, r.Cleanup, closing, r.record)
	if r.result.note(closing); closing.Kind == events.ReapFailed {
		return r.result, survivorsError(r.Scope, r.Server, closing.Reason)
	}
	// No process can be waited on for the owner's record, so this one wait polls.
	for pause := time.Millisecond; logErr == nil && pause < 2*time.Second && r.stillOpen(ctx); pause *= 2 {
		if within(pause, ctx.Done()) {
			break
		}
	}
	return r.result, logErr
}
