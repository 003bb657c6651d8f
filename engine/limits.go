package engine

import (
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
)

// limits returns a function for each limit of the spec, which enforces it until the
// server stops.
func (s *Server) limits(spec Spec) (enforcers []func()) {
	if limit := spec.ReadyTimeout; limit > 0 {
		enforcers = append(enforcers, func() {
			if !within(limit, s.stopping) && !isClosed(s.frames.Ready()) {
				s.request(StopRequest{Cause: events.CauseNotReady, Reason: "no reply within " + limit.String()})
			}
		})
	}
	if limit := spec.IdleTimeout; limit > 0 {
		enforcers = append(enforcers, func() {
			s.stopAfter(limit, s.LastActivity, StopRequest{Cause: events.CauseIdle, Reason: "unused for " + limit.String()})
		})
	}
	if limit := spec.MaxLifetime; limit > 0 {
		// A start that used up the lifetime would leave none for the call that waits for it.
		firstReply := sync.OnceValue(time.Now)
		since := func() time.Time {
			if isClosed(s.frames.Ready()) {
				return firstReply()
			}
			return s.born
		}
		enforcers = append(enforcers, func() {
			select {
			case <-s.frames.Ready():
				firstReply()
			case <-s.stopping:
			}
		}, func() {
			s.stopAfter(limit, since, StopRequest{Cause: events.CauseLifetime, Reason: "older than " + limit.String()})
		})
	}
	return enforcers
}

// stopAfter stops the server once the limit has passed since a moment that may move,
// but never during a request.
func (s *Server) stopAfter(limit time.Duration, since func() time.Time, req StopRequest) {
	left := func() time.Duration { return limit - time.Since(since()) }
	for !within(left(), s.stopping) && !s.stdin.stopIf(func() bool { return left() <= 0 }, req) {
		select {
		case <-s.frames.Quiet():
		case <-s.stopping:
		}
	}
}
