package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// claimRetry reports whether an instance is worth a reap that nobody asked for. All who share
// the state directory go by one note of when a stuck one last had such a reap.
func (in entry) claimRetry(sys system) bool {
	if in.State != projector.Stuck {
		return true
	}
	if lifecycle.RetryDue(in.StuckSince, sys.lastTry(retryNote(in.ID)), time.Now()) {
		sys.noteTry(retryNote(in.ID))
		return true
	}
	// Somebody may have ended what we could not. Of a container, only its engine can tell.
	survives := func(p events.Process) bool {
		now, err := platform.Reread(sys.table(), p.Identity)
		return p.Spared == "" && !errors.Is(err, platform.ErrGone) && !now.Ended
	}
	return len(in.Survivors) > 0 && in.run.Place.SamePIDs(sys.place()) && !slices.ContainsFunc(in.Survivors, survives)
}

// unchanged reports whether another attempt at a stuck instance found what the last did.
func (r *reaper) unchanged(closing events.Event) bool {
	same := func(a, b events.Process) bool { return a.Same(b.Identity) }
	ended := func(p events.Process) bool {
		return !slices.ContainsFunc(closing.Processes, func(survivor events.Process) bool { return same(p, survivor) })
	}
	return closing.Kind == events.ReapFailed && closing.Reason == r.Reason && slices.EqualFunc(closing.Processes, r.Survivors, same) &&
		!slices.ContainsFunc(r.heldBack, func(step events.Event) bool {
			return step.Kind == events.ContainersRemoved || step.Kind == events.KillSent && slices.ContainsFunc(step.Processes, ended)
		})
}

// Forget closes an instance that is stuck, or that belongs to another host, on the caller's
// word that it is no longer mcplc's concern. It signals nothing, and is recorded as
// unverified. It also takes a shared back end that no keeper here watches. For any other
// instance it fails with [ErrInvalid].
func (e *Engine) Forget(ctx context.Context, id events.InstanceID) (Reaping, error) {
	if err := e.enter(); err != nil {
		return Reaping{}, err
	}
	defer e.calls.Done()
	var result Reaping
	var refusal error
	err := e.log.Update(ctx, func(emit store.Emit) error {
		in, open := e.ledgers.Instance(id)
		kind := events.Reaped
		if !open {
			in, open = e.ledgers.Shared(id)
			kind = events.SharedEnded
		}
		run := runOf(e.ledgers, in)
		switch {
		case !open:
			refusal = fmt.Errorf("%w: instance %s is not open", ErrInvalid, id)
		case !(entry{Instance: in, run: run, owner: liveness(e.sys, run)}).forgettable(e.sys):
			refusal = fmt.Errorf("%w: %s is %s, not stuck or of another host; stop or reap it instead", ErrInvalid, subjectOf(in).label(), in.State)
		default:
			closing := subjectOf(in).about(events.Event{
				Kind: kind, Actor: events.ActorOutside, By: e.Run(), Evidence: events.EvidenceUnverified,
				Reason: "it was forgotten on request, and may still run",
			})
			e.recordRun(emit)
			emit(closing)
			result = reapingOf(in)
			result.note(closing)
		}
		return nil
	})
	if err != nil {
		return Reaping{}, logError(err)
	} else if refusal == nil {
		e.dropStuck(id)
	}
	return result, refusal
}

func (in entry) forgettable(sys system) bool {
	return in.State == projector.Stuck || in.owner == Foreign || in.State == projector.Shared && in.unwatched(sys)
}

// dropStuck forgets what is known outside the log of an instance that has been closed.
func (e *Engine) dropStuck(id events.InstanceID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stuck = slices.DeleteFunc(e.stuck, func(s *Server) bool { return s.id == id })
}
