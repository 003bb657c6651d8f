package tree

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

var refusalReasons = map[events.Refusal]string{
	events.RefusedReused:    "the recorded pid belongs to another process now",
	events.RefusedUnproven:  "it has the recorded group or sid, but nothing proves that it is ours",
	events.RefusedProtected: "it is pid 1, or the reaper's own ancestor, self or child",
	events.RefusedDenied:    "permission denied; end it as root, then run 'mcplc reap'",
	events.RefusedSpared:    "it belongs to the person, not the server",
	events.RefusedShared:    "it serves a process outside the tree, and ends when its last user has left",
}

// send signals each member by pid, and returns those that it reached.
func (l *ladder) send(members Members, signals ...events.Signal) (hit Members, unsupported error) {
	refused := map[events.Refusal][]events.Process{}
	for _, m := range members {
		if m.Protected {
			refused[events.RefusedProtected] = append(refused[events.RefusedProtected], m.Process())
			continue
		}
		switch err := l.signal(m, signals...); {
		case err == nil:
			hit = append(hit, m)
			delete(l.signalErrors, m.Identity)
		case errors.Is(err, errors.ErrUnsupported):
			return nil, err
		case errors.Is(err, errReused):
			l.forget(m) // or its successor could pass for it by hiding
			refused[events.RefusedReused] = append(refused[events.RefusedReused], m.Process())
		case errors.Is(err, ErrDenied):
			refused[events.RefusedDenied] = append(refused[events.RefusedDenied], m.Process())
		case !errors.Is(err, ErrGone):
			l.signalErrors[m.Identity] = err
		}
	}
	for _, why := range []events.Refusal{events.RefusedProtected, events.RefusedReused, events.RefusedDenied} {
		l.refuse(why, refused[why])
	}
	return hit, nil
}

func (t *Tree) forget(m Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known[m.PID].Identity == m.Identity {
		delete(t.known, m.PID)
	}
}

// signal verifies a process and signals it. Only the first signal has to arrive.
func (t *Tree) signal(m Member, signals ...events.Signal) error {
	if m.PID <= 1 {
		return ErrDenied
	}
	h, err := pinSame(t.table, m.Identity)
	if errors.Is(err, ErrHidden) {
		h, err = t.pinProven(m)
	}
	if err != nil {
		return err
	}
	defer h.Close()
	if h.Info().Ended {
		return ErrGone
	}
	if err := h.Signal(signals[0]); err != nil {
		return err
	}
	for _, sig := range signals[1:] {
		_ = h.Signal(sig) // the first may have ended it
	}
	return nil
}

// WakeKeeper continues the keeper in case it was stopped, and reports whether it lives.
func (t *Tree) WakeKeeper() bool {
	keeper := t.claim.Cleanup.Keeper
	if keeper.PID == 0 {
		return false
	}
	return t.signal(Member{Info: Info{Identity: keeper}}, events.SIGCONT) == nil
}

// AwaitKeeper returns nil once the keeper is gone.
func (t *Tree) AwaitKeeper(ctx context.Context) error {
	return Await(ctx, t.table, t.claim.Cleanup.Keeper)
}

// KillKeeper ends a keeper that did not end by itself. It goes last, after
// [Tree.End], because it is the proof for all below it.
func (t *Tree) KillKeeper(ctx context.Context, record Record) {
	keeper, err := Reread(t.table, t.claim.Cleanup.Keeper)
	if err != nil || slices.ContainsFunc(t.table.Lineage(), func(a Info) bool { return a.Same(keeper.Identity) }) {
		return
	}
	l, at := t.newLadder(record), time.Now()
	hit, _ := l.send(Members{{Info: keeper, Proof: events.ProofRecorded}}, events.SIGKILL)
	l.noteSent(at, events.SIGKILL, hit)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), KillLimit)
	defer cancel()
	_ = t.AwaitKeeper(ctx) // it holds nothing any more
}

func (l *ladder) noteSent(at time.Time, sig events.Signal, hit Members) {
	l.noteDetachedEnded(hit)
	if len(hit) > 0 {
		l.record(events.Event{Kind: events.KillSent, Time: at, Signal: sig, PID: hit[0].PID, PGID: hit[0].PGID, Processes: hit.Processes()})
	}
}

// noteOrphans records, once, what outlived the owner or the leader.
func (l *ladder) noteOrphans(s *snapshot) {
	targets := s.members.targets()
	led := slices.ContainsFunc(targets, func(m Member) bool { return m.Same(l.claim.Leader.Identity) })
	if l.orphaned || len(targets) == 0 || led && !l.ownerDied {
		return
	}
	l.orphaned = true
	cause := events.CauseLeaderExited
	if l.ownerDied {
		cause = events.CauseOwnerDied
	}
	l.record(events.Event{Kind: events.OrphanDetected, Time: time.Now(), Cause: cause, Processes: targets.Processes()})
}

func (l *ladder) noteStrangers(s *snapshot) {
	l.refuse(events.RefusedReused, s.reused)
	l.refuse(events.RefusedUnproven, s.unproven)
}

// refuse records that processes were left alone, each only once for each reason.
func (l *ladder) refuse(why events.Refusal, processes []events.Process) {
	var fresh []events.Process
	for _, p := range processes {
		if l.refused[p.Identity] != why && len(fresh) < maxListed {
			fresh = append(fresh, p)
		}
		l.refused[p.Identity] = why
	}
	if len(fresh) > 0 {
		l.record(events.Event{
			Kind: events.KillRefused, Time: time.Now(), Refusal: why, Reason: refusalReasons[why],
			PID: fresh[0].PID, Processes: fresh,
		})
	}
}
