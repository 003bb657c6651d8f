package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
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

// steer takes an event from the log to the server or standby that is to stop or restart.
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
	case event.Kind == events.RestartRequested && event.Run == e.Run():
		go e.acknowledge(event) // this runs within the log's callback
	case event.Cause == events.CauseRestart && !event.Until.IsZero() && event.Run == e.Run():
		e.beginRestart(event, s)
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
// [Standby]'s, the instance right after it is stopped.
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
	asked := events.Event{Kind: events.StopRequested, Cause: events.CauseRequested, Signal: firstSignal(), Reason: req.Reason, Drain: req.Drain}
	logErr := r.eng.waitWithin(askLimit, r.post(asked))
	heard := false
	if logErr == nil {
		heard = r.eng.sys.ring(r.Run)
	}
	if heard {
		r.awaitStop(ctx, steps, req.Drain)
	}
	if r.result.Reason != "" {
		return r.result, survivorsError(r.Scope, r.Server, r.result.Reason)
	}
	open := r.reread(ctx)
	if !open {
		r.noteOwner(steps)
		return r.result, nil
	}

	if logErr != nil { // the owner may get to write first, and learns from this lock that it was no crash
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), diskWait)
		defer cancel()
		if unlock, err := r.eng.sys.lock(limited, reapLock(r.ID)); err == nil {
			defer unlock(true)
		}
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
		acted := r.noteOwner(steps)
		if acted {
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
		step := <-steps.events
		if step.Actor == events.ActorOwner || step.Actor == events.ActorKeeper {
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
	for pause := time.Millisecond; ; pause = min(2*pause, pollPause) {
		open := r.reread(ctx)
		if !open {
			return
		}
		again := goOn(time.Since(began))
		if !again {
			return
		}
		ended := wait.Within(pause, ctx.Done())
		if ended {
			return
		}
	}
}

// acknowledge is the owner's answer to a restart request: the stop of the instance, or a new
// dormancy if it has no process. It carries the request's Until. Nothing is done before that is
// committed, and it is decided only once, so the log tells the asker whether a restart follows.
func (e *Engine) acknowledge(request events.Event) {
	ctx, cancel := context.WithDeadline(e.life, request.Until)
	defer cancel()
	_ = e.log.Update(ctx, func(emit store.Emit) error { // if it fails, the request lapses
		if time.Now().After(request.Until) {
			return nil
		}
		in, open := e.ledgers.Instance(request.Instance)
		if s := e.server(request.Instance); open && s != nil && in.Cause == "" && !leaderless(in) {
			stop := events.Event{
				Kind: events.StopRequested, Actor: events.ActorOwner, Cause: events.CauseRestart,
				Reason: request.Reason, Drain: request.Drain, Until: request.Until,
			}
			if s.host != nil { // it has no stdin of ours to close, and no calls that we see
				stop.Signal, stop.Drain = firstSignal(), 0
			}
			s.emit(emit, stop)
		} else if dormant, found := e.dormancyAfter(request.Instance); found {
			dormant.Cause, dormant.Time, dormant.Until = events.CauseRestart, time.Now(), request.Until
			emit(dormant)
		}
		return nil
	})
}

// dormancyAfter returns the record of the dormant standby that has the id, or has fallen asleep
// since it had. It belongs in a decision.
func (e *Engine) dormancyAfter(id events.InstanceID) (record events.Event, found bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, b := range e.standbys {
		if b.record != nil && (b.next == id || b.record.Previous == id) {
			_, found = e.dormant(b.next)
			return *b.record, found
		}
	}
	return record, false
}

// beginRestart acts on a committed acknowledgement. It needs e.mu held.
func (e *Engine) beginRestart(ack events.Event, s *Server) {
	if ack.Kind == events.StopRequested && s != nil {
		stop := lifecycle.Stop{Cause: ack.Cause, Reason: ack.Reason, Drain: ack.Drain, Logged: true}
		if s.host != nil {
			stop.Signal = events.SIGTERM
		}
		s.send(stop)
	}
	for _, b := range e.standbys {
		if ack.Kind == events.Dormant && b.next == ack.Instance {
			select {
			case b.woken <- struct{}{}:
			default:
			}
		}
	}
}

// firstSignal is what the log names as the beginning of a stop that skips stdin.
func firstSignal() events.Signal {
	if platform.HasSignals {
		return events.SIGTERM
	}
	return ""
}

// stoppedUnrecorded reports whether another process is ending the server without its request on record.
func (s *Server) stoppedUnrecorded() bool {
	err := withTimeout(diskWait, func() error {
		if held, _ := s.eng.sys.held(reapLock(s.id)); !held { // as a rule there is no such file
			return os.ErrNotExist
		}
		return nil
	})
	return err == nil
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

// openOrDormant looks a server up in both ledgers, within one of the log's callbacks.
func (e *Engine) openOrDormant(id events.InstanceID) (projector.Instance, bool) {
	if in, open := e.ledgers.Instance(id); open {
		return in, true
	}
	return e.dormant(id)
}
