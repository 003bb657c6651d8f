package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/platform"
)

// supervise takes over a leader that has just started or been adopted, and sees the
// instance through to its end.
func (s *Server) supervise(spec Spec) {
	s.tree = platform.NewTree(s.eng.sys.table(), s.claim(), s.leader.Emptied)
	s.frames = frames.NewTracker()
	s.stdin = &stdin{server: s, pipe: s.leader.Stdin}
	s.stdout = &stdout{server: s, pipe: s.leader.Stdout, hungUp: newSignal()}
	if s.leader.Stderr == nil {
		s.stderr = drainStderr(strings.NewReader(""), nil)
	} else {
		s.stderr = drainStderr(s.leader.Stderr, spec.Stderr)
	}
	close(s.started)

	watching, stopWatching := context.WithCancel(context.Background())
	sampling, stopSampling := context.WithCancel(context.Background())
	var sampler, watchers sync.WaitGroup
	sampler.Go(func() { s.sample(sampling) })
	watchers.Go(func() { s.watchLeader(watching) })
	for _, limit := range s.limits(spec) {
		watchers.Go(limit)
	}
	go func() {
		<-s.stopping
		s.firstRung()
		stopSampling()
		sampler.Wait()
		closing := s.endTree()
		if closing.Kind == events.Reaped {
			within(platform.KillLimit, s.ended) // the exit belongs before the closing
			closing.Time = time.Now()
		}
		stopWatching()
		s.finish(closing, &watchers)
	}()
}

// sample records the tree's members whenever they change, for a recovery to go by.
func (s *Server) sample(ctx context.Context) {
	same := func(a, b events.Process) bool { return a.Identity == b.Identity && a.Spared == b.Spared }
	last := []events.Process{s.leader.Process()}
	s.tree.Watch(ctx, func(members platform.Members) {
		s.eng.checkLog()
		if len(members) == 0 {
			s.tree.WakeKeeper() // if it is stopped, it is sitting on the leader's exit
			return
		}
		s.mu.Lock()
		s.memory, _ = members.Usage()
		s.mu.Unlock()
		if now := members.Roster(); !slices.EqualFunc(now, last, same) {
			last = now
			s.record(events.Event{Kind: events.DescendantsSeen, Processes: now})
		}
	})
}

// watchLeader records what happens to the leader, up to its end.
func (s *Server) watchLeader(ctx context.Context) {
	ready, keeperLost := s.frames.Ready(), s.leader.KeeperLost
	noteReady := func(at time.Time) {
		if isClosed(ready) {
			ready = nil
			s.record(events.Event{Kind: events.Ready, Time: at, Duration: at.Sub(s.born)})
		}
	}
	stable := time.NewTimer(s.eng.opts.Cooldown.Stable)
	defer stable.Stop()
	for {
		select {
		case <-ready:
			noteReady(time.Now())
		case <-keeperLost:
			keeperLost = nil
			left := events.ContainedByNothing
			if s.leader.Containment == events.ContainedByKeeperCgroup {
				left = events.ContainedByCgroup
			}
			s.record(events.Event{Kind: events.KeeperLost, PID: s.cleanup.Keeper.PID, Containment: left})
		case <-stable.C:
			s.provedStable()
		case status := <-s.leader.Exited:
			exited := s.lastWords(status)
			noteReady(exited.Time) // a reply that is read late was written before the end
			s.judge(exited)
			return
		case <-ctx.Done():
			return
		}
	}
}

// finish records the closing event and lets go of everything. The keeper goes last: if
// the owner dies before the record is durable, the keeper completes it.
func (s *Server) finish(closing events.Event, watchers *sync.WaitGroup) {
	posted := s.conclude(closing)
	s.stdin.closePipe()
	if s.leader.Stdout != nil {
		s.leader.Stdout.Finish()
		s.leader.Stderr.Finish()
	}
	s.releaseAfter(closing, posted)
	within(sinkPatience, s.stderr.flushed)
	watchers.Wait()
	if closing.Kind == events.ReapFailed {
		s.retire(survivorsError(s.scope, s.name, closing.Reason))
	} else {
		s.retire(nil)
	}
}

// releaseAfter lets the keeper go once the closing event is posted. One that holds
// survivors may be the only proof of them, so it stays until they are on record. If
// Close cannot record them either, it stays for a reaper, or takes over when the host ends.
func (s *Server) releaseAfter(closing events.Event, posted <-chan error) {
	e := s.eng
	if e.settle(posted) == nil || closing.Kind != events.ReapFailed || s.cleanup.Keeper.PID == 0 {
		s.release()
		return
	}
	go func() {
		for e.flush(e.life) != nil {
			if within(time.Second, e.life.Done()) {
				return
			}
		}
		s.release()
	}()
}

func (s *Server) release() {
	if s.child != nil {
		s.released.Do(s.child.Release)
	}
}
