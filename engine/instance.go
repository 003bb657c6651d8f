package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/store"
)

const (
	// outputLag bounds the wait for output that was written before the leader's end but
	// not yet read. It runs out only if a descendant holds the pipe, or nobody reads.
	outputLag = 100 * time.Millisecond
	// diskWait bounds a wait for the disk on the way to a kill.
	diskWait = 500 * time.Millisecond
)

// loop feeds an instance's inputs to [lifecycle.Step] and runs the effects.
type loop struct {
	*Server
	state lifecycle.State

	// The sources of inputs beside the server's queue. Each is nil while it has none to give.
	timer                    <-chan time.Time
	quiet, ready, keeperLost <-chan struct{}
	exited                   <-chan platform.Status

	// leaderGone is closed once the exit is posted to the log.
	leaderGone chan struct{}
	// Cancelling askCtx skips to SIGTERM, and cancelling graceCtx to SIGKILL.
	askCtx, graceCtx   context.Context
	terminate, killNow context.CancelFunc
	stopSampling       func()
	judging            sync.WaitGroup
}

// send queues an input. It never blocks.
func (s *Server) send(in lifecycle.Input) {
	if wait.Closed(s.done) {
		return
	}
	s.mu.Lock()
	s.inputs = append(s.inputs, in)
	s.mu.Unlock()
	wait.Nudge(s.queued)
}

// supervise sees an instance through, from before its start until it is forgotten.
func (s *Server) supervise(limits lifecycle.Limits) {
	limits.Grace, limits.Patience, limits.Wrapped = s.cleanup.Grace, s.cleanup.Patience, s.eng.wraps()
	l := &loop{Server: s, state: lifecycle.State{Limits: limits}, leaderGone: make(chan struct{})}
	l.graceCtx, l.killNow = context.WithCancel(context.Background())
	l.askCtx, l.terminate = context.WithCancel(l.graceCtx)
	for l.state.Phase != lifecycle.Done {
		l.awaitInput()
		s.mu.Lock()
		inputs := s.inputs
		s.inputs = nil
		s.mu.Unlock()
		for _, in := range inputs {
			l.step(in)
		}
	}
	s.stopCause = l.state.Stop.Cause
	s.retire()
}

// While a server is timed, the loop wakes once a beat. A much longer wait shows that this
// process was suspended, and most likely the server with it.
const beat = 250 * time.Millisecond

func (l *loop) awaitInput() {
	var nextBeat <-chan time.Time
	if l.state.Timing() {
		nextBeat = time.After(beat)
		began := time.Now()
		defer func() {
			if waited := time.Since(began); waited > 2*beat {
				l.step(lifecycle.Suspended{For: waited})
			}
		}()
	}
	select {
	case <-nextBeat:
	case <-l.queued:
	case <-l.timer:
		l.send(lifecycle.Tick{})
	case <-l.quiet:
		l.quiet = nil
		l.send(lifecycle.Tick{})
	case <-l.ready:
		l.ready = nil
		l.noteUse() // or a slow handshake would seem to wait until the next sample
		l.send(lifecycle.Replied{})
		l.judging.Go(l.settleNpx)
	case status := <-l.exited:
		l.send(lifecycle.LeaderExited{Code: status.Code, Signal: status.Signal, Used: l.frames.Used()})
	case <-l.keeperLost:
		l.keeperLost = nil
		left := events.ContainedByNothing
		if l.leader.Containment == events.ContainedByKeeperCgroup {
			left = events.ContainedByCgroup
		}
		l.record(events.Event{Kind: events.KeeperLost, PID: l.cleanup.Keeper.PID, Containment: left})
	}
}

// step decides while writes are held off, so that a request is either seen in flight or
// refused unsent.
func (l *loop) step(in lifecycle.Input) {
	var effects []lifecycle.Effect
	l.frames.Pause(func(use frames.Usage) {
		if _, ok := in.(lifecycle.Tick); ok {
			in = lifecycle.Tick(use)
		}
		l.state, effects = lifecycle.Step(l.state, in, time.Now())
		for _, effect := range effects {
			refuse, ok := effect.(lifecycle.RefuseInput)
			if !ok {
				continue
			}
			l.frames.Refuse(refuse.Cause, refuse.OnlyRequests)
			if !wait.Closed(l.stopping) {
				close(l.stopping)
			}
		}
	})
	for _, effect := range effects {
		switch effect := effect.(type) {
		case lifecycle.Action:
			l.act(effect)
		case lifecycle.SetTimer:
			l.timer = time.After(time.Until(effect.At))
		case lifecycle.Record:
			l.recordObserved(effect.Event)
		case lifecycle.RecordExit:
			l.recordExit(effect)
		case lifecycle.Climb:
			go l.climb(effect)
		case lifecycle.Finish:
			l.finish(effect.Closing)
		}
	}
}

func (l *loop) act(action lifecycle.Action) {
	switch action {
	case lifecycle.CancelStart:
		l.cancelStart(ErrStopped)
	case lifecycle.Watch:
		l.ready, l.keeperLost, l.exited = l.frames.Ready(), l.leader.KeeperLost, l.leader.Exited
		sampling, stop := context.WithCancel(context.Background())
		var sampler sync.WaitGroup
		watch := &memoryWatch{Server: l.Server, limit: l.state.Limits.Memory}
		if watch.limit > 0 {
			watch.samples = make(chan platform.Members, 1)
			sampler.Go(func() { watch.run(sampling.Done()) })
		}
		sampler.Go(func() { l.sample(sampling, watch.offer) })
		l.stopSampling = func() { stop(); sampler.Wait() }
	case lifecycle.CheckLeader:
		l.step(lifecycle.LeaderChecked{Exiting: l.exiting()})
	case lifecycle.AwaitQuiet:
		l.quiet = l.frames.Quiet()
	case lifecycle.Probe:
		go l.frames.Probe()
	case lifecycle.ResetFailures:
		l.resetFailures()
	case lifecycle.EndOutput:
		l.stdout.allowEnd()
	case lifecycle.Terminate:
		l.terminate()
	case lifecycle.KillNow:
		l.killNow()
	}
}

// exiting reports whether the leader has ended, or has begun to.
func (s *Server) exiting() bool {
	p, err := platform.Reread(s.eng.sys.table(), s.leader.Identity)
	return errors.Is(err, platform.ErrGone) || p.Ended || p.Exiting
}

// recordExit posts the exit with its verdict. The ladder goes on at once; Wait returns
// when the log has answered, since only it knows of a stop by another process.
func (l *loop) recordExit(x lifecycle.RecordExit) {
	l.handedOver.Store(x.HandedOver())
	exited := l.exitEvent(x.LeaderExited, x.At)
	x.Served = l.frames.Served()
	if exited.Signal != "" {
		l.signalled.Store(true)
	}
	x = l.withHost(x)
	if l.state.Stop.Cause == "" && x.AskedToEnd == "" && l.stoppedUnrecorded() {
		x.AskedToEnd = "another process stopped it while the log could not be written"
	}
	refused := l.observe(false)
	if !refused && !x.Replied && wait.Closed(l.frames.Ready()) { // a reply that is read late was written before the end
		l.record(events.Event{Kind: events.Ready, Time: exited.Time, Duration: exited.Duration})
	}
	l.frames.EndCalls("the server " + text.DescribeExit(exited.ExitCode, exited.Signal))
	exited.Usage = l.takeUsage((*usage.Meter).Take)
	silent := !wait.Closed(l.frames.Ready())
	l.lostFile.Store(silent && l.direct != nil && l.direct.LostFile(l.stderr.text()))
	x.LostFile = l.lostFile.Load()
	l.judging.Go(l.settleNpx)
	presumed, at := x.Judge(exited, ""), l.eng.now()
	l.noteVerdict(x, presumed)
	posted := l.eng.log.Post(func(emit store.Emit) { l.decideExit(emit, x, exited, at) })
	close(l.leaderGone)
	l.judging.Go(func() {
		l.awaitFailure(posted, presumed.Failure, at)
		l.mu.Lock()
		verdict := l.outcome.Verdict
		l.mu.Unlock()
		l.exit = Exit{
			Code: exited.ExitCode, Signal: exited.Signal, Cause: verdict.Cause, Reason: verdict.Reason, Signalled: x.Signalled,
			Stderr: exited.Stderr, Unanswered: exited.Requests, Uptime: exited.Duration, Retry: verdict.Retry,
		}
		if silent {
			l.exit.Advice = text.PinAdvice(l.packageStarted())
		}
		close(l.judged)
	})
}

// decideExit judges an exit within a decision, and records it with what follows from that.
func (s *Server) decideExit(emit store.Emit, x lifecycle.RecordExit, exited events.Event, at moment) {
	in, _ := s.eng.ledgers.Instance(s.id)
	x.Overlapped = !wait.Closed(s.frames.Ready()) && s.overlapped()
	verdict := x.Judge(exited, in.Cause)
	s.noteVerdict(x, verdict)
	if verdict.Unrecorded != "" {
		s.emit(emit, events.Event{Kind: events.StopRequested, Time: exited.Time, Actor: events.ActorOwner, Cause: verdict.Cause, Reason: verdict.Unrecorded})
	}
	if verdict.Retry && x.Overlapped {
		exited.Cause = events.CauseReplaced
	}
	s.emit(emit, exited)
	if verdict.Failure != "" {
		s.coolDown(emit, verdict.Failure, at)
	} else if verdict.Retry {
		s.waitForOldCopies()
	}
}

func (s *Server) noteVerdict(x lifecycle.RecordExit, verdict lifecycle.Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcome.Verdict, s.outcome.Code, s.outcome.Signalled = verdict, x.Code, x.Signal != ""
}

// exitEvent describes the leader's end, once what it wrote has been read.
func (s *Server) exitEvent(status lifecycle.LeaderExited, at time.Time) events.Event {
	limit, cancel := context.WithTimeout(context.Background(), outputLag)
	defer cancel()
	if s.knownEmpty() {
		wait.Within(2*sinkLimit, s.stderr.drained) // nothing holds the pipe, so its end is near
	}
	select {
	case <-s.stderr.drained:
	case <-limit.Done():
	}
	select {
	case <-s.frames.Quiet():
	case <-s.stdout.closed:
	case <-limit.Done():
	}
	unanswered := s.frames.InFlight()
	for i, r := range unanswered {
		unanswered[i].Method, unanswered[i].Tool = s.redactor.Text(r.Method), s.redactor.Text(r.Tool)
	}
	return events.Event{
		Kind: events.Exited, Time: at, Actor: events.ActorOwner, PID: s.leader.PID,
		ExitCode: status.Code, Signal: status.Signal, Duration: at.Sub(s.born),
		Stderr: s.redactor.Tail(s.stderr.text(), tailStored), Requests: unanswered, Memory: s.memory.Load(),
		OOM: text.Killed(status.Code, status.Signal) && s.tree.OOM(),
	}
}

// knownEmpty reports whether a keeper or a job vouches that the tree has ended.
func (s *Server) knownEmpty() bool {
	if s.leader.Containment != events.ContainedByJob {
		return wait.Closed(s.leader.Emptied)
	}
	members, err := s.tree.Members()
	return err == nil && len(members) == 0
}

// climb takes the tree down the ladder, beside the loop.
func (l *loop) climb(c lifecycle.Climb) {
	crashed := wait.Closed(l.leaderGone)
	if !crashed {
		l.measureKnown()
	}
	l.tree.SetPatience(c.Patience)
	ended := false
	if l.stdin.pipe != nil || l.host != nil {
		ended = l.tree.Ask(l.askCtx, c.Signal, l.stdin.closePipe, l.leaderGone, l.recordStep)
	}
	if !ended {
		l.send(lifecycle.GraceOver{})
	}
	l.stopSampling()
	if c.Shared && platform.HasSignals && !wait.Closed(l.leader.Emptied) {
		look, cancel := context.WithTimeout(l.graceCtx, diskWait)
		defer cancel()
		_ = l.eng.log.View(look, func() { // if it cannot be read, a second SIGTERM is the lesser harm
			// A signal is recorded after it is sent, so an exit may be the first news of one.
			if in, _ := l.eng.ledgers.Instance(l.id); l.signalledByOther.Load() || crashed && in.Cause != "" && l.host == nil {
				l.tree.MarkSignalled()
			}
		})
	}
	l.send(lifecycle.TreeEnded{Closing: l.endTree(l.graceCtx)})
}

// endTree climbs the ladder from SIGTERM, and returns the closing event.
func (s *Server) endTree(ctx context.Context) events.Event {
	closing, delegated := s.delegateIfBlind(ctx)
	if !delegated {
		closing = s.tree.End(ctx, false, s.recordKill)
		closing.Actor = events.ActorOwner
	}
	if !delegated && closing.Kind == events.ReapFailed {
		second, keeperTried := s.delegateIfBlind(ctx)
		if keeperTried {
			closing = second
		}
	}
	cutOff := s.signalled.Load() && !wait.Closed(s.frames.Ready())
	return removeRemains(s.eng.sys, s.id, s.cleanup, cutOff, closing, s.recordStep)
}

func (s *Server) recordStep(step events.Event) {
	step.Actor = events.ActorOwner
	s.record(step)
}

// recordKill also closes stdin, which a stop that began with a signal has left open so
// that the server gets to handle the signal first.
func (s *Server) recordKill(step events.Event) {
	s.recordStep(step)
	if step.Kind == events.KillSent {
		s.stdin.closePipe()
	}
}

// delegateIfBlind leaves the ladder to the keeper if this process cannot read the
// process table, as when it is out of descriptors: just when stopping servers matters.
func (s *Server) delegateIfBlind(ctx context.Context) (closing events.Event, delegated bool) {
	if s.leader == nil || s.leader.Delegate == nil || wait.Closed(s.leader.Emptied) || wait.Closed(s.leader.KeeperLost) {
		return closing, false
	}
	if _, err := platform.Reread(s.eng.sys.table(), s.cleanup.Keeper); err == nil || errors.Is(err, platform.ErrGone) {
		return closing, false
	}
	s.stdin.closePipe()
	steps, closing, err := decodeSteps(s.leader.Delegate(ctx.Err() != nil))
	for _, step := range steps {
		step.Actor = events.ActorKeeper
		s.record(step)
	}
	closing.Actor = events.ActorKeeper
	return closing, err == nil
}

// finish records the closing event and lets go of everything. The keeper goes last: if
// the owner dies before the record is durable, the keeper completes it.
func (l *loop) finish(closing events.Event) {
	l.frames.EndCalls("the server could not be ended") // unless its exit has come
	l.recordUsage(ifCalled)
	posted := l.recordClosing(closing)
	l.stdin.closePipe()
	if l.leader.Stdout != nil {
		l.leader.Stdout.Finish()
		l.leader.Stderr.Finish()
	}
	l.releaseAfter(closing, posted)
	l.tellLeftovers(closing)
	wait.Within(sinkLimit, l.stderr.flushed())
	l.noteUse()
	l.files.Close(diskWait)
	l.usage.close()
	l.judging.Wait()
}

// releaseAfter lets the keeper go once the closing event is posted. One that holds
// survivors may be the only proof of them, so it stays until they are on record. If
// Close cannot record them either, it stays for a reaper, or takes over when the host ends.
func (s *Server) releaseAfter(closing events.Event, posted <-chan error) {
	e := s.eng
	if closing.Kind == events.ReapFailed {
		s.err = survivorsError(s.scope, s.name, closing.Reason)
	}
	logErr := e.waitDurable(posted)
	if logErr == nil || s.err == nil || s.cleanup.Keeper.PID == 0 {
		if closing.Shares() && s.leader.Entrust != nil {
			s.leader.Entrust(closing.Processes)
		}
		s.release()
		return
	}
	go func() {
		for {
			err := e.flush(e.life)
			if err == nil {
				s.release()
				return
			}
			closed := wait.Within(time.Second, e.life.Done())
			if closed {
				return
			}
		}
	}()
}

// release lets the keeper go, once. A second caller waits on a channel: behind the mutex of a
// sync.Once it would stop the simulation's clock, for which the first may be waiting.
func (s *Server) release() {
	if s.child == nil {
		return
	}
	begun := s.releasing.Swap(true)
	if !begun {
		s.child.Release()
		close(s.released)
	}
	<-s.released
}

// retire forgets a server that is over.
func (s *Server) retire() {
	s.eng.mu.Lock()
	delete(s.eng.servers, s.id)
	if s.err != nil {
		s.eng.stuck = append(s.eng.stuck, s)
	}
	s.eng.mu.Unlock()
	family.forget(s)
	close(s.done)
}
