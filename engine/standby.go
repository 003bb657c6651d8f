package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/store"
)

// Policy says what is to follow each process of a [Standby]. With the zero value nothing does.
type Policy struct {
	// Lasting lets another process follow an idle stop, a restart or a failed wake.
	Lasting bool
	// Retry also lets one follow a crash, at the next use. Restart starts that at once, until
	// five in a row have had no call. Both need Lasting.
	Retry, Restart bool
	// CooldownWait is the longest cooldown that is waited out. A [Host] waits out any.
	CooldownWait time.Duration

	// Prepare, if set, is called before each attempt at a start. It may change its copy of the
	// spec, apart from the name and scope, and its error fails the start.
	Prepare func(context.Context, *Spec) error
	// OnLogFailure, if set, is asked when a start cannot be recorded. If it returns true the
	// server starts all the same, and is recorded once the log works again. Until then no other
	// process can find it, and only its keeper would end it after a crash.
	OnLogFailure func(error) (startAnyway bool)
	// Cooling, if set, is called when a wait for a cooldown begins.
	Cooling func(*CooldownError)
	// Warn, if set, tells a person what follows a failure. It must not block.
	Warn func(message string)
}

// Demand says whether a request is waiting for a server, with a few words for the log, and
// returns a channel that receives when that may have changed. A start that was made for a
// request leaves the line for a place once none is waiting.
type Demand func() (wanted bool, why string, changed <-chan struct{})

func always() (wanted bool, why string, changed <-chan struct{}) { return true, "", nil }

// Standby is a server that outlives its instances. [Standby.Next] starts one after another, as
// its [Policy] says. While it has none it is dormant: it is in the ledgers, under the id that
// its next instance will have, and can be stopped and restarted like any other.
type Standby struct {
	eng     *Engine
	spec    Spec
	policy  Policy
	stopped chan struct{}
	stop    func()
	woken   chan struct{}
	npx     *npx.Starter // nil unless npx is to be left out

	// These belong to Next. Why is the reason for a start that no request has asked for.
	last lifecycle.Ending
	why  string
	// direct is what the start under way runs in place of npx, or nil.
	direct *npx.Launch

	// These are under the engine's mutex. Current is the latest instance, until its end is taken
	// up, and record the dormant event, while it holds.
	current *Server
	next    events.InstanceID
	latest  *Server // as current, but also one that is on record and did not start
	mended  string  // see TryAgain
	record  *events.Event
}

// Supervise returns a standby that is not yet in the ledgers. It lasts until it is stopped or
// the engine is closed, and starts nothing before [Standby.Next] is called.
func (e *Engine) Supervise(spec Spec, policy Policy) (*Standby, error) {
	if err := spec.validate(); err != nil {
		return nil, err
	}
	spec.Restartable = policy.Lasting
	b := &Standby{
		eng: e, spec: spec, policy: policy, stopped: make(chan struct{}), woken: make(chan struct{}, 1),
		last: lifecycle.Ending{First: true},
	}
	b.stop = sync.OnceFunc(func() { close(b.stopped) })
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrClosed
	}
	e.standbys = append(slices.DeleteFunc(e.standbys, func(old *Standby) bool { return wait.Closed(old.stopped) }), b)
	e.scopes[spec.Scope] = true
	return b, nil
}

// Standby is [Engine.Supervise] with a policy that is Lasting, and with restart has Restart.
func (e *Engine) Standby(spec Spec, restart bool) (*Standby, error) {
	return e.Supervise(spec, Policy{Lasting: true, Restart: restart})
}

// Next returns the server's next process, once its policy and the demand call for one. A nil
// demand always does. It first waits for the end of the last process, unless that is draining.
//
// It fails with [ErrOver] if nothing is to follow, with [ErrStopped] after a stop of the dormant
// server, and with [ErrClosed] or the context's error. Any other error is that of a start, after
// which Next can be called again. Only one call may run at a time.
func (b *Standby) Next(ctx context.Context, demand Demand) (*Server, error) {
	if demand == nil {
		demand = always
	}
	if err := b.takeUpEnd(ctx); err != nil {
		return nil, err
	}
	var cooldown *CooldownError
	b.last.Cooling = 0
	for {
		wanted, why, changed := demand()
		sequel := lifecycle.Next(b.rules(), b.last, wanted)
		if sequel == lifecycle.NoMore {
			return nil, ErrOver
		}
		if err := b.interrupted(ctx); err != nil {
			return nil, err
		}
		switch sequel {
		case lifecycle.WaitForUse:
			b.last.Cooling, b.last.Waited = 0, 0
			b.awaitUse(ctx, changed)
		case lifecycle.WaitForCooldown:
			b.awaitCooldown(ctx, cooldown, demand)
		case lifecycle.Refuse:
			return nil, b.notStarted(b.withRemedy(cooldown))
		case lifecycle.StartNow:
			server, err := b.attempt(ctx, why, demand)
			if errors.Is(err, errUnwanted) {
				continue
			}
			cooldown = cooldownOf(err)
			if cooldown == nil {
				return server, err
			}
			b.last.Cooling = cooldown.Left
		}
	}
}

func (b *Standby) rules() lifecycle.Policy {
	rules := lifecycle.Policy{Lasting: b.policy.Lasting, Host: b.spec.Host != nil, CooldownWait: b.policy.CooldownWait}
	if b.policy.Restart {
		rules.AfterFailure = lifecycle.RetryAtOnce
	} else if b.policy.Retry {
		rules.AfterFailure = lifecycle.RetryOnUse
	}
	return rules
}

// interrupted returns the reason why no process is to start any more, or nil.
func (b *Standby) interrupted(ctx context.Context) error {
	switch {
	case b.eng.life.Err() != nil:
		return ErrClosed
	case wait.Closed(b.stopped):
		return ErrStopped
	}
	return context.Cause(ctx)
}

// takeUpEnd makes the end of the current instance, if there is one, the last.
func (b *Standby) takeUpEnd(ctx context.Context) error {
	b.eng.mu.Lock()
	s := b.current
	b.eng.mu.Unlock()
	if s == nil {
		return nil
	}
	if !s.draining() && !wait.Closed(s.done) {
		select {
		case <-s.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	b.last, b.why = s.ending(), ""
	b.eng.mu.Lock()
	mended := b.mended
	b.mended = ""
	b.eng.mu.Unlock()
	switch end := b.last.End; {
	case mended != "":
		b.last.Mended, b.why = true, mended
	case end == lifecycle.Overlapped:
		b.why = "the last try met an earlier copy that was still ending"
		if s.lostFile.Load() {
			b.why = "the last try missed a file of its package, so npx was to install that again"
		}
	case end == lifecycle.Restarted:
		b.why = restartAsked
	case end != lifecycle.Rested && end != lifecycle.Stopped:
		b.explainEnd(s)
	}
	record := b.follow(s)
	if record != nil { // it is draining, so its closing comes too late for that
		b.eng.log.Post(record)
	}
	b.eng.mu.Lock()
	defer b.eng.mu.Unlock()
	b.current, b.latest = nil, nil
	return nil
}

// TryAgain has [Standby.Next] start another process at once, whatever the policy says about the
// failure of the current one. It is for a holder that has mended the cause, and says how.
func (b *Standby) TryAgain(why string) {
	b.eng.mu.Lock()
	defer b.eng.mu.Unlock()
	b.mended = why
}

// Mended records, of the latest instance, that its holder has made up for the fault that the reason names.
func (b *Standby) Mended(mend events.Mend, reason string) {
	b.eng.mu.Lock()
	s := b.latest
	b.eng.mu.Unlock()
	if s != nil {
		s.record(events.Event{Kind: events.Mended, Mend: mend, Reason: s.redactor.Excerpt(reason)})
	}
}

const restartAsked = "a restart was asked for"

// explainEnd tells a person, and the log, what follows an end that nobody asked for.
func (b *Standby) explainEnd(s *Server) {
	what := "the server"
	if b.spec.Host != nil {
		what = b.spec.Name
	}
	what += " " + s.exit.describe()
	switch sequel := lifecycle.Next(b.rules(), b.last, false); {
	case sequel == lifecycle.StartNow:
		b.why = what
		if b.last.End != lifecycle.Finished { // as some do after each call
			b.warn(what + "; starting it again")
		}
	case sequel == lifecycle.WaitForUse && b.last.End != lifecycle.Finished:
		b.warn(what + "; the next request will start it again")
	case b.last.End == lifecycle.Survived && b.policy.Restart && s.exit.Cause == "" && wait.Closed(s.judged):
		b.warn(what + "; not starting it again while its leftovers run")
	}
}

func (b *Standby) warn(message string) {
	if b.policy.Warn != nil {
		b.policy.Warn(message)
	}
}

func (b *Standby) awaitUse(ctx context.Context, changed <-chan struct{}) {
	select {
	case <-b.woken:
		b.last.End, b.why = lifecycle.Restarted, restartAsked
	case <-changed:
	case <-b.stopped:
	case <-b.eng.life.Done():
	case <-ctx.Done():
	}
}

// liftPause is the longest that a wait goes on after somebody has lifted its cooldown.
const liftPause = time.Second

// awaitCooldown also returns once no start is called for any more. It only reads the log, so that a guard can be suspended meanwhile.
func (b *Standby) awaitCooldown(ctx context.Context, cooldown *CooldownError, demand Demand) {
	if b.spec.Host != nil {
		b.warn(fmt.Sprintf("%v; waiting, unless '%s' lifts that", cooldown, b.liftCommand()))
	} else {
		b.warn(cooldown.Error() + "; waiting")
	}
	if b.policy.Cooling != nil {
		b.policy.Cooling(cooldown)
	}
	began := time.Now()
	for lasts := true; lasts && b.interrupted(ctx) == nil; {
		wanted, _, changed := demand()
		if lifecycle.Next(b.rules(), b.last, wanted) != lifecycle.WaitForCooldown {
			break
		}
		select {
		case <-changed:
		case <-time.After(min(cooldown.Left-time.Since(began), liftPause)):
		case <-b.stopped:
		case <-b.eng.life.Done():
		case <-ctx.Done():
		}
		lasts = time.Since(began) < cooldown.Left
		if lasts {
			_ = b.eng.log.View(ctx, func() { lasts = b.eng.cooling(cooldown.key()) != nil }) // if it cannot be read, the time will tell
		}
	}
	b.last.Cooling, b.last.Waited = 0, b.last.Waited+max(time.Since(began), time.Millisecond)
}

// withRemedy adds to a refusal what a wrapper's user can do about it.
func (b *Standby) withRemedy(cooldown *CooldownError) error {
	if !b.eng.wraps() {
		return cooldown
	}
	return fmt.Errorf("%w; lift that with: %s", cooldown, b.liftCommand())
}

// liftCommand is meant for a person's shell, which has neither this process's directory nor
// the variables that a client gave it.
func (b *Standby) liftCommand() string {
	words := []string{"mcplc", "cooldown", "clear"}
	if b.eng.dirChosen {
		words = append(words, "--dir", b.eng.opts.Dir)
	}
	return text.Command(append(words, text.ServerArgs(&b.spec.Scope, b.spec.Name)...)...)
}

// cooldownOf returns the cooldown that has refused a start, unless the command could not start anyway.
func cooldownOf(err error) *CooldownError {
	if errors.Is(err, ErrStart) || errors.Is(err, ErrBadDir) {
		return nil
	}
	var cooldown *CooldownError
	errors.As(err, &cooldown)
	return cooldown
}

// attempt tries to start a process. Only a cooldown, an interruption or the end of the demand
// leaves the last end as it was.
func (b *Standby) attempt(ctx context.Context, why string, demand Demand) (server *Server, err error) {
	last := b.last
	last.Cooling = 0
	if lifecycle.Next(b.rules(), last, false) == lifecycle.StartNow { // it needs no request
		demand = always
	}
	if b.why != "" {
		why = b.why
	}
	spec := b.spec
	err = b.prepareNpx(ctx, spec) // first, so that Prepare sees what that installs
	if err == nil && b.policy.Prepare != nil {
		err = b.policy.Prepare(ctx, &spec)
	}
	if err == nil {
		err = spec.validate()
	}
	if err == nil && b.npx != nil && !reflect.DeepEqual(spec.forNpx(), b.spec.forNpx()) {
		err = b.prepareNpx(ctx, spec)
	}
	if err == nil {
		server, err = b.eng.spawn(ctx, spec, b, why, demand)
	}
	if errors.Is(err, errUnwanted) {
		return nil, err
	}
	select {
	case <-b.woken: // this start serves that request too
	default:
	}
	if err == nil || cooldownOf(err) != nil {
		return server, err
	}
	if interruption := b.interrupted(ctx); interruption != nil {
		return nil, interruption
	}
	return nil, b.notStarted(err)
}

func (b *Standby) notStarted(err error) error {
	b.last, b.why = lifecycle.Ending{End: lifecycle.NotStarted, First: b.last.NextIsFirst(), Unused: b.last.Unused}, ""
	if lifecycle.Next(b.rules(), b.last, false) == lifecycle.WaitForUse {
		b.warn(err.Error() + "; the next request will try again")
	}
	return err
}

// Sleep records that the server waits for its first use. It does not wait for the log.
func (b *Standby) Sleep() {
	b.last.First = false
	record := b.sleep("")
	b.eng.log.Post(func(emit store.Emit) {
		b.eng.recordRun(emit)
		record(emit, events.CauseUnused)
	})
	if b.npx != nil {
		b.npx.Rest(b.spec.forNpx())
	}
}

// Start is [Engine.Spawn], with a few words for the log on why, for a holder that decides by
// itself when to start. The last instance must be done. After a stop it fails with [ErrStopped].
func (b *Standby) Start(ctx context.Context, why string) (*Server, error) {
	return b.eng.spawn(ctx, b.spec, b, why, always)
}

// Stopped is closed once the server is stopped for good: by [Engine.StopInstances] in any
// process, by a shutdown of its scope, or by [Standby.Release].
func (b *Standby) Stopped() <-chan struct{} { return b.stopped }

// Woken receives when a restart is asked of the server while it is dormant. It is for a holder
// that calls [Standby.Start], which should then do so.
func (b *Standby) Woken() <-chan struct{} { return b.woken }

// Release says that no process will follow, and takes the server off the dormant ledger. It
// leaves a running instance to its caller, and does not wait for the log.
func (b *Standby) Release() {
	b.stop()
	b.eng.mu.Lock()
	id := b.next
	b.latest = nil
	b.eng.standbys = slices.DeleteFunc(b.eng.standbys, func(other *Standby) bool { return other == b })
	b.eng.mu.Unlock()
	if id == "" {
		return
	}
	b.eng.log.Post(func(emit store.Emit) {
		if in, dormant := b.eng.dormant(id); dormant {
			emit(subjectOf(in).about(events.Event{
				Kind: events.StopRequested, Actor: events.ActorOwner, Cause: events.CauseRequested, Reason: "its holder has let go of it",
			}))
		}
	})
}

// follow returns the decision that makes the standby dormant after an instance, if its policy
// says so. It returns nil if that is taken care of.
func (b *Standby) follow(s *Server) (decide func(store.Emit)) {
	if !b.policy.Lasting {
		return nil
	}
	s.followed.Do(func() {
		record := b.sleep(s.id)
		decide = func(emit store.Emit) {
			if ending := s.ending(); lifecycle.Next(b.rules(), ending, false) != lifecycle.NoMore {
				record(emit, ending.End.Dormancy())
			}
		}
	})
	return decide
}

// sleep chooses the next id, and returns the part of a decision that records it.
func (b *Standby) sleep(previous events.InstanceID) func(store.Emit, events.Cause) {
	e, command := b.eng, slices.Concat([]string{b.spec.Command}, b.spec.Args)
	id := events.InstanceID(e.sys.newID())
	dir, _ := filepath.Abs(b.spec.Dir) // empty if the host's own was deleted
	redactor := redact.New(slices.Concat(os.Environ(), b.spec.Env), command)
	dormant := redactor.Event(events.Event{Kind: events.Dormant, Previous: previous, Command: abridge(redactor.Args(command)), Dir: dir})
	if b.spec.Host != nil {
		dormant.Cleanup = &events.Cleanup{Host: true}
	}
	dormant = subject{e.Run(), id, b.spec.Scope, b.spec.Name}.about(dormant)
	e.mu.Lock()
	defer e.mu.Unlock()
	b.next, b.record = id, nil
	return func(emit store.Emit, cause events.Cause) {
		if wait.Closed(b.stopped) {
			return
		}
		dormant.Cause = cause
		emit(dormant)
		e.mu.Lock()
		defer e.mu.Unlock()
		b.record = ptr.To(dormant)
	}
}

// draining reports whether the server's end has begun for a cause after which another may start
// beside it, while its calls finish.
func (s *Server) draining() bool {
	cause := s.frames.StopCause()
	return cause != "" && !cause.Failure() && s.frames.Draining()
}

// ending tells [lifecycle.Next] how a standby's instance has ended, or is ending. The log's
// decision and the standby both ask, so that they cannot disagree.
func (s *Server) ending() lifecycle.Ending {
	ending := lifecycle.Ending{End: lifecycle.NotStarted, First: s.before.NextIsFirst(), Unused: s.before.Unused + 1}
	if s.leader == nil {
		return ending
	}
	s.mu.Lock()
	outcome := s.outcome
	s.mu.Unlock()
	if outcome.Code == nil && !outcome.Signalled && outcome.Cause == "" { // its exit is still to come
		outcome.Cause = s.frames.StopCause()
	}
	outcome.Host, outcome.Served = s.host != nil, s.frames.Served()
	outcome.Called = s.frames.Used() && wait.Closed(s.frames.Ready())
	ending.End = outcome.End(s.before.End == lifecycle.Overlapped)
	ending.First = ending.First && ending.End != lifecycle.Rested
	if s.frames.Used() {
		ending.Unused = 0
	}
	return ending
}
