package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/store"
)

// lastWordsLimit bounds the wait for output that was written before the leader's end
// but not yet read. It runs out only if a descendant holds the pipe, or nobody reads.
const lastWordsLimit = 100 * time.Millisecond

// lastWords describes the leader's end, once what it wrote has been read.
func (s *Server) lastWords(status platform.Status) events.Event {
	at := time.Now()
	s.request(StopRequest{})
	limit, cancel := context.WithTimeout(context.Background(), lastWordsLimit)
	defer cancel()
	if s.knownEmpty() {
		within(2*sinkPatience, s.stderr.drained) // nothing holds the pipe, so its end is near
	}
	select {
	case <-s.stderr.drained:
	case <-limit.Done():
	}
	select {
	case <-s.frames.Quiet():
	case <-s.stdout.hungUp.Done():
	case <-limit.Done():
	}
	unanswered := s.frames.InFlight()
	for i, r := range unanswered {
		unanswered[i].Method, unanswered[i].Tool = s.redactor.Text(r.Method), s.redactor.Text(r.Tool)
	}
	s.mu.Lock()
	memory := s.memory
	s.mu.Unlock()
	return events.Event{
		Kind: events.Exited, Time: at, Actor: events.ActorOwner, PID: s.leader.PID,
		ExitCode: status.Code, Signal: status.Signal, Duration: at.Sub(s.born),
		Stderr: s.redactor.Tail(s.stderr.text(), tailStored), Requests: unanswered, Memory: memory,
		OOM: status.Signal == events.SIGKILL && s.tree.OOM(),
	}
}

// knownEmpty reports whether a keeper or a job vouches that the tree has ended.
func (s *Server) knownEmpty() bool {
	if s.leader.Containment != events.ContainedByJob {
		return isClosed(s.leader.Emptied)
	}
	members, err := s.tree.Members()
	return err == nil && len(members) == 0
}

// judge records the exit and decides whether it was a failure. It decides on the log,
// because another process may have asked for the stop.
func (s *Server) judge(exited events.Event) {
	clean := exited.ExitCode != nil && *exited.ExitCode == 0
	dismissed := clean && s.stdin.wasDismissed()
	s.mu.Lock()
	stop, cause := s.stop, events.Cause("")
	if s.asked {
		cause = stop.Cause
	}
	s.exit = Exit{
		Code: exited.ExitCode, Signal: exited.Signal, Cause: cause,
		Stderr: exited.Stderr, Unanswered: exited.Requests, Uptime: exited.Duration,
	}
	if cause == "" && dismissed {
		s.exit.Cause = events.CauseClientClosed
	}
	s.mu.Unlock()
	posted := s.eng.log.Post(func(emit store.Emit) {
		in, _ := s.eng.ledgers.Instance(s.id)
		cause := cmp.Or(cause, in.Cause)
		if cause == "" && dismissed {
			cause = events.CauseClientClosed
			s.emit(emit, events.Event{Kind: events.StopRequested, Time: exited.Time, Actor: events.ActorOwner, Cause: cause, Reason: "stdin was closed"})
		}
		s.emit(emit, exited)
		switch {
		case cause == "" && (stop.Cause.Failure() || exited.Duration < s.eng.opts.Cooldown.Stable):
			s.coolDown(emit, describeExit(exited))
		case cause.Failure():
			s.coolDown(emit, cmp.Or(stop.Reason, string(cause)))
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if !isClosed(s.judged) {
			s.exit.Cause = cause
		}
	})
	close(s.ended)
	_ = s.eng.settle(posted) // the log keeps trying
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.judged)
}

func describeExit(e events.Event) string {
	how := "ended"
	if e.ExitCode != nil {
		how = fmt.Sprint("exited with status ", *e.ExitCode)
	} else if e.Signal != "" {
		how = "was killed by " + string(e.Signal)
	}
	how += " after " + e.Duration.Round(time.Millisecond).String()
	if said := strings.TrimSpace(e.Stderr); said != "" {
		how += ": " + clip(strings.TrimSpace(said[strings.LastIndexByte(said, '\n')+1:]), 200)
	}
	return how
}
