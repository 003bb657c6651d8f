package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

const (
	// askLimit is how long a stop of another run's server waits to be on record. Without
	// the record the owner would take it for a crash, but no kill waits long for a disk.
	askLimit = time.Second
	// ownerLimit is how long an owner has to begin a stop that was asked of it.
	ownerLimit = 1500 * time.Millisecond
	// pollPause is the longest pause between two looks at the log, for the moments in
	// which another process is known to be writing it.
	pollPause = 50 * time.Millisecond
)

// catchUp reads the log after the run's bell has rung. A request rings before it is
// committed, so that it arrives even if the asker dies, and is there once the lock is free.
func (e *Engine) catchUp() {
	lockFree := make(chan struct{})
	go func() {
		defer close(lockFree)
		_ = e.flush(e.life) // then the last look below has to do
	}()
	for free := false; !free; {
		free = wait.Within(pollPause, lockFree)
		_ = e.log.View(e.life, func() {}) // the next sample tries again
	}
}

// steer takes an event from the log to the loop of a server that another process is stopping.
func (e *Engine) steer(event events.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.noteSpared(event)
	s := e.servers[event.Instance]
	e.noteEnding(event)
	if event.Kind == events.StopRequested && event.Cause == events.CauseRequested {
		for _, b := range e.standbys {
			if b.next == event.Instance || s != nil && s.standby == b {
				b.stop()
			}
		}
	}
	switch {
	case event.Kind == events.RestartRequested:
		e.takeRestart(event, s)
	case s == nil || event.Actor != events.ActorOutside:
	case event.Kind == events.StopRequested:
		s.send(lifecycle.Stop{Cause: cmp.Or(event.Cause, events.CauseRequested), Signal: events.SIGTERM, Reason: event.Reason, Drain: event.Drain, Logged: true})
	case event.Kind == events.KillSent:
		s.signalledByOther.Store(true)
	}
}

// StopInstances stops instances whichever process owns them, as mcplc stop does. It is
// recorded as asked for and causes no cooldown. Another run's instance starts at SIGTERM.
// Its owner does the stopping, and finishes it even if the caller dies; the caller takes
// over from an owner that does not. One that is over is skipped, but if it was a
// [Standby]'s, whatever has taken its place is stopped.
func (e *Engine) StopInstances(ctx context.Context, ids ...events.InstanceID) ([]Reaping, error) {
	return e.StopInstancesWith(ctx, StopRequest{}, ids...)
}

// StopInstancesWith is StopInstances with the Drain and Reason of req.
func (e *Engine) StopInstancesWith(ctx context.Context, req StopRequest, ids ...events.InstanceID) ([]Reaping, error) {
	if err := req.validate(); err != nil {
		return nil, err
	}
	req = StopRequest{Cause: events.CauseRequested, Drain: req.Drain, Reason: e.safeReason(req.Reason)}
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.calls.Done()
	// A server can wake or fall asleep meanwhile, so look until nothing new is found.
	var all []Reaping
	var errs []error
	for found := true; found; {
		done, wanted := all, ids // meant may be asked again after a failed commit
		meant := func(in projector.Instance) bool {
			return entry{Instance: in}.among(wanted) && !slices.ContainsFunc(done, func(r Reaping) bool { return r.Instance == in.ID })
		}
		running, err := e.endWhere(ctx, req, func(in entry) bool { return meant(in.Instance) })
		dormant, logErr := e.stopDormant(req, meant)
		all, errs = slices.Concat(all, running, dormant), append(errs, err, logErr)
		for _, r := range slices.Concat(running, dormant) {
			ids = append(slices.Clip(ids), r.Instance) // so that what follows it is meant too
		}
		found = len(running)+len(dormant) > 0
		if !found && err == nil && logErr == nil {
			e.log.Peek(func() { // it woke or fell asleep between two looks
				view := e.ledgers.View()
				found = slices.ContainsFunc(slices.Concat(view.Active, view.Dormant), meant)
			})
		}
	}
	return all, errors.Join(errs...)
}

// among reports whether the instance has one of the ids, or follows one that had.
func (in entry) among(ids []events.InstanceID) bool {
	return slices.Contains(ids, in.ID) || in.Previous != "" && slices.Contains(ids, in.Previous)
}

func (e *Engine) safeReason(reason string) string { return text.Clip(e.redactor.Text(reason), 1024) }

// stopOthers stops an instance of a live run. The closing is left to the owner in any
// case, which has the status and the keeper's word.
func (r *reaper) stopOthers(ctx context.Context, req StopRequest) (Reaping, error) {
	if r.owner == Foreign || !r.run.Place.SamePIDs(r.eng.sys.place()) {
		r.result.Reason = fmt.Sprintf("it runs on host %s, or in another PID namespace; stop it from there", r.run.Place.Host)
		return r.result, survivorsError(r.Scope, r.Server, r.result.Reason)
	}
	steps := r.eng.subscribe(&Subscription{only: r.ID}, 32)
	defer steps.Close()
	asked := events.Event{Kind: events.StopRequested, Cause: events.CauseRequested, Reason: req.Reason, Drain: req.Drain}
	if platform.HasSignals {
		asked.Signal = events.SIGTERM
	}
	logErr := r.eng.waitWithin(askLimit, r.post(asked))
	if logErr == nil && r.eng.sys.ring(r.Run) {
		r.awaitStop(ctx, steps, req.Drain)
	}
	if r.result.Reason != "" {
		return r.result, survivorsError(r.Scope, r.Server, r.result.Reason)
	} else if !r.stillOpen(ctx) {
		r.noteOwner(steps)
		return r.result, nil
	}

	tree := treeOf(r.eng.sys, r.run, r.Instance)
	tree.WakeKeeper()
	if r.result.Signal != "" {
		tree.MarkSignalled()
	}
	closing := tree.End(ctx, false, r.record)
	closing = removeRemains(r.eng.sys, r.ID, r.Cleanup, r.result.Signal != "", closing, r.record)
	r.result.note(closing)
	if closing.Kind == events.ReapFailed {
		return r.result, survivorsError(r.Scope, r.Server, closing.Reason)
	}
	if logErr != nil {
		return r.result, r.eng.waitDurable(r.eng.log.Post(r.eng.recordRun)) // which is behind the request
	}
	r.poll(ctx, func(waited time.Duration) bool { return waited < 2*time.Second })
	return r.result, nil
}

// awaitStop waits for as long as the owner is seen to carry out the stop.
func (r *reaper) awaitStop(ctx context.Context, steps *Subscription, drain time.Duration) {
	limit, rung := drain+ownerLimit, max(r.Cleanup.Grace, r.Cleanup.Patience)
	if r.Cause != "" { // it may have sent its SIGTERM already, and have nothing new to show
		limit += r.Cleanup.Patience
	}
	r.poll(ctx, func(waited time.Duration) bool {
		if r.noteOwner(steps) {
			limit = max(waited, drain) + rung + ownerLimit
		}
		if r.result.Signal == events.SIGKILL {
			limit = max(limit, drain+r.Cleanup.Patience+ladderLimit(r.Cleanup))
		}
		return r.result.Reason == "" && waited < limit
	})
}

// noteOwner adds the owner's steps to the result, and reports whether there were any.
func (r *reaper) noteOwner(steps *Subscription) (acted bool) {
	for len(steps.events) > 0 {
		if step := <-steps.events; step.Actor == events.ActorOwner || step.Actor == events.ActorKeeper {
			r.result.note(step)
			acted = true
		}
	}
	return acted
}

// poll rereads the instance until it is closed or goOn says no. No process can be
// waited on for another's record.
func (r *reaper) poll(ctx context.Context, goOn func(waited time.Duration) bool) {
	began := time.Now()
	for pause := time.Millisecond; r.stillOpen(ctx) && goOn(time.Since(began)); pause = min(2*pause, pollPause) {
		if wait.Within(pause, ctx.Done()) {
			return
		}
	}
}

const (
	// takeLimit is how long a restart request holds. Its asker waits ownerLimit longer, so
	// an owner that thaws cannot act on one that was reported as failed.
	takeLimit = 2 * time.Second
	// replyLimit is how long the asker waits for the new server's first reply.
	replyLimit = 10 * time.Second
)

// Restart is what became of one instance that was to be restarted.
type Restart struct {
	Instance events.InstanceID `json:"instance"`
	Scope    string            `json:"scope"`
	Server   string            `json:"server"`
	// Next is the instance that follows it, and PID its leader. Both are empty for a server
	// that is no [Standby], such as a pool's.
	Next events.InstanceID `json:"next,omitempty"`
	PID  int               `json:"pid,omitempty"`
	// Ready is set if that was seen to reply.
	Ready bool `json:"ready,omitempty"`
	// Reason says why the restart failed, if it did.
	Reason string `json:"reason,omitempty"`
}

// RestartInstances asks the owners of instances for new processes, as mcplc restart does,
// and waits for those. Of req it uses Drain and Reason. It works for a [Standby], dormant
// or not, and with [Spec.Restartable]. Any other instance is left as it is, as is one
// whose owner does not respond, and the error names each. The end of ctx only ends the wait.
func (e *Engine) RestartInstances(ctx context.Context, req StopRequest, ids ...events.InstanceID) ([]Restart, error) {
	if err := req.validate(); err != nil {
		return nil, err
	}
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.calls.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	r, err := e.list(ctx)
	if err != nil {
		return nil, err
	}
	chosen := r.entries
	for _, in := range r.Dormant {
		if i := slices.IndexFunc(r.Runs, func(run projector.Run) bool { return run.ID == in.Run }); i >= 0 {
			chosen = append(chosen, entry{Instance: in, run: r.Runs[i], owner: r.ownerOf(e.sys, r.Runs[i])})
		}
	}
	chosen = slices.DeleteFunc(chosen, func(in entry) bool { return !in.among(ids) })
	restarts, errs := make([]Restart, len(chosen)), make([]error, len(chosen))
	var all sync.WaitGroup
	for i, in := range chosen {
		all.Go(func() {
			restarts[i] = Restart{Instance: in.ID, Scope: in.Scope, Server: in.Server}
			if err := e.restart(ctx, in, req, &restarts[i]); err != nil {
				restarts[i].Reason, errs[i] = err.Error(), fmt.Errorf("restart %s: %w", label(in.Scope, in.Server), err)
			}
		})
	}
	all.Wait()
	return restarts, errors.Join(errs...)
}

// restartable says why an instance cannot be restarted, if it cannot.
func (in entry) restartable() error {
	switch {
	case in.owner == Foreign:
		return fmt.Errorf("it runs on host %s; restart it from there", in.run.Place.Host)
	case in.owner == Dead:
		return errors.New("its owner has died")
	case in.State == projector.Dormant:
		return nil
	case in.Cause != "" || leaderless(in.Instance):
		return errors.New("it is ending already")
	case in.Restartable:
		return nil
	case in.run.Client != "":
		return errors.New("it was left running: that needs a wrapper of this version with --lazy, --idle or --restart")
	}
	return errors.New("it was left running: its owner would not start another")
}

func (e *Engine) restart(ctx context.Context, in entry, req StopRequest, result *Restart) error {
	if err := in.restartable(); err != nil {
		return err
	}
	steps := e.subscribe(&Subscription{only: in.ID, follows: true}, 64)
	defer steps.Close()
	request := subjectOf(in.Instance).about(events.Event{
		Kind: events.RestartRequested, Actor: events.ActorOutside, By: e.Run(), Reason: e.safeReason(req.Reason), Drain: req.Drain,
	})
	if err := e.log.Update(ctx, func(emit store.Emit) error {
		e.recordRun(emit)
		request.Until = time.Now().Add(takeLimit)
		emit(request)
		return nil
	}); err != nil {
		return logError(err)
	}
	if in.State == projector.Dormant {
		result.Next = in.ID
	}

	// Each step sets how long the next may take, and what it means if that does not come.
	var deadline time.Time
	var overdue error
	expect := func(within time.Duration, otherwise error) { deadline, overdue = time.Now().Add(within), otherwise }
	expect(takeLimit+ownerLimit, fmt.Errorf("it was left as it is: its owner (pid %d) did not respond, and may be frozen", in.run.PID))
	for pause := time.Millisecond; ; pause = min(2*pause, pollPause) {
		late := time.Now().After(deadline)
		if err := e.log.View(ctx, func() {}); err != nil {
			return logError(err)
		}
		for len(steps.events) > 0 {
			step := <-steps.events
			switch next := step.Instance == result.Next; {
			case step.Kind == events.StopRequested && step.Cause == events.CauseRestart:
				expect(req.Drain+ladderLimit(in.Cleanup)+ownerLimit, errors.New("its owner has not finished stopping it"))
			case step.Kind == events.Dormant && step.Cause == events.CauseRestart:
				result.Next = step.Instance
				expect(replyLimit, errors.New("its owner has not started it again; it may be cooling down, or at its cap"))
			case step.Kind == events.StopRequested:
				return fmt.Errorf("it was stopped meanwhile: %s", cmp.Or(step.Reason, string(step.Cause)))
			case step.Kind == events.ReapFailed:
				return fmt.Errorf("%w: %s", ErrSurvivors, step.Reason)
			case step.Kind == events.Reaped && !next:
				expect(0, nil) // a standby is dormant in the same commit
			case step.Kind == events.Spawned && next:
				result.PID = step.PID
				expect(replyLimit, nil) // its client may have asked nothing yet
			case step.Kind == events.Ready && next:
				result.Ready = true
				return nil
			case (step.Kind == events.SpawnFailed || step.Kind == events.Exited) && next:
				return fmt.Errorf("the new server failed; see 'mcplc explain %s'", text.ShortID(step.Instance))
			default:
				continue
			}
			late = false
		}
		if late {
			return overdue
		} else if wait.Within(pause, ctx.Done()) {
			return fmt.Errorf("stopped waiting for it: %w", ctx.Err())
		}
	}
}

// takeRestart acts on a request from the log, unless it has lapsed. It needs e.mu held.
func (e *Engine) takeRestart(request events.Event, s *Server) {
	if request.Run != e.Run() || time.Now().After(request.Until) {
		return
	}
	if s != nil {
		s.send(lifecycle.Stop{Cause: events.CauseRestart, Reason: request.Reason, Drain: request.Drain})
		return
	}
	for _, b := range e.standbys {
		// It may have fallen asleep since the asker looked.
		if b.record != nil && (b.next == request.Instance || b.record.Previous == request.Instance) {
			go b.wake(*b.record) // this runs within the log's callback
		}
	}
}

// wake records that a dormant server is to start, and tells its holder.
func (b *Standby) wake(dormant events.Event) {
	dormant.Cause, dormant.Time = events.CauseRestart, time.Now()
	b.eng.log.Post(func(emit store.Emit) {
		for in := range b.eng.ledgers.Dormant() {
			if in.ID == dormant.Instance {
				emit(dormant)
				select {
				case b.woken <- struct{}{}:
				default:
				}
				return
			}
		}
	})
}

// stopDormant records the stop of the dormant servers that match, whoever owns them. That
// is all there is to do: they have no process, and an owner reads the log before a start.
func (e *Engine) stopDormant(req StopRequest, matches func(projector.Instance) bool) (stopped []Reaping, err error) {
	e.log.Peek(func() {
		for in := range e.ledgers.Dormant() {
			if matches(in) {
				stopped = append(stopped, reapingOf(in))
			}
		}
	})
	if len(stopped) == 0 {
		return nil, nil
	}
	var recorded []Reaping // one may have woken since
	err = e.waitDurable(e.log.Post(func(emit store.Emit) {
		e.recordRun(emit)
		recorded = nil
		for _, in := range slices.Collect(e.ledgers.Dormant()) {
			stop := subjectOf(in).about(events.Event{Kind: events.StopRequested, Cause: req.Cause, Reason: req.Reason, Actor: events.ActorOwner})
			if in.Run != e.Run() {
				stop.Actor, stop.By = events.ActorOutside, e.Run()
			}
			if matches(in) {
				emit(stop)
				recorded = append(recorded, reapingOf(in))
			}
		}
	}))
	if err != nil {
		return nil, err
	}
	return recorded, nil
}

// dormant looks a server up in the dormant ledger, within one of the log's callbacks.
func (e *Engine) dormant(id events.InstanceID) (projector.Instance, bool) {
	for in := range e.ledgers.Dormant() {
		if in.ID == id {
			return in, true
		}
	}
	return projector.Instance{}, false
}
