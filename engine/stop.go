package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/store"
)

// StopRequest says why and how to stop a server.
type StopRequest struct {
	// Cause defaults to [events.CauseRequested].
	Cause events.Cause
	// Signal, if set, is sent instead of closing stdin: SIGINT or SIGHUP as the first
	// rung, or SIGTERM to begin at the second. Windows has no signals and ignores it.
	Signal events.Signal
	// Reason is a few words for the log.
	Reason string
}

// Stop ends the server's whole tree. It closes stdin, then sends SIGTERM, then SIGKILL,
// waiting up to the grace in between. A context that ends hurries it to SIGKILL rather
// than abandoning it. It is safe to repeat, and after the server has ended.
//
// The only failure is [ErrSurvivors].
func (s *Server) Stop(ctx context.Context) error { return s.StopWith(ctx, StopRequest{}) }

// StopWith is Stop with a cause and a first signal. During a stop, SIGTERM moves the
// ladder up to that rung, and all else is ignored.
func (s *Server) StopWith(ctx context.Context, req StopRequest) error {
	if !slices.Contains([]events.Signal{"", events.SIGINT, events.SIGHUP, events.SIGTERM}, req.Signal) {
		return fmt.Errorf("%w: a stop cannot begin with %q; use SIGINT, SIGHUP or SIGTERM", ErrInvalid, req.Signal)
	}
	req.Cause = cmp.Or(req.Cause, events.CauseRequested)
	return stopAll(ctx, []*Server{s}, req)
}

// Fail is Stop for a server that the caller found broken, as by a bad handshake. It
// counts toward the cooldown, also if the server has been stopped already.
func (s *Server) Fail(ctx context.Context, cause error) error {
	req := StopRequest{Cause: events.CauseFailed, Reason: "reported broken by its caller"}
	if cause != nil {
		req.Reason = cause.Error()
	}
	err := s.StopWith(ctx, req)
	s.mu.Lock()
	first := s.stop.Cause
	s.mu.Unlock()
	if first != events.CauseShutdown && s.eng.enter() == nil {
		defer s.eng.calls.Done()
		reason := s.safeReason(req.Reason)
		_ = s.eng.settle(s.eng.log.Post(func(emit store.Emit) { s.coolDown(emit, reason) })) // the log keeps trying
	}
	return err
}

func (s *Server) safeReason(reason string) string { return clip(s.redactor.Text(reason), 1024) }

// stopAll stops servers in parallel, those still starting too.
func stopAll(ctx context.Context, servers []*Server, req StopRequest) error {
	for _, s := range servers {
		s.request(req)
		defer context.AfterFunc(ctx, s.hurry.give)()
	}
	var errs []error
	for _, s := range servers {
		<-s.done
		errs = append(errs, s.err)
	}
	return errors.Join(errs...)
}

// request begins the end. The leader's own exit is a request with no cause.
func (s *Server) request(req StopRequest) {
	if !platform.HasSignals {
		req.Signal = ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isClosed(s.stopping) {
		s.stop = req
		close(s.stopping)
	}
	if req.Signal == events.SIGTERM {
		s.terminate.give()
	}
}
