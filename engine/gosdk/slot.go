package gosdk

import (
	"container/list"
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// overlapAfter is how long a new server waits for the calls on the old one, before it starts
	// beside it.
	overlapAfter = 500 * time.Millisecond
	// maxDormant is how many servers without a process a pool keeps in the ledgers.
	maxDormant = 1024
)

// slot is one spec of one server in a pool. Its standby decides when a process starts, and the
// slot connects each and hands it to those who have asked.
type slot struct {
	pool    *Pool
	spec    engine.Spec
	standby *engine.Standby
	// asked gets a token when the demand may have changed.
	asked chan struct{}
	// retiring is closed once it is given to nobody new, and stop then says why.
	retiring chan struct{}
	stop     engine.StopRequest
	// gone is closed once it will start nothing, and its last process takes no new call.
	gone chan struct{}
	// client is that of the latest start.
	client *mcp.Client

	// These are under the pool's mutex. Current is the latest process, and next the one that
	// callers wait for once that is stopping.
	current, next *member
	cooldown      error // the one that is being waited out
	// stderr and replace are those of the latest caller who asked for a start. They make no other spec.
	stderr  io.Writer
	replace bool
	warned  bool
	history history
	dormant *list.Element // its place among the pool's dormant slots, or nil
}

// errAgain sends a caller from a slot that has ended to a new one.
var errAgain = errors.New("the slot has ended")

// addSlot begins a slot's life, unless the scope was shut down. It needs p.mu held.
func (p *Pool) addSlot(scope context.Context, spec engine.Spec, replaced *slot) (*slot, error) {
	// This comes before the check, so that no shutdown can fall between the two. It is no asker's
	// context, whose end would fail the other askers.
	own, release := p.private.UntilShutdown(spec.Scope)
	s := &slot{pool: p, spec: detach(spec), asked: make(chan struct{}, 1), retiring: make(chan struct{}), gone: make(chan struct{})}
	err := context.Cause(scope)
	if err == nil {
		s.standby, err = p.engine.Supervise(s.spec, engine.Policy{
			Lasting: true, Retry: true, CooldownWait: p.options.CooldownWait, Prepare: s.prepare, Cooling: s.noteCooldown,
		})
	}
	if err != nil {
		release()
		return nil, err
	}
	if p.options.SkipNpx {
		private.SkipNpx(s.standby)
	}
	p.slots[keyOf(spec)] = s
	if replaced != nil {
		s.history = replaced.history
	}
	go func() {
		defer release()
		if replaced != nil {
			<-replaced.gone
		}
		s.run(own)
	}()
	return s, nil
}

// join returns the member that a caller is to have, and whether it was there before. It needs p.mu held.
func (s *slot) join(spec engine.Spec, deadline time.Time) (m *member, found bool) {
	m, found = s.current, true
	if m == nil || m.stopping() {
		if s.next == nil {
			s.next = newMember(s)
		}
		m, found = s.next, false
		s.stderr, s.replace = spec.Stderr, spec.Replace
	}
	m.askers++
	if deadline.After(m.deadline) {
		m.deadline = deadline
	}
	if !found {
		s.nudge()
	}
	return m, found
}

// vacant reports whether the slot has no process to give, and nobody waits for one. It needs p.mu held.
func (s *slot) vacant() bool {
	return (s.current == nil || s.current.stopping()) && (s.next == nil || s.next.askers == 0)
}

func (s *slot) nudge() { wait.Nudge(s.asked) }

// retire gives the slot to nobody new. Its server is stopped once those who have asked for it
// have made their calls. It needs p.mu held.
func (s *slot) retire(cause events.Cause, reason string) {
	p := s.pool
	if wait.Closed(s.retiring) {
		return
	}
	s.wake()
	s.stop = engine.StopRequest{Cause: cause, Reason: reason, Drain: p.options.Drain}
	close(s.retiring)
	s.nudge()
}

// wake takes the slot off the list of dormant ones. It needs p.mu held.
func (s *slot) wake() {
	if s.dormant != nil {
		s.pool.dormant.Remove(s.dormant)
		s.dormant = nil
	}
}

// demand implements [engine.Demand].
func (s *slot) demand() (wanted bool, why string, changed <-chan struct{}) {
	p := s.pool
	p.mu.Lock()
	wanted = s.next != nil && s.next.askers > 0
	if !wanted {
		s.cooldown = nil
	}
	retiring := wait.Closed(s.retiring)
	switch {
	case wanted:
		s.wake()
	case !retiring && s.dormant == nil:
		s.dormant = p.dormant.PushBack(s)
		if p.dormant.Len() > p.maxDormant {
			p.dormant.Front().Value.(*slot).retire("", "")
		}
	}
	p.mu.Unlock()
	if retiring && !wanted {
		s.standby.Release()
	}
	return wanted, "", s.asked
}

func (s *slot) noteCooldown(cooldown *engine.CooldownError) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.cooldown = cooldown
}

// run connects one process after another, until none is to follow.
func (s *slot) run(scope context.Context) {
	defer close(s.gone)
	defer s.standby.Release()
	for {
		server, err := s.standby.Next(scope, s.demand)
		over := scope.Err() != nil || errors.Is(err, engine.ErrOver) || errors.Is(err, engine.ErrStopped) || errors.Is(err, engine.ErrClosed)
		m := s.takeNext(err == nil, err != nil && over)
		switch {
		case err == nil:
			m.serve(server)
		case over:
			m.fail(errAgain)
			return
		default:
			if errors.Is(err, engine.ErrStart) || errors.Is(err, engine.ErrBadDir) {
				s.pool.cacheOf(s.spec, s.client).drop()
			}
			m.fail(err)
		}
	}
}

// takeNext returns the member that callers have waited for, once its start has had an outcome.
func (s *slot) takeNext(started, over bool) *member {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	m := s.next
	if m == nil {
		m = newMember(s) // a restart waits for no caller, since it is to refresh the catalogue too
	}
	s.current, s.next = nil, nil
	s.wake()
	if started {
		s.current = m
	}
	if over {
		s.retire("", "")
		if p := s.pool; p.slots[keyOf(s.spec)] == s {
			delete(p.slots, keyOf(s.spec))
		}
	}
	return m
}

// prepare comes before each start.
func (s *slot) prepare(scope context.Context, spec *engine.Spec) error {
	client, err := s.pool.client(s.spec)
	if err != nil {
		return err
	}
	s.client = client
	s.pool.mu.Lock()
	s.cooldown, spec.Stderr, spec.Replace = nil, s.stderr, s.replace
	s.pool.mu.Unlock()
	draining, err := s.awaitOlder(scope, *spec)
	spec.Replace = spec.Replace && !draining
	spec.IdleTimeout = 0 // until those who wait for it can have it
	return err
}

// awaitOlder waits for the server's older copies in the pool, which may hold locks that it
// needs. It does not wait for long calls, unless spec.Max leaves no room. It reports whether
// any is left.
func (s *slot) awaitOlder(scope context.Context, spec engine.Spec) (left bool, err error) {
	p := s.pool
	var older []*member
	p.mu.Lock()
	for _, m := range p.running {
		if keyOf(m.slot.spec) == keyOf(spec) {
			older = append(older, m)
		}
	}
	p.mu.Unlock()
	overlap := time.Now().Add(overlapAfter)
	for _, m := range older {
		if spec.Replace && differs(m.slot.spec, spec) != "" { // it may have begun a longer drain, as at the end of its lifetime
			go m.stop(engine.StopRequest{Cause: events.CauseReplaced, Drain: p.options.Drain})
		}
		gone := wait.Within(time.Until(overlap), m.gone)
		switch {
		case gone:
		case m.conn.frames.Draining() && (spec.Max == 0 || spec.Max > len(older)):
			left = true
		default:
			if err := await(context.Background(), scope, m.gone); err != nil {
				return false, err
			}
		}
	}
	return left, nil
}

// history is what a server was replaced from. Each of its slots hands it to the next.
type history struct {
	specs []engine.Spec // the latest few
	// returns counts how often one of those was asked for again.
	returns int
}

const (
	maxEarlierSpecs = 4
	// One return to an earlier spec may be a rollback. So many are callers who disagree.
	returnsToWarn = 2
)

// noteReplacement warns, once, of callers who ask for different specs by turns. It needs p.mu held.
func (s *slot) noteReplacement(by engine.Spec, field string) {
	h := &s.history
	if slices.ContainsFunc(h.specs, func(earlier engine.Spec) bool { return differs(earlier, by) == "" }) {
		h.returns++
		if h.returns == returnsToWarn {
			s.pool.private.Warn(by.Scope, by.Name, "is replaced again and again, because its callers ask for an old and a new "+field+
				" by turns; give them all the new one at once, or give each "+field+" its own Scope or Name")
		}
	}
	h.specs = slices.Concat(h.specs[max(0, len(h.specs)+1-maxEarlierSpecs):], []engine.Spec{s.spec})
}

// detach copies what a caller may change while the server runs.
func detach(spec engine.Spec) engine.Spec {
	spec.Args, spec.Env = slices.Clone(spec.Args), slices.Clone(spec.Env)
	spec.Spare, spec.AllowEnv = slices.Clone(spec.Spare), slices.Clone(spec.AllowEnv)
	return spec
}

// differs names a field in which two specs would run a server differently, or returns "".
func differs(a, b engine.Spec) (field string) {
	sameEnv := slices.Equal(a.Env, b.Env) || slices.Equal(sortedEnv(a.Env), sortedEnv(b.Env))
	switch {
	case !sameEnv || a.AllowEnv == nil && (a.Env == nil) != (b.Env == nil):
		return "Env"
	case (a.AllowEnv == nil) != (b.AllowEnv == nil):
		return "AllowEnv"
	}
	b.Env, b.Stderr, b.Replace, b.Restartable = a.Env, a.Stderr, a.Replace, a.Restartable
	// Field by field, so that a new one cannot be forgotten here.
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	for i := range x.NumField() {
		u, v := x.Field(i), y.Field(i)
		if (u.Kind() != reflect.Slice || u.Len()+v.Len() > 0) && !reflect.DeepEqual(u.Interface(), v.Interface()) {
			return x.Type().Field(i).Name
		}
	}
	return ""
}

// sortedEnv orders variables that were listed from a map. Of two with one name the later stays so.
func sortedEnv(env []string) []string {
	return slices.SortedStableFunc(slices.Values(env), func(a, b string) int {
		a, _, _ = strings.Cut(a, "=")
		b, _, _ = strings.Cut(b, "=")
		return strings.Compare(a, b)
	})
}
