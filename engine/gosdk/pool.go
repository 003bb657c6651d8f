package gosdk

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/internal/wait"
)

// PoolOptions tune a [Pool]. The zero value works.
type PoolOptions struct {
	// CooldownWait is the longest cooldown that [Pool.Session] waits out. A longer one
	// is an error that matches [engine.ErrCooldown]. The default is 5 s; negative means none.
	CooldownWait time.Duration

	// ProbeInterval is how often a server is asked for a sign of life: with ping, or
	// from revision 2026-07-28 with server/discover. One that is silent for three
	// probes in a row is ended as hung, unless a call from before its silence is still
	// waiting for it or it never answered a probe at all. Probes do not keep a server from
	// being idle. The default is 30 s; negative means no probes.
	ProbeInterval time.Duration

	// DiscoverTimeout and MaxMessage are those of [Transport].
	DiscoverTimeout time.Duration
	MaxMessage      int

	// Drain is how long the calls in flight may take on a server that is replaced, or whose
	// session was closed. The default is 30 s; negative means none.
	Drain time.Duration

	// SkipNpx asks a command that is npx or npm exec once what it would run, and then starts that
	// program without it. An install goes on after the engine is closed, for up to ten minutes.
	SkipNpx bool
}

const (
	defaultCooldownWait     = 5 * time.Second
	defaultProbeInterval    = 30 * time.Second
	defaultHandshakeTimeout = time.Minute
	defaultDrain            = 30 * time.Second
)

// Pool keeps one session with each server that it is asked for. It is safe for
// concurrent use, and needs no closing: its sessions end with their servers, as in
// [engine.Engine.ShutdownScope] and [engine.Engine.Close].
type Pool struct {
	engine    *engine.Engine
	private   private.Engine
	clientFor func(engine.Spec) *mcp.Client
	options   PoolOptions
	// maxDormant is lowered by a test.
	maxDormant int

	lastClient atomic.Pointer[identity]

	mu        sync.Mutex
	askerLeft sync.Cond
	// slots has the latest of each server. Running also has the processes that are on their way out.
	slots   map[key]*slot
	running map[events.InstanceID]*member
	dormant list.List // of slots, oldest first
	notes   notes
}

type key struct{ scope, name string }

func keyOf(spec engine.Spec) key { return key{spec.Scope, spec.Name} }

// NewPool returns a pool that connects client to servers of eng. All of them get that
// client's roots. Options may be nil.
func NewPool(eng *engine.Engine, client *mcp.Client, options *PoolOptions) *Pool {
	if client == nil {
		return NewPoolFunc(eng, nil, options)
	}
	return NewPoolFunc(eng, func(engine.Spec) *mcp.Client { return client }, options)
}

// NewPoolFunc is [NewPool] with a client for each server, so that a tenant can have its own
// roots and handlers. The pool calls clientFor, concurrently, for each start and each look
// into the catalogue. It may return a new client every time.
func NewPoolFunc(eng *engine.Engine, clientFor func(engine.Spec) *mcp.Client, options *PoolOptions) *Pool {
	p := &Pool{engine: eng, clientFor: clientFor, maxDormant: maxDormant, slots: map[key]*slot{}, running: map[events.InstanceID]*member{}}
	p.askerLeft.L = &p.mu
	if eng != nil {
		p.private = private.Of(eng)
	}
	if options != nil {
		p.options = *options
	}
	p.options.CooldownWait = cmp.Or(p.options.CooldownWait, defaultCooldownWait)
	p.options.ProbeInterval = cmp.Or(p.options.ProbeInterval, defaultProbeInterval)
	p.options.Drain = max(0, cmp.Or(p.options.Drain, defaultDrain))
	return p
}

// Session returns the session with the server of spec's scope and name, and starts
// that server if it is not running: on first use, or after a crash or an idle stop.
// Ask before every call rather than keeping the result. Asking counts as use, so no idle
// stop or eviction comes between the two. Another kind of stop can; a call whose error
// matches [engine.ErrStopped] was not sent, so ask again. [Pool.CallTool] does all that.
//
// With spec.Replace, a running server whose spec differs in anything but Stderr is drained
// and stopped, and the caller gets a new one. Without it the caller gets the running server,
// and the engine's logger a warning. Closing the session stops the server too.
//
// All who ask share one start and one session. The context bounds only this caller's
// wait. The handshake has spec.ReadyTimeout, or else a minute, or until the caller's deadline
// if that is later. A caller that is still waiting when its scope is shut down gets [engine.ErrStopped].
//
// Some older servers exit when asked server/discover. So after a start that ended
// without a word, the next one begins with initialize.
func (p *Pool) Session(ctx context.Context, spec engine.Spec) (*mcp.ClientSession, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	scope, release := p.private.UntilShutdown(spec.Scope)
	defer release()
	m, err := p.borrowForCall(ctx, scope, spec, usage.Call{Time: time.Now(), Method: "(session)"}) // what its call would be is unknown
	if err != nil {
		return nil, err
	}
	return m.session, nil
}

// borrowForCall is borrow, and puts the caller's wait into the record of calls.
func (p *Pool) borrowForCall(ctx, scope context.Context, spec engine.Spec, call usage.Call) (*member, error) {
	callee := private.Callee{Scope: spec.Scope, Name: spec.Name, Env: spec.Env, Args: spec.Args, NoCallLog: spec.NoCallLog}
	waitOver := p.private.RecordWait(callee, call)
	m, err := p.borrow(ctx, scope, spec)
	waitOver()
	if err == nil && m.startedAt.After(call.Time) {
		m.conn.leases.waited(call.Time)
	} else if err != nil && !errors.Is(err, engine.ErrInvalid) {
		failed := unsentCall(call.Method, call.Time, err)
		failed.Tool = call.Tool
		p.private.RecordUnserved(callee, failed)
	}
	return m, err
}

// ServerOf returns the server behind one of the pool's sessions, such as that of a handler's
// request. It returns nil for any other session, and soon after the server has ended.
func (p *Pool) ServerOf(session *mcp.ClientSession) *engine.Server {
	if session == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.running[events.InstanceID(session.ID())]; m != nil {
		return m.conn.config.Server
	}
	return nil
}

func (p *Pool) validate() error {
	if p.engine == nil || p.clientFor == nil {
		return fmt.Errorf("%w: the pool lacks an engine or a client; give both to NewPool", engine.ErrInvalid)
	}
	return p.transport().validate()
}

// succeeded are the causes of a stop after which a caller is to have the next server.
var succeeded = []events.Cause{events.CauseRestart, events.CauseEvicted}

// borrow returns a member that is lent to the caller for one request. Scope ends with a shutdown.
func (p *Pool) borrow(ctx, scope context.Context, spec engine.Spec) (*member, error) {
	deadline, _ := ctx.Deadline()
	retried := false
	for ctx.Err() == nil {
		m, found, err := p.join(scope, spec, deadline)
		if err != nil {
			return nil, err
		}
		err = await(ctx, scope, m.started)
		lent := err == nil && m.err == nil && m.lend()
		cooldown := p.leave(m)
		switch {
		case err != nil && ctx.Err() != nil && cooldown != nil:
			return nil, fmt.Errorf("%w: %w", err, cooldown)
		case err != nil:
			return nil, err
		case errors.Is(m.err, errAgain):
		case m.conn != nil && !lent && slices.Contains(succeeded, m.conn.frames.StopCause()):
			// Its handshake or its life was cut short, through no fault of its own.
		case m.err != nil && !retried && callsForRetry(m.err):
			retried = true
		case m.err == nil && !lent && found:
			p.mu.Lock()
			if !m.stopping() {
				m.slot.retire(events.CauseRequested, "its session was closed")
			}
			p.mu.Unlock()
		default:
			return m, m.err
		}
	}
	return nil, ctx.Err()
}

// join returns the member for a spec, and whether it was there before. The caller is one of
// its askers now.
func (p *Pool) join(scope context.Context, spec engine.Spec, deadline time.Time) (m *member, found bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if scope.Err() != nil {
		return nil, false, context.Cause(scope)
	}
	old := p.slots[keyOf(spec)]
	if old != nil && !wait.Closed(old.retiring) {
		switch field := differs(old.spec, spec); {
		case field == "":
		case spec.Replace || old.vacant():
			old.noteReplacement(spec, field)
			old.retire(events.CauseReplaced, "its "+field+" has changed")
		case !old.warned:
			old.warned = true
			p.private.Warn(spec.Scope, spec.Name, "was asked for with another "+field+" than it runs with; set Spec.Replace to have it replaced")
		}
	}
	s := old
	if s == nil || wait.Closed(s.retiring) {
		s, err = p.addSlot(scope, spec, old)
		if err != nil {
			return nil, false, err
		}
	}
	m, found = s.join(spec, deadline)
	return m, found, nil
}

// leave ends a caller's wait for a member, and returns the cooldown that holds up its start, if any.
func (p *Pool) leave(m *member) (cooldown error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.askers--
	if m.askers == 0 {
		p.askerLeft.Broadcast()
	}
	if m == m.slot.next {
		m.slot.nudge()
	}
	return m.slot.cooldown
}

func (p *Pool) client(spec engine.Spec) (*mcp.Client, error) {
	if client := p.clientFor(spec); client != nil {
		return client, nil
	}
	return nil, fmt.Errorf("%w: the function given to NewPoolFunc returned no client for %q", engine.ErrInvalid, spec.Name)
}

func (p *Pool) transport() Transport {
	return Transport{DiscoverTimeout: p.options.DiscoverTimeout, MaxMessage: p.options.MaxMessage}
}

// await waits for c, unless the caller gives up or its scope is shut down.
func await[T any](ctx, scope context.Context, c <-chan T) error {
	select {
	case <-c:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-scope.Done():
		return context.Cause(scope)
	}
}
