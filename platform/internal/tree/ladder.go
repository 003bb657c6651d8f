package tree

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
)

// KillLimit bounds the last rung. A process that outlasts SIGKILL for this long is
// stuck in the kernel, and is left to the next reap.
const KillLimit = 5 * time.Second

// keeperLag is how long the keeper's word is awaited before looking for ourselves.
const keeperLag = 20 * time.Millisecond

// maxScans is how many scans one look spends on a tree whose processes come and go.
const maxScans = 6

// Record takes the account of a ladder, an event for each step once it is done. The
// events lack the ids of their run and instance. It must not block.
type Record = func(events.Event)

// ladder is the state of one attempt to end a tree.
type ladder struct {
	*Tree
	record       Record
	ownerDied    bool
	orphaned     bool
	refused      map[events.Identity]events.Refusal
	signalErrors map[events.Identity]error // why the last signal was not sent
	// only, if not nil, is the part of the tree that is to end for now.
	only map[events.Identity]bool
	// leftToKeeper holds the members that were shared, with a wrapper's keeper among them, when the
	// wrappers were last looked for. They stay spared for this ladder. Otherwise, if their last
	// user left meanwhile, the ladder would end them in that keeper's place.
	leftToKeeper map[events.Identity]bool
}

func (t *Tree) newLadder(record Record) *ladder {
	return &ladder{Tree: t, record: record, refused: map[events.Identity]events.Refusal{}, signalErrors: map[events.Identity]error{}}
}

// Ask is the ladder's first rung, and [Tree.End] the rest. It closes the leader's stdin,
// or sends a signal instead, and reports whether the leader then ended within the grace.
// SIGTERM is the next rung's, and skips this one. The end of ctx cuts it short.
func (t *Tree) Ask(ctx context.Context, sig events.Signal, closeStdin func(), leaderGone <-chan struct{}, record Record) (ended bool) {
	switch {
	case t.claim.Cleanup.Host:
		return t.awaitServers(ctx)
	case sig == events.SIGTERM || wait.Closed(leaderGone):
		return wait.Closed(leaderGone)
	case sig == "":
		closeStdin()
	default:
		t.Signal(sig, record)
	}
	select {
	case <-leaderGone:
	case <-time.After(t.leadersGrace()):
	case <-ctx.Done():
	}
	return wait.Closed(leaderGone)
}

// SetPatience gives the leader so long at each rung, if that is more than the grace. The
// rest of the tree then has the grace from the leader's end.
func (t *Tree) SetPatience(limit time.Duration) { t.patience.Store(int64(limit)) }

func (t *Tree) leadersGrace() time.Duration {
	return max(t.claim.Cleanup.Grace, time.Duration(t.patience.Load()))
}

// Signal sends one signal to the whole tree.
func (t *Tree) Signal(sig events.Signal, record Record) {
	l := t.newLadder(record)
	s, _ := t.snapshot(t.scan) // End looks again, and reports what cannot be read
	l.ask(s.members.targets(), sig)
}

// MarkSignalled says that another process is climbing the ladder too. [Tree.End] then sends no
// SIGTERM of its own, since many programs take a second one to mean "abort".
func (t *Tree) MarkSignalled() { t.signalled.Store(true) }

// End climbs the ladder from SIGTERM: it waits up to the grace for the whole tree,
// then sends SIGKILL until nothing is left. A ctx that ends skips to SIGKILL.
// It returns the closing event, Reaped or ReapFailed, for the caller to record.
func (t *Tree) End(ctx context.Context, ownerDied bool, record Record) events.Event {
	l := t.newLadder(record)
	l.ownerDied, l.orphaned = ownerDied, t.signalled.Load()
	return l.end(ctx)
}

func (l *ladder) end(ctx context.Context) events.Event {
	if l.claim.Cleanup.Host {
		l.awaitWrappers(ctx)
	}
	closing, ok := l.terminate(ctx)
	if !ok {
		closing = l.kill(context.WithoutCancel(ctx))
	}
	if box := l.box(); box != nil && closing.Kind == events.Reaped {
		box.Release()
	}
	closing.Time = time.Now()
	return closing
}

// terminate sends SIGTERM once to each member, also to those that turn up meanwhile.
func (l *ladder) terminate(ctx context.Context) (closing events.Event, emptied bool) {
	var deadline time.Time
	asked := map[events.Identity]bool{}
	for {
		s, closing, emptied := l.look()
		if emptied {
			return closing, true
		}
		if len(asked) == 0 {
			l.noteOrphans(s)
			l.WakeKeeper()
		}
		targets := s.members.targets()
		fresh := targets.where(func(m Member) bool { return !asked[m.Identity] && !l.signalled.Load() })
		for _, m := range fresh {
			asked[m.Identity] = true
		}
		supported := l.ask(fresh, events.SIGTERM)
		if !supported || l.allRefused(targets) {
			return events.Event{}, false
		}
		if deadline.IsZero() { // a slow first look must not be at the tree's expense
			deadline = time.Now().Add(l.leadersGrace())
		}
		if leader := targets.where(func(m Member) bool { return m.Same(l.claim.Leader.Identity) }); len(leader) == 0 {
			if soon := time.Now().Add(l.claim.Cleanup.Grace); soon.Before(deadline) {
				deadline = soon
			}
		} else if l.leadersGrace() > l.claim.Cleanup.Grace {
			targets = leader
		}
		inTime := l.await(ctx, deadline, targets)
		if !inTime {
			return events.Event{}, false
		}
	}
}

// allRefused reports whether all that is left has been refused, so that no wait can help.
func (l *ladder) allRefused(targets Members) bool {
	return len(targets) > 0 && len(targets.where(l.signallable)) == 0
}

// ask sends a signal that can be caught, then SIGCONT so that a stopped process gets
// to handle it. It reports whether the system has such a signal.
func (l *ladder) ask(targets Members, sig events.Signal) (supported bool) {
	at := time.Now()
	hit, err := l.send(targets, sig, events.SIGCONT)
	l.noteSent(at, sig, hit)
	return !errors.Is(err, errors.ErrUnsupported)
}

// await waits for the members to end, and reports whether there is time left. With
// none to wait for, it leaves the keeper a moment to speak.
func (l *ladder) await(ctx context.Context, deadline time.Time, members Members) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	// A member that cannot be read cannot be waited for, and must not make us spin.
	cutShort := slices.ContainsFunc(members, func(m Member) bool { return Await(ctx, l.table, m.Identity) != nil })
	if l.emptied != nil || len(members) == 0 || cutShort {
		lag := time.NewTimer(keeperLag)
		defer lag.Stop()
		select {
		case <-l.emptied:
		case <-lag.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// look surveys the tree, and returns the closing event if it is empty, or if nothing more
// can be done about what it may hide.
func (l *ladder) look() (s *snapshot, closing events.Event, emptied bool) {
	// A scan is not one instant and can miss a process whose parent ends during it, so
	// it takes two quiet ones in a row to show that nothing is there.
	for scans, quiet := 1, 0; ; scans++ {
		select {
		case <-l.emptied:
			return nil, events.Event{Kind: events.Reaped, Evidence: events.EvidenceKeeper}, true
		default:
		}
		s, err := l.snapshot(l.scan)
		l.noteStrangers(s)
		spared := s.members.spared()
		unseen := l.emptied != nil && s.adoptingKeeper() && len(spared) == 0
		if err != nil || unseen || len(s.members.targets()) > 0 || s.unstable && scans >= maxScans {
			return s, events.Event{}, false
		}
		// The first scan began after the last wait, so what it finds ended is no news.
		quiet++
		if s.unstable && scans > 1 {
			quiet = 0
		}
		if quiet == 2 && l.only != nil {
			return s, events.Event{}, true // the rest is still to come
		}
		if quiet == 2 {
			if why := s.hiddenSuspects(); why != "" {
				return s, events.Event{Kind: events.ReapFailed, Reason: why}, true
			}
			closing = events.Event{Kind: events.Reaped, Evidence: events.EvidenceScan, Processes: spared.Processes()}
			if s.box != nil {
				_, closing.Evidence = s.box.Terms()
			}
			l.refuse(events.RefusedSpared, spared.where(func(m Member) bool { return m.Spared != events.SparedShared }).Processes())
			l.refuse(events.RefusedShared, spared.shared().Processes())
			return s, closing, true
		}
	}
}

func (l *ladder) failure(s *snapshot) events.Event {
	survivors := s.members.targets()
	e := events.Event{Kind: events.ReapFailed, Processes: survivors.Processes()}
	switch {
	case len(survivors) > 0:
		why := "outlived SIGKILL"
		if !l.signallable(survivors[0]) {
			why = "was not signalled: " + refusalReasons[l.refused[survivors[0].Identity]]
		} else if err := l.signalErrors[survivors[0].Identity]; err != nil {
			why = "was not signalled: " + err.Error()
		}
		e.Reason = fmt.Sprintf("pid %d (%s) %s", survivors[0].PID, survivors[0].Name, why)
		if len(survivors) > 1 {
			e.Reason += fmt.Sprintf("; %d more survive", len(survivors)-1)
		}
	case s.err != nil:
		e.Reason = "cannot read the process table: " + s.err.Error()
	case s.unstable:
		e.Reason = "its processes come and go too quickly to be caught"
	default:
		e.Reason = "the keeper still has a child that cannot be seen"
	}
	return e
}
