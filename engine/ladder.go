package engine

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/mcplc/mcplc/engine/internal/redact"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// hangUpLimit is how long a server that has closed its stdout gets to exit by itself
// before it is stopped as broken.
const hangUpLimit = 500 * time.Millisecond

// leaving reports whether the server is on its way out by itself. A client sees its
// output end before the engine hears of its exit, and must not turn a crash into a
// stop by reacting quickly.
func (s *Server) leaving() bool {
	p, err := platform.Reread(s.eng.sys.table(), s.leader.Identity)
	return errors.Is(err, platform.ErrGone) || p.Ended || p.Exiting || s.stdout.hungUp.Err() != nil
}

// doomed reports whether the leader has ended, or is being stopped for a failure.
func (s *Server) doomed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return isClosed(s.stopping) && (s.stop.Cause == "" || s.stop.Cause.Failure())
}

// firstRung asks the server to end, and waits for its leader up to the grace.
func (s *Server) firstRung() {
	req, asked := s.acknowledge()
	switch {
	case !asked:
		s.heedOutsideStop()
		return
	case req.Signal == events.SIGTERM, s.leader.Stdin == nil:
		return
	case req.Signal == "":
		s.stdin.closePipe()
	default:
		s.tree.Signal(req.Signal, s.recordStep)
	}
	grace := time.NewTimer(s.cleanup.Grace)
	defer grace.Stop()
	select {
	case <-s.ended:
	case <-grace.C:
	case <-s.terminate.Done():
	case <-s.hurry.Done():
	}
}

// heedOutsideStop finds out whether the leader ended because another process is
// stopping the tree.
func (s *Server) heedOutsideStop() {
	if isClosed(s.leader.Emptied) || !platform.HasSignals || s.stdin.wasDismissed() {
		return
	}
	patience, cancel := context.WithTimeout(s.hurry, hangUpLimit)
	defer cancel()
	_ = s.eng.log.View(patience, func() { // if it cannot be read, a second SIGTERM is the lesser harm
		s.mu.Lock()
		defer s.mu.Unlock()
		if in, _ := s.eng.ledgers.Instance(s.id); in.Cause != "" && !s.asked {
			s.tree.Told()
		}
	})
}

// acknowledge records the stop request, unless the leader's own exit comes first.
func (s *Server) acknowledge() (req StopRequest, asked bool) {
	s.mu.Lock()
	req = s.stop
	s.mu.Unlock()
	if req.Cause == "" {
		<-s.ended
		return req, false
	}
	if s.leaving() {
		if within(hangUpLimit, s.ended) {
			return req, false
		}
		if !req.Cause.Failure() && req.Cause != events.CauseShutdown && !s.stdin.wasDismissed() && time.Since(s.born) < s.eng.opts.Cooldown.Stable {
			req.Cause, req.Reason = events.CauseFailed, "it closed its stdout"
		}
	}
	req.Reason = s.safeReason(req.Reason)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop, s.asked = req, true
	// Posted under the lock, so that the exit is judged after it or without it.
	s.record(events.Event{Kind: events.StopRequested, Actor: events.ActorOwner, Cause: req.Cause, Signal: req.Signal, Reason: req.Reason})
	return req, true
}

func (s *Server) recordStep(step events.Event) {
	step.Actor = events.ActorOwner
	s.record(step)
}

// endTree climbs the rest of the ladder and returns the closing event.
func (s *Server) endTree() events.Event {
	closing, delegated := s.delegateIfBlind()
	if !delegated {
		closing = s.tree.End(s.hurry, false, s.recordKill)
		closing.Actor = events.ActorOwner
	}
	if !delegated && closing.Kind == events.ReapFailed {
		if second, delegated := s.delegateIfBlind(); delegated {
			closing = second
		}
	}
	return sweepUp(s.eng.sys, s.id, s.cleanup, closing, s.recordStep)
}

// recordKill also closes stdin, which a stop that began with a signal has left open so
// that the server gets to handle the signal first.
func (s *Server) recordKill(step events.Event) {
	s.recordStep(step)
	if step.Kind == events.KillSent && s.stdin != nil {
		s.stdin.closePipe()
	}
}

// delegateIfBlind leaves the ladder to the keeper if this process cannot read the
// process table, as when it is out of descriptors: just when stopping servers matters.
func (s *Server) delegateIfBlind() (closing events.Event, delegated bool) {
	if s.leader == nil || s.leader.Delegate == nil || isClosed(s.leader.Emptied) || isClosed(s.leader.KeeperLost) {
		return closing, false
	}
	if _, err := platform.Reread(s.eng.sys.table(), s.cleanup.Keeper); err == nil || errors.Is(err, platform.ErrGone) {
		return closing, false
	}
	s.stdin.closePipe()
	steps, closing, err := decodeSteps(s.leader.Delegate(s.hurry.Err() != nil))
	for _, step := range steps {
		step.Actor = events.ActorKeeper
		s.record(step)
	}
	closing.Actor = events.ActorKeeper
	return closing, err == nil
}

// sweepUp ends what an instance has beyond its processes, and amends the closing event
// if that fails.
func sweepUp(sys system, id events.InstanceID, cleanup events.Cleanup, closing events.Event, record func(events.Event)) events.Event {
	if closing.Kind == events.Reaped && cleanup.Box != "" && len(closing.Processes) > 0 {
		sys.keepBox(id, cleanup.Box)
	}
	if cleanup.Containers == nil {
		return closing
	}
	removed, err := sys.removeContainers(context.Background(), cleanup, id)
	if len(removed) > 0 {
		record(events.Event{Kind: events.ContainersRemoved, Time: time.Now(), Containers: removed})
	}
	if err != nil && closing.Kind == events.Reaped {
		closing = events.Event{Kind: events.ReapFailed, Actor: closing.Actor, Reason: "its containers may still run: " + redact.New(os.Environ(), nil).Text(err.Error())}
	}
	closing.Time = time.Now()
	return closing
}
