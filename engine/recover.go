package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/platform"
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
	return e.reap(ctx, context.Background(), opts, false)
}

func (e *Engine) recoverAll(ctx, keepWaiting context.Context) {
	// Survivors have been warned of one by one.
	if _, err := e.reap(ctx, keepWaiting, ReapOptions{}, true); errors.Is(err, ErrLog) {
		e.notices.say(slog.LevelWarn, "recovery: "+err.Error())
	}
}

func (e *Engine) list(ctx context.Context) (r *listing, err error) {
	if err := e.log.View(context.WithoutCancel(ctx), func() { r = copyLedgers(e.ledgers) }); err != nil {
		return nil, logError(err)
	}
	r.owners[runLock(e.Run())] = Live
	r.checkOwners(e.sys)
	return r, nil
}

// reap ends what opts choose. The end of ctx skips the grace. The end of keepWaiting
// leaves each instance to the keeper or other reaper that is at work on it, if there is one.
// One that nobody asked for leaves out what is stuck, unless its retry is due.
func (e *Engine) reap(ctx, keepWaiting context.Context, opts ReapOptions, unasked bool) ([]Reaping, error) {
	r, err := e.list(ctx)
	if err != nil {
		return nil, err
	}
	var chosen []entry
	var owners sync.WaitGroup
	for _, in := range r.entries {
		if !opts.matches(in.Scope, in.Server) {
			continue
		}
		due := true
		if unasked {
			due = in.claimRetry(e.sys)
		}
		switch {
		case !due:
		case in.abandoned(), opts.Active && in.Run == e.Run():
			chosen = append(chosen, in)
		case in.owner == Live && leaderless(in.Instance) && opts.Server != "" && !opts.DryRun:
			// Only a caller that names the server needs it gone, rather than on its way.
			owners.Go(func() { e.awaitOwner(ctx, in.run, in.Instance) })
		}
	}
	chosen = append(chosen, r.unused(e.sys, opts.Filter)...)
	if opts.DryRun {
		return each(chosen, func(in entry) (Reaping, error) {
			status, err := in.status(e.sys)
			return status.DryRun(), err
		})
	}
	reapings, err := e.endAll(ctx, keepWaiting, StopRequest{}, r, chosen)
	owners.Wait()
	if opts.Filter == (Filter{}) {
		e.tidy(r)
	}
	return reapings, err
}

// endWhere ends the open instances and the shared back ends that match.
func (e *Engine) endWhere(ctx context.Context, req StopRequest, matches func(entry) bool) ([]Reaping, error) {
	r, err := e.list(ctx)
	if err != nil {
		return nil, err
	}
	return e.endAll(ctx, context.Background(), req, r, slices.DeleteFunc(slices.Concat(r.entries, r.shared), func(in entry) bool { return !matches(in) }))
}

// endAll ends instances at once, whoever owns them, and records the crashes that the
// listing has found.
func (e *Engine) endAll(ctx, keepWaiting context.Context, req StopRequest, r *listing, chosen []entry) ([]Reaping, error) {
	defer e.recordCrashes(r)()
	return each(chosen, func(in entry) (Reaping, error) {
		switch {
		case in.State == projector.Shared:
			return e.newReaper(in, events.ActorRecovery).endShared(ctx)
		case in.abandoned():
			return e.newReaper(in, events.ActorRecovery).recover(ctx, keepWaiting)
		case in.Run == e.Run():
			return e.stopOwn(ctx, in, req)
		}
		return e.newReaper(in, events.ActorOutside).stopOthers(ctx, req)
	})
}

// recordCrashes posts the crash of each dead run, and returns a function that waits
// for the record.
func (e *Engine) recordCrashes(r *listing) (wait func()) {
	var dead []events.RunID
	for _, run := range r.Runs {
		if run.State == projector.RunOpen && r.ownerOf(e.sys, run) == Dead {
			dead = append(dead, run.ID)
		}
	}
	if len(dead) == 0 {
		return func() {}
	}
	posted := e.log.Post(func(emit store.Emit) {
		e.recordRun(emit)
		for _, id := range dead {
			if run, _ := e.ledgers.Run(id); run.State == projector.RunOpen {
				emit(events.Event{
					Kind: events.RunCrashed, Run: id, PID: run.PID, LastSeen: run.LastSeen,
					Actor: events.ActorRecovery, By: e.Run(), Reason: whyUnseen(run.Place, e.sys.place()),
				})
			}
		}
	})
	return func() {
		err := e.waitDurable(posted)
		if err == nil {
			for _, id := range dead {
				e.sys.removeLock(runLock(id))
			}
		}
	}
}

// whyUnseen says why a run's processes cannot be seen from here, if they cannot.
func whyUnseen(there, here events.Place) string {
	switch {
	case there.SamePIDs(here):
		return ""
	case there.Boot == "":
		return "the log has lost where it ran"
	case !there.SameHost(here):
		return "it ran on host " + there.Host + ", and host " + here.Host + " declared the state directory its own"
	case there.Boot != here.Boot:
		return "it ran before the last boot"
	}
	return "it ran in another PID namespace"
}

func (e *Engine) tidy(r *listing) {
	e.forgetOldFailures()
	inUse := map[string]bool{}
	for lock := range r.owners {
		inUse[lock] = true
	}
	for _, in := range r.entries {
		inUse[reapLock(in.ID)], inUse[retryNote(in.ID)] = true, true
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

func (e *Engine) stopOwn(ctx context.Context, in entry, req StopRequest) (Reaping, error) {
	reaping, s := reapingOf(in.Instance), e.server(in.ID)
	if s == nil {
		return reaping, nil
	}
	if s.standby != nil {
		s.standby.stop()
	}
	err := s.StopWith(ctx, req)
	for _, step := range s.latestEvents() {
		reaping.note(step)
	}
	return reaping, err
}

// awaitOwner waits, within a limit, for a live owner to end an instance whose leader
// has gone.
func (e *Engine) awaitOwner(ctx context.Context, run projector.Run, in projector.Instance) {
	ctx, cancel := context.WithTimeout(ctx, in.Cleanup.Grace+platform.KillLimit)
	defer cancel()
	if in.Run == e.Run() {
		if s := e.server(in.ID); s != nil {
			select {
			case <-s.done:
			case <-ctx.Done():
			}
		}
		return
	}
	if !run.Place.SamePIDs(e.sys.place()) {
		return
	}
	members, _ := treeOf(e.sys, run, in).Members() // what it could not read, it cannot wait for
	var waits sync.WaitGroup
	for _, m := range members {
		if m.Spared == "" {
			waits.Go(func() {
				select {
				case <-e.sys.watch(ctx, m.Identity):
				case <-ctx.Done():
				}
			})
		}
	}
	waits.Wait()
}

// reaper ends one instance that is not this engine's to supervise.
type reaper struct {
	entry
	eng    *Engine
	actor  events.Actor
	result Reaping
	// The steps of a retry are held back until it is clear that they changed something.
	retrying bool
	heldBack []events.Event
}

func (e *Engine) newReaper(in entry, actor events.Actor) *reaper {
	return &reaper{entry: in, eng: e, actor: actor, result: reapingOf(in.Instance)}
}

// ladderLimit is the longest that somebody's whole ladder should take.
func ladderLimit(c events.Cleanup) time.Duration { return 2*c.Grace + platform.KillLimit }

// recover ends an abandoned instance. It may be killed at any point: the instance stays
// open until its tree was seen empty, and the next reaper starts over. Its contexts are
// those of [Engine.reap].
func (r *reaper) recover(ctx, keepWaiting context.Context) (Reaping, error) {
	waiting, leave := context.WithCancel(ctx)
	defer leave()
	defer context.AfterFunc(keepWaiting, leave)()
	// The lock only saves work. Without it, on a full disk or behind a frozen reaper,
	// every signal still needs its proof and the log still closes the instance once.
	limited, cancel := context.WithTimeout(waiting, 2*ladderLimit(r.Cleanup))
	defer cancel()
	if unlock, err := r.eng.sys.lock(limited, reapLock(r.ID)); err == nil {
		defer func() { unlock(r.result.Reason == "") }()
	} else if errors.Is(err, context.Canceled) && keepWaiting.Err() != nil {
		return r.result, nil
	}
	open := r.reread(ctx)
	if !open {
		return r.result, nil
	}
	if why := whyUnseen(r.run.Place, r.eng.sys.place()); why != "" {
		return r.close(events.Event{Kind: events.Reaped, Evidence: events.EvidenceUnverified, Reason: why})
	}
	r.retrying = r.State == projector.Stuck
	defer r.collectChildren()
	tree := treeOf(r.eng.sys, r.run, r.Instance)
	kept := tree.WakeKeeper()
	if kept {
		if r.Leader.PID == 0 {
			// It may be about to start the command, so even an ended ctx waits for that.
			starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = tree.AwaitKeeper(starting)
		}
		limited, cancel := context.WithTimeout(waiting, ladderLimit(r.Cleanup))
		defer cancel()
		err := r.awaitKeeper(limited, tree) // if it is stuck, we take over
		if errors.Is(err, context.Canceled) && keepWaiting.Err() != nil {
			return r.result, nil
		}
	}
	// The keeper's account may be the only record of what it could not kill.
	if r.Cleanup.Keeper.PID != 0 {
		open = r.reread(ctx)
	}
	if !open {
		return r.result, nil
	}
	tree = treeOf(r.eng.sys, r.run, r.Instance) // the record may have grown meanwhile
	closing := tree.End(ctx, r.owner == Dead, r.record)
	if closing.Kind == events.Reaped {
		tree.KillKeeper(ctx, r.record)
	}
	return r.close(closing)
}

// reread reports whether the instance is still open, since others may have dealt with it. If the
// log cannot be read, what was read before still proves as much as it did.
func (r *reaper) reread(ctx context.Context) bool {
	open := true
	_ = r.eng.log.View(context.WithoutCancel(ctx), func() {
		var in projector.Instance
		in, open = r.eng.ledgers.Instance(r.ID)
		if open {
			r.Instance = in
		}
	})
	return open
}

// collectChildren removes the zombies that an owner inherits from itself by an exec.
func (r *reaper) collectChildren() {
	if r.owner == Dead && r.run.Owner.Same(r.eng.started.Owner.Identity) {
		r.eng.sys.collect(r.Cleanup.Keeper)
		if r.Fingerprint != "" { // an adopted child's status is not ours to take
			r.eng.sys.collect(r.Leader.Identity)
		}
	}
}

func (r *reaper) close(closing events.Event) (Reaping, error) {
	closing = removeRemains(r.eng.sys, r.ID, r.Cleanup, r.result.Signal != "", closing, r.record)
	if r.retrying && r.unchanged(closing) {
		r.result.note(closing)
		return r.result, survivorsError(r.Scope, r.Server, closing.Reason)
	}
	for _, step := range r.heldBack {
		r.post(step)
	}
	leaderLives := slices.ContainsFunc(closing.Processes, func(p events.Process) bool { return p.Same(r.Leader.Identity) })
	if r.Leader.PID != 0 && !leaderLives && closing.Evidence != events.EvidenceUnverified {
		r.post(events.Event{Kind: events.Exited, Time: closing.Time, PID: r.PID, Reason: "nobody saw it end; it was gone by this time"})
	}
	_ = r.eng.waitDurable(r.post(closing)) // the log keeps trying
	if closing.Kind == events.ReapFailed {
		return r.result, survivorsError(r.Scope, r.Server, closing.Reason)
	}
	r.eng.dropStuck(r.ID)
	if r.State == projector.Stuck {
		r.eng.sys.removeLock(retryNote(r.ID))
	}
	return r.result, nil
}

func (r *reaper) record(step events.Event) {
	if r.retrying {
		r.heldBack = append(r.heldBack, step)
		r.result.note(step)
	} else {
		r.post(step)
	}
}

func (r *reaper) post(e events.Event) <-chan error {
	e = subjectOf(r.Instance).about(e)
	e.Actor = r.actor
	if r.Run != r.eng.Run() {
		e.By = r.eng.Run()
	}
	r.result.note(e)
	r.eng.notices.step(e)
	return r.eng.log.Post(func(emit store.Emit) {
		r.eng.recordRun(emit)
		if isNew(r.eng.ledgers, e) {
			emit(e)
		}
	})
}

// isNew reports whether an event from another process than the owner adds to the record.
// A signal always does, even if somebody closed the instance before it was recorded.
func isNew(l *projector.Ledgers, e events.Event) bool {
	in, open := l.Instance(e.Instance)
	switch e.Kind {
	case events.KillSent, events.ContainersRemoved:
		return true
	case events.SharedEnded:
		_, shared := l.Shared(e.Instance)
		return shared
	case events.Spawned:
		return open && in.Leader.PID == 0
	case events.Exited:
		return open && !in.Exited
	case events.OrphanDetected:
		return open && in.State != projector.Stuck
	}
	return open
}

// removeRemains ends what an instance has beyond its processes, and amends the closing event
// if that fails. cutOff says that a signal may have ended the command while it was starting.
func removeRemains(sys system, id events.InstanceID, cleanup events.Cleanup, cutOff bool, closing events.Event, record func(events.Event)) events.Event {
	if closing.Kind == events.Reaped && cleanup.Box != "" && len(closing.Processes) > 0 {
		sys.keepBox(id, cleanup.Box)
	}
	if cleanup.Containers == nil {
		return closing
	}
	removed, err := sys.removeContainers(context.Background(), cleanup, id, cutOff)
	if len(removed) > 0 {
		record(events.Event{Kind: events.ContainersRemoved, Time: time.Now(), Containers: removed})
	}
	if err != nil && closing.Kind == events.Reaped {
		closing = events.Event{Kind: events.ReapFailed, Actor: closing.Actor, Reason: "its containers may still run: " + redact.New(os.Environ(), nil).Text(err.Error())}
	}
	closing.Time = time.Now()
	return closing
}

// A closed instance that has left a back end running for its users is in the shared
// ledger. Its keeper stays to end it, and only if that is gone does it fall to a reap.

// noKeeper reports whether a shared back end has no keeper that will end it.
func (in entry) noKeeper(sys system) bool {
	if in.owner == Foreign {
		return false
	} else if !in.run.Place.SamePIDs(sys.place()) {
		return true
	}
	keeper, err := platform.Reread(sys.table(), in.Cleanup.Keeper)
	return err != nil || keeper.Ended
}

// noKeeperOrUsers reports whether these processes of a shared back end have neither keeper nor user.
func (in entry) noKeeperOrUsers(sys system, processes []events.Process) bool {
	return in.noKeeper(sys) && !slices.ContainsFunc(processes, func(p events.Process) bool { return p.Spared == events.SparedShared })
}

// unused lists the shared back ends that a reap is to end.
func (r *listing) unused(sys system, filter Filter) (found []entry) {
	for _, in := range r.shared {
		if filter.matches(in.Scope, in.Server) && in.noKeeper(sys) {
			status, _ := in.status(sys) // what cannot be read is not abandoned
			in.unused = status.Abandoned
			if in.unused {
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
	r.result.note(closing)
	if closing.Kind == events.ReapFailed {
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
		if err == nil || !timedOut || ctx.Err() != nil {
			return err
		}
		open := r.reread(ctx)
		if !open {
			return err
		}
	}
}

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
	return in.State == projector.Stuck || in.owner == Foreign || in.State == projector.Shared && in.noKeeper(sys)
}

// dropStuck forgets what is known outside the log of an instance that has been closed.
func (e *Engine) dropStuck(id events.InstanceID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stuck = slices.DeleteFunc(e.stuck, func(s *Server) bool { return s.id == id })
}
