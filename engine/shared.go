package engine

import (
	"context"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// A closed instance that has left a back end running for its users is in the shared
// ledger. Its keeper stays to end it, and only if that is gone does it fall to a reap.

// unwatched reports whether a shared back end has no keeper that will end it.
func (in entry) unwatched(sys system) bool {
	if in.owner == Foreign {
		return false
	} else if !in.run.Place.SamePIDs(sys.place()) {
		return true
	}
	keeper, err := platform.Reread(sys.table(), in.Cleanup.Keeper)
	return err != nil || keeper.Ended
}

// forsaken reports whether these processes of a shared back end have neither keeper nor user.
func (in entry) forsaken(sys system, processes []events.Process) bool {
	return in.unwatched(sys) && !slices.ContainsFunc(processes, func(p events.Process) bool { return p.Spared == events.SparedShared })
}

// unused lists the shared back ends that a reap is to end.
func (r *listing) unused(sys system, filter Filter) (found []entry) {
	for _, in := range r.shared {
		if filter.matches(in.Scope, in.Server) && in.unwatched(sys) {
			status, _ := in.status(sys) // what cannot be read is not abandoned
			if in.unused = status.Abandoned; in.unused {
				found = append(found, in)
			}
		}
	}
	return found
}

// endShared ends a shared back end. A stop does so under its users; a reap leaves what has any.
func (r *reaper) endShared(ctx context.Context) (Reaping, error) {
	if r.owner == Foreign {
		return r.stopOthers(ctx, StopRequest{}) // which refuses
	}
	if why := whyUnseen(r.run.Place, r.eng.sys.place()); why != "" {
		return r.closeShared(events.Event{Kind: events.Reaped, Evidence: events.EvidenceUnverified, Reason: why})
	}
	tree := treeOf(r.eng.sys, r.run, r.Instance)
	if !r.unused {
		r.actor = events.ActorOutside
		tree.IgnoreUsers()
	}
	return r.closeShared(tree.End(ctx, false, func(step events.Event) {
		if step.Kind == events.KillSent {
			r.record(step)
		}
	}))
}

func (r *reaper) closeShared(closing events.Event) (Reaping, error) {
	if r.result.note(closing); closing.Kind == events.ReapFailed {
		return r.result, survivorsError(r.Scope, r.Server, closing.Reason)
	}
	if !closing.Shares() {
		closing.Kind = events.SharedEnded
		_ = r.eng.waitDurable(r.post(closing)) // the log keeps trying
	}
	return r.result, nil
}

// awaitKeeper waits for the end of an abandoned instance's keeper, or for its account:
// one that has left a back end running stays on.
func (r *reaper) awaitKeeper(ctx context.Context, tree *platform.Tree) error {
	for {
		moment, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		err := tree.AwaitKeeper(moment)
		timedOut := moment.Err() != nil
		cancel()
		if err == nil || !timedOut || ctx.Err() != nil || !r.stillOpen(ctx) {
			return err
		}
	}
}
