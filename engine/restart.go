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
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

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
				return fmt.Errorf("the new server failed; see 'mcplc explain %.8s'", step.Instance)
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
