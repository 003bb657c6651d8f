package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// reaper ends one instance that is not this engine's to supervise.
type reaper struct {
	entry
	eng    *Engine
	actor  events.Actor
	result Reaping
}

func (e *Engine) newReaper(in entry, actor events.Actor) *reaper {
	return &reaper{entry: in, eng: e, actor: actor, result: reapingOf(in.Instance)}
}

// ladderLimit is the longest that somebody's whole ladder should take.
func (r *reaper) ladderLimit() time.Duration { return 2*r.Cleanup.Grace + platform.KillLimit }

// recover ends an abandoned instance. It may be killed at any point: the instance stays
// open until its tree was seen empty, and the next reaper starts over. Once
// interest ends, it leaves the instance to a keeper or another reaper that is at work.
func (r *reaper) recover(ctx, interest context.Context) (Reaping, error) {
	waiting, leave := context.WithCancel(ctx)
	defer leave()
	defer context.AfterFunc(interest, leave)()
	// The lock only saves work. Without it, on a full disk or behind a frozen reaper,
	// every signal still needs its proof and the log still closes the instance once.
	patience, cancel := context.WithTimeout(waiting, 2*r.ladderLimit())
	defer cancel()
	if unlock, err := r.eng.sys.lock(patience, reapLock(r.ID)); err == nil {
		defer func() { unlock(r.result.Reason == "") }()
	} else if errors.Is(err, context.Canceled) && interest.Err() != nil {
		return r.result, nil
	}
	if !r.stillOpen(ctx) {
		return r.result, nil
	}
	if why := whereabouts(r.run.Place, r.eng.sys.place()); why != "" {
		return r.close(events.Event{Kind: events.Reaped, Evidence: events.EvidenceUnverified, Reason: why})
	}
	defer r.collectChildren()
	if tree := treeOf(r.eng.sys, r.run, r.Instance); tree.WakeKeeper() {
		if r.Leader.PID == 0 {
			// It may be about to start the command, which no hurry must overtake.
			starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = tree.AwaitKeeper(starting)
		}
		patience, cancel := context.WithTimeout(waiting, r.ladderLimit())
		defer cancel()
		// If it is stuck, we take over.
		if errors.Is(tree.AwaitKeeper(patience), context.Canceled) && interest.Err() != nil {
			return r.result, nil
		}
	}
	// The keeper's account may be the only record of what it could not kill.
	if r.Cleanup.Keeper.PID != 0 && !r.stillOpen(ctx) {
		return r.result, nil
	}
	tree := treeOf(r.eng.sys, r.run, r.Instance)
	closing := tree.End(ctx, r.fate == Dead, r.record)
	if closing.Kind == events.Reaped {
		tree.KillKeeper(ctx, r.record)
	}
	return r.close(closing)
}

// stillOpen rereads the instance, which others may have dealt with meanwhile. If the
// log cannot be read, what was read before still proves as much as it did.
func (r *reaper) stillOpen(ctx context.Context) bool {
	open := true
	_ = r.eng.log.View(context.WithoutCancel(ctx), func() {
		var in projector.Instance
		if in, open = r.eng.ledgers.Instance(r.ID); open {
			r.Instance = in
		}
	})
	return open
}

// collectChildren removes the zombies that an owner inherits from itself by an exec.
func (r *reaper) collectChildren() {
	if r.fate == Dead && r.run.Owner.Same(r.eng.started.Owner.Identity) {
		r.eng.sys.collect(r.Cleanup.Keeper)
		if r.Fingerprint != "" { // an adopted child's status is not ours to take
			r.eng.sys.collect(r.Leader.Identity)
		}
	}
}

func (r *reaper) close(closing events.Event) (Reaping, error) {
	closing = sweepUp(r.eng.sys, r.ID, r.Cleanup, closing, r.record)
	leaderLives := slices.ContainsFunc(closing.Processes, func(p events.Process) bool { return p.Same(r.Leader.Identity) })
	if r.Leader.PID != 0 && !leaderLives && closing.Evidence != events.EvidenceUnverified {
		r.post(events.Event{Kind: events.Exited, Time: closing.Time, PID: r.PID, Reason: "nobody saw it end; it was gone by this time"})
	}
	_ = r.eng.settle(r.post(closing)) // the log keeps trying
	if closing.Kind == events.ReapFailed {
		return r.result, survivorsError(r.Scope, r.Server, closing.Reason)
	}
	r.eng.mu.Lock()
	defer r.eng.mu.Unlock()
	r.eng.stuck = slices.DeleteFunc(r.eng.stuck, func(s *Server) bool { return s.id == r.ID })
	return r.result, nil
}

func (r *reaper) record(step events.Event) { r.post(step) }

func (r *reaper) post(e events.Event) <-chan error {
	e = subjectOf(r.Instance).about(e)
	if e.Actor = r.actor; r.Run != r.eng.Run() {
		e.By = r.eng.Run()
	}
	r.result.note(e)
	r.eng.notices.step(e)
	return r.eng.log.Post(func(emit store.Emit) {
		if news(r.eng.ledgers, e) {
			emit(e)
		}
	})
}

// news reports whether an event from another process than the owner adds to the record.
// A signal always does, even if somebody closed the instance before it was recorded.
func news(l *projector.Ledgers, e events.Event) bool {
	in, open := l.Instance(e.Instance)
	switch e.Kind {
	case events.KillSent, events.ContainersRemoved:
		return true
	case events.Spawned:
		return open && in.Leader.PID == 0
	case events.Exited:
		return open && !in.Exited
	case events.OrphanDetected:
		return open && in.State != projector.Stuck
	}
	return open
}
