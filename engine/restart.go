package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

const (
	// takeLimit is how long a restart request holds. Its owner acknowledges it under the log's
	// lock or not at all. An owner of an earlier release acts first, so the asker waits ownerLimit longer.
	takeLimit = 2 * time.Second
	// replyLimit is how long the asker waits for the new server's first reply.
	replyLimit = 10 * time.Second
	// maxAsked is how many restarts are under way at once, so that their owners all get the log's
	// lock in time. One that takes longer than turnLimit, as a drain may, no longer counts.
	maxAsked  = 8
	turnLimit = time.Second
)

// Restart is what became of one instance that was to be restarted.
type Restart struct {
	Instance events.InstanceID `json:"instance"`
	Scope    string            `json:"scope"`
	Server   string            `json:"server"`
	// Next is the instance that follows it, and PID its leader. Both are empty for a server
	// that is no [Standby], whose owner starts the next by itself.
	Next events.InstanceID `json:"next,omitempty"`
	PID  int               `json:"pid,omitempty"`
	// Ready is set if that was seen to reply. A [Host] has no replies, and is ready once it runs.
	Ready bool `json:"ready,omitempty"`
	// Reason says why the restart failed, if it did.
	Reason string `json:"reason,omitempty"`
}

// RestartInstances asks the owners of instances for new processes, as mcplc restart does,
// and waits for those. Of req it uses Drain and Reason. It works for a [Standby] whose policy is
// Lasting, dormant or not, and with [Spec.Restartable]. Any other instance is left as it is, as is
// one whose owner does not respond, and the error names each. The end of ctx ends the wait, and
// leaves alone those that have not been asked for yet.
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

	r := &restarter{eng: e, drain: req.Drain, reason: e.safeReason(req.Reason), byID: map[events.InstanceID]*restarting{}}
	defer e.subscribe(&Subscription{collect: &r.unread}, 0).Close()
	all, err := r.choose(ctx, ids)
	if err != nil {
		return nil, err
	}
	r.run(ctx)
	restarts, errs := make([]Restart, len(all)), make([]error, len(all))
	for i, one := range all {
		restarts[i] = one.result
		if one.err != nil {
			restarts[i].Reason = one.err.Error()
			errs[i] = fmt.Errorf("restart %s: %w", label(one.Scope, one.Server), one.err)
		}
	}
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
	case in.Cleanup.Host:
		return errors.New("it was left running: that needs 'mcplc guard --restart' of this version")
	case in.run.Client != "":
		return errors.New("it was left running: that needs a wrapper of this version with --auto, --lazy, --idle or --restart")
	}
	return errors.New("it was left running: its owner would not start another")
}

// restarter is the asker's side of one call: it logs the requests, and reads what became of them.
type restarter struct {
	eng    *Engine
	drain  time.Duration
	reason string
	// unread is what the log has had since the last look, under the engine's mutex.
	unread []events.Event
	// byID has each restart under the ids of its instance and of those that follow it.
	byID          map[events.InstanceID]*restarting
	queued, asked []*restarting
}

// restarting is one restart on its way.
type restarting struct {
	entry
	// latest is the id that its server has by now.
	latest events.InstanceID
	result Restart
	phase  restartPhase
	began  time.Time
	// The next step is due by the deadline. Err is the outcome if none comes.
	deadline time.Time
	err      error
}

type restartPhase uint8

const (
	restartQueued       restartPhase = iota // its request has not been seen in the log
	restartRequested                        // its owner has not answered
	restartAcknowledged                     // its owner is at work
	restartOver
)

// choose finds the instances that have the ids, or follow one that had.
func (r *restarter) choose(ctx context.Context, ids []events.InstanceID) (all []*restarting, err error) {
	list, err := r.eng.list(ctx)
	if err != nil {
		return nil, err
	}
	wanted, runs, entries := map[events.InstanceID]bool{}, map[events.RunID]projector.Run{}, list.entries
	for _, id := range ids {
		wanted[id] = true
	}
	for _, run := range list.Runs {
		runs[run.ID] = run
	}
	for _, in := range list.Dormant {
		if run, known := runs[in.Run]; known {
			entries = append(entries, entry{Instance: in, run: run, owner: list.ownerOf(r.eng.sys, run)})
		}
	}
	for _, in := range entries {
		if !wanted[in.ID] && (in.Previous == "" || !wanted[in.Previous]) {
			continue
		}
		one := &restarting{entry: in, latest: in.ID, result: Restart{Instance: in.ID, Scope: in.Scope, Server: in.Server}, err: in.restartable()}
		all = append(all, one)
		if one.err == nil {
			r.byID[in.ID], r.queued = one, append(r.queued, one)
		}
	}
	return all, nil
}

// run returns once each restart has its outcome.
func (r *restarter) run(ctx context.Context) {
	for pause := time.Millisecond; len(r.queued)+len(r.asked) > 0; pause = min(2*pause, pollPause) {
		err := r.ask(ctx)
		if err == nil {
			err = r.look(ctx)
		}
		if err == nil && len(r.asked) > 0 {
			wait.Within(pause, ctx.Done())
		}
		if ctx.Err() != nil {
			r.abandon(ctx.Err())
		} else if err != nil {
			r.abandon(logError(err))
		}
	}
}

// abandon gives up on all restarts that are not over.
func (r *restarter) abandon(cause error) {
	for _, one := range r.asked {
		one.finish(fmt.Errorf("it may yet be restarted, but the wait has ended: %w", cause))
	}
	for _, one := range r.queued {
		one.finish(fmt.Errorf("it was left as it is: %w", cause))
	}
	r.queued, r.asked = nil, nil
}

// ask logs as many requests as there is room for.
func (r *restarter) ask(ctx context.Context) error {
	room := maxAsked
	for _, one := range r.asked {
		if time.Since(one.began) < turnLimit {
			room--
		}
	}
	room = min(room, len(r.queued))
	if room <= 0 {
		return nil
	}
	return r.eng.log.Update(ctx, func(emit store.Emit) error {
		r.eng.recordRun(emit)
		r.read()
		for _, one := range r.queued[:room] {
			r.request(emit, one)
		}
		r.asked, r.queued = append(r.asked, r.queued[:room]...), r.queued[room:]
		return nil
	})
}

// request asks for a restart of what the server is by now, within a decision.
func (r *restarter) request(emit store.Emit, one *restarting) {
	in, found := r.eng.openOrDormant(one.latest)
	if !found {
		one.finish(errors.New("it has ended meanwhile"))
		return
	}
	one.Instance = in
	if err := one.restartable(); err != nil {
		one.finish(err)
		return
	}
	one.began = time.Now()
	one.expect(takeLimit+ownerLimit, fmt.Errorf("it was left as it is: its owner (pid %d) did not respond, and may be frozen or unable to write the log", one.run.PID))
	emit(subjectOf(in).about(events.Event{
		Kind: events.RestartRequested, Actor: events.ActorOutside, By: r.eng.Run(),
		Reason: r.reason, Drain: r.drain, Until: one.began.Add(takeLimit),
	}))
}

// look reads the log, and ends the restarts whose next step was overdue before that.
func (r *restarter) look(ctx context.Context) error {
	before := time.Now()
	overdue := func(one *restarting) bool { return one.phase != restartOver && one.deadline.Before(before) }
	if slices.ContainsFunc(r.asked, func(one *restarting) bool { return overdue(one) && one.phase != restartAcknowledged }) {
		// An acknowledgement may be on its way to the disk. None can follow once the lock was free.
		if err := r.eng.flush(ctx); err != nil {
			return err
		}
	}
	if err := r.eng.log.View(ctx, func() {}); err != nil {
		return err
	}
	r.read()
	for _, one := range r.asked {
		if overdue(one) {
			one.phase = restartOver
		}
	}
	r.asked = slices.DeleteFunc(r.asked, func(one *restarting) bool { return one.phase == restartOver })
	return nil
}

// read hands each unread event to the restart that it concerns.
func (r *restarter) read() {
	r.eng.mu.Lock()
	steps := r.unread
	r.unread = nil
	r.eng.mu.Unlock()
	for _, step := range steps {
		if one := r.byID[step.Previous]; one != nil {
			r.byID[step.Instance], one.latest = one, step.Instance
		}
		switch one := r.byID[step.Instance]; {
		case one == nil || one.phase == restartOver:
		case one.phase != restartQueued:
			one.take(step)
		case step.Kind == events.RestartRequested && step.By == r.eng.Run() && !one.began.IsZero():
			one.phase = restartRequested
		}
	}
}

// take follows the owner's steps. Each sets how long the next may take, and what it means if that does not come.
func (one *restarting) take(step events.Event) {
	switch next := step.Instance == one.result.Next; {
	case step.Kind == events.StopRequested && step.Cause == events.CauseRestart:
		one.phase = restartAcknowledged
		one.expect(step.Drain+ladderLimit(one.Cleanup)+ownerLimit, errors.New("its owner has not finished stopping it"))
	case step.Kind == events.Dormant && step.Cause == events.CauseRestart:
		one.phase, one.result.Next = restartAcknowledged, step.Instance
		one.expect(replyLimit, errors.New("its owner has not started it again; it may be cooling down, or at its cap"))
	case step.Kind == events.StopRequested && step.Cause == events.CauseIdle && next:
		one.finish(nil) // it has started, and its client had nothing to ask
	case step.Kind == events.StopRequested:
		one.finish(fmt.Errorf("it was stopped meanwhile: %s", cmp.Or(step.Reason, string(step.Cause))))
	case step.Kind == events.ReapFailed:
		one.finish(fmt.Errorf("%w: %s", ErrSurvivors, step.Reason))
	case step.Kind == events.Reaped && one.result.Next == "" && one.phase == restartAcknowledged:
		one.expect(0, nil) // a standby is dormant in the same commit
	case step.Kind == events.Reaped && one.result.Next == "":
		one.expect(time.Until(one.deadline), errors.New("it has ended meanwhile"))
	case step.Kind == events.Spawned && next && one.Cleanup.Host:
		one.result.PID, one.result.Ready = step.PID, true
		one.finish(nil)
	case step.Kind == events.Spawned && next:
		one.result.PID = step.PID
		one.expect(replyLimit, nil) // its client may have asked nothing yet
	case step.Kind == events.Ready && next:
		one.result.Ready = true
		one.finish(nil)
	case (step.Kind == events.SpawnFailed || step.Kind == events.Exited) && next:
		one.finish(fmt.Errorf("the new server failed; see 'mcplc explain %s'", text.ShortID(step.Instance)))
	}
}

func (one *restarting) expect(within time.Duration, otherwise error) {
	one.deadline, one.err = time.Now().Add(within), otherwise
}

func (one *restarting) finish(err error) {
	if one.phase != restartOver {
		one.phase, one.err = restartOver, err
	}
}
