package engine

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// forgetAfter is how long the failures of a server that is never started again are
// remembered, so that the ledger does not grow for ever.
const forgetAfter = 7 * 24 * time.Hour

func clockOf(sys system) events.Clock {
	return events.Clock{Boot: sys.place().Boot, Uptime: sys.uptime()}
}

// fingerprintOf is keyed, because what it hashes may hold a guessable secret.
func (e *Engine) fingerprintOf(ctx context.Context, args []string, dir string, env []string) (events.Fingerprint, error) {
	key, err := e.fingerprintKey(ctx)
	if err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%q %q %q", args, dir, env)
	return events.Fingerprint(hex.EncodeToString(mac.Sum(nil)[:8])), nil
}

// fingerprintKey has one spawn fetch the key for all. A thousand that queued for its lock
// would not get through in time.
func (e *Engine) fingerprintKey(ctx context.Context) ([]byte, error) {
	if key := e.key.Load(); key != nil {
		return *key, nil
	}
	fetched := e.keyFetch.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(e.life, max(e.opts.LockTimeout, minDiskLimit))
		defer cancel()
		key, err := e.sys.key(ctx)
		if err == nil {
			e.key.Store(&key)
		}
		return key, err
	})
	select {
	case result := <-fetched:
		return result.Val.([]byte), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Server) cooldownKey() projector.CooldownKey {
	return projector.CooldownKey{Scope: s.scope, Server: s.name, Fingerprint: s.fingerprint}
}

func (s *Server) cooldown() (projector.Cooldown, bool) {
	return s.eng.ledgers.Cooldown(s.cooldownKey())
}

func (s *Server) asAttempt() lifecycle.Attempt {
	return lifecycle.Attempt{ID: s.id, Intent: s.intent.Load()}
}

// cooling refuses a spawn during the server's cooldown.
func (s *Server) cooling() error { return s.eng.cooling(s.cooldownKey()) }

func (e *Engine) cooling(key projector.CooldownKey) error {
	c, ok := e.pending.get(key)
	if !ok {
		c, ok = e.ledgers.Cooldown(key)
	}
	if !ok {
		return nil
	}
	left := lifecycle.Cooldowns(e.opts.Cooldown).Left(c, time.Now(), clockOf(e.sys))
	if left == 0 {
		return nil
	}
	return &CooldownError{Scope: c.Scope, Server: c.Server, Left: left, Failures: c.Failures, Reason: c.Reason, fingerprint: c.Fingerprint}
}

// moment is when something happened, by both clocks. A decision that waits in the log's backlog is
// made again and again, so a cooldown that began with it would never end.
type moment struct {
	wall  time.Time
	clock events.Clock
}

func (e *Engine) now() moment { return moment{time.Now(), clockOf(e.sys)} }

// postFailure records a failure that no exit tells of, and waits for that.
func (s *Server) postFailure(reason string) {
	at := s.eng.now()
	s.awaitFailure(s.eng.log.Post(func(emit store.Emit) { s.coolDown(emit, reason, at) }), reason, at)
}

// coolDown counts a failure, within a decision. An adopted server has no cooldown.
func (s *Server) coolDown(emit store.Emit, reason string, at moment) {
	last, _ := s.cooldown()
	if pause := lifecycle.Cooldowns(s.eng.opts.Cooldown).Pause(s.asAttempt(), last); pause > 0 && s.fingerprint != "" {
		emit(s.about(events.Event{
			Kind: events.CooldownStarted, Time: at.wall, Fingerprint: s.fingerprint, Failures: last.Failures + 1, Reason: reason,
			Duration: pause, Until: at.wall.Add(pause), Clock: &at.clock,
		}))
	}
}

// resetFailures forgets the failures that came before this instance.
func (s *Server) resetFailures() {
	_, pending := s.eng.pending.get(s.cooldownKey())
	s.eng.pending.forget(func(c projector.Cooldown) bool {
		return c.CooldownKey == s.cooldownKey() && c.Time.Before(s.registered)
	})
	had := false
	s.eng.log.Peek(func() { _, had = s.cooldown() })
	if had || pending {
		s.eng.log.Post(func(emit store.Emit) {
			if c, ok := s.cooldown(); ok && s.asAttempt().After(c) {
				emit(s.eng.cleared(c, "the server stayed up for "+s.eng.opts.Cooldown.Stable.String()))
			}
		})
	}
}

func (e *Engine) cleared(c projector.Cooldown, reason string) events.Event {
	return events.Event{Kind: events.CooldownCleared, Run: e.Run(), Scope: c.Scope, Server: c.Server, Fingerprint: c.Fingerprint, Reason: reason}
}

// lift clears the cooldowns that match, within a decision.
func (e *Engine) lift(emit store.Emit, reason string, matches func(projector.Cooldown) bool) []projector.Cooldown {
	all := slices.SortedFunc(e.ledgers.Cooldowns(), func(a, b projector.Cooldown) int { return cmp.Compare(a.Seq, b.Seq) })
	e.recordRun(emit)
	e.pending.forget(matches)
	lifted := slices.DeleteFunc(all, func(c projector.Cooldown) bool { return !matches(c) })
	for _, c := range lifted {
		emit(e.cleared(c, reason))
	}
	return lifted
}

// ClearCooldowns lifts the cooldowns that match, whichever process began them, resets
// their counts of failures, and returns them.
func (e *Engine) ClearCooldowns(ctx context.Context, filter Filter) (lifted []projector.Cooldown, err error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.calls.Done()
	err = e.log.Update(ctx, func(emit store.Emit) error {
		lifted = e.lift(emit, "cleared on request", func(c projector.Cooldown) bool { return filter.matches(c.Scope, c.Server) })
		return nil
	})
	if err != nil {
		return nil, logError(err)
	}
	return lifted, nil
}

// pruneFailures does once an hour what Open does, for a host that runs for months.
func (e *Engine) pruneFailures() {
	hour := int64(time.Since(e.started.Time) / time.Hour)
	last := e.failuresPruned.Swap(hour)
	if last != hour {
		e.forgetOldFailures()
	}
}

func (e *Engine) forgetOldFailures() {
	old := func() []projector.Cooldown {
		all := slices.Collect(e.ledgers.CooldownsOverBy(time.Now().Add(-forgetAfter)))
		return slices.DeleteFunc(all, func(c projector.Cooldown) bool { return c.Left(time.Now(), clockOf(e.sys)) > 0 })
	}
	found := false
	e.log.Peek(func() { found = len(old()) > 0 })
	if found {
		e.log.Post(func(emit store.Emit) {
			e.recordRun(emit)
			for _, c := range old() {
				emit(e.cleared(c, "not started again for a week"))
			}
		})
	}
}
