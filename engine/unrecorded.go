package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"syscall"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/projector"
)

// While the log cannot be written, its decisions wait in a backlog, and the ledgers stand still.
// This file has what an engine needs to go on all the same.

// startsAnyway reports whether the server is to start although the log has failed.
func (s *Server) startsAnyway(cause error) bool {
	switch {
	case s.unrecorded:
	case s.eng.opts.ServeUnrecorded:
		s.unrecorded = true
		s.eng.notices.logFailed(cause)
	case s.standby != nil && s.standby.policy.OnLogFailure != nil:
		s.unrecorded = s.standby.policy.OnLogFailure(logError(cause))
	}
	return s.unrecorded
}

// unlessUnrecorded returns the error that a failure of the log is to Open, if any.
func (e *Engine) unlessUnrecorded(cause error) error {
	switch {
	case cause == nil:
		return nil
	case e.opts.ServeUnrecorded:
		e.notices.logFailed(cause)
		return nil
	}
	return logError(cause)
}

func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (e *Engine) warnOfNoLog(cause error) {
	e.notices.say(slog.LevelWarn, "nothing of this run will be recorded: "+cause.Error())
}

// pendingCooldowns stand in for the cooldowns in the backlog, which a log that cannot even be
// locked never decides. Without them a server that crashes would be started again with no pause.
type pendingCooldowns struct {
	mu  sync.Mutex
	all map[projector.CooldownKey]projector.Cooldown
}

func (p *pendingCooldowns) get(key projector.CooldownKey) (projector.Cooldown, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, ok := p.all[key]
	return c, ok
}

// forget drops those that match, as when the log has them or they are lifted.
func (p *pendingCooldowns) forget(matches func(projector.Cooldown) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.all, func(_ projector.CooldownKey, c projector.Cooldown) bool { return matches(c) })
}

// awaitFailure waits for the record of what may be a failure. If the log cannot take it now, the
// cooldown begins in memory. The reason is empty for what is no failure.
func (s *Server) awaitFailure(posted <-chan error, reason string, at moment) {
	e, key := s.eng, s.cooldownKey()
	logErr := e.waitDurable(posted)
	if logErr == nil || reason == "" || s.fingerprint == "" && !s.unrecorded { // an adopted server has no cooldown
		return
	}
	var logged projector.Cooldown
	e.log.Peek(func() { logged, _ = s.cooldown() })
	p := &e.pending
	p.mu.Lock()
	defer p.mu.Unlock()
	last := cmp.Or(p.all[key], logged)
	if last.Time.After(s.registered) { // it ran already, and has failed of the same cause
		return
	}
	pause := lifecycle.Cooldowns(e.opts.Cooldown).Nth(last.Failures+1, s.id)
	if p.all == nil {
		p.all = map[projector.CooldownKey]projector.Cooldown{}
	}
	p.all[key] = projector.Cooldown{
		CooldownKey: key, Time: at.wall, Until: at.wall.Add(pause), Duration: pause, Failures: last.Failures + 1, Reason: reason, Clock: at.clock,
	}
}
