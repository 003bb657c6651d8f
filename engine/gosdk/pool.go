package gosdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
)

// PoolOptions tune a [Pool]. The zero value works.
type PoolOptions struct {
	// CooldownWait is the longest cooldown that [Pool.Session] waits out. A longer one
	// is an error that matches [engine.ErrCooldown]. The default is 5 s; negative means none.
	CooldownWait time.Duration

	// ProbeInterval is how often a server is asked for a sign of life: with ping, or
	// from revision 2026-07-28 with server/discover. One that is silent for three
	// probes in a row is ended as failed, unless an earlier call is still waiting for
	// it or it never answered a probe at all. Probes do not keep a server from being
	// idle. The default is 30 s; negative means no probes.
	ProbeInterval time.Duration

	// DiscoverTimeout and MaxMessage are those of [Transport].
	DiscoverTimeout time.Duration
	MaxMessage      int
}

const (
	defaultCooldownWait     = 5 * time.Second
	defaultProbeInterval    = 30 * time.Second
	defaultHandshakeTimeout = time.Minute
)

// Pool keeps one session with each server that it is asked for. It is safe for
// concurrent use, and needs no closing: its sessions end with their servers, as in
// [engine.Engine.ShutdownScope] and [engine.Engine.Close].
type Pool struct {
	engine  *engine.Engine
	client  *mcp.Client
	options PoolOptions

	mu      sync.Mutex
	members map[key]*member
	legacy  map[key]bool // servers to greet with initialize alone
}

type key struct{ scope, name string }

// NewPool returns a pool that connects client to servers of eng. Options may be nil.
func NewPool(eng *engine.Engine, client *mcp.Client, options *PoolOptions) *Pool {
	p := &Pool{engine: eng, client: client, members: map[key]*member{}, legacy: map[key]bool{}}
	if options != nil {
		p.options = *options
	}
	p.options.CooldownWait = cmp.Or(p.options.CooldownWait, defaultCooldownWait)
	p.options.ProbeInterval = cmp.Or(p.options.ProbeInterval, defaultProbeInterval)
	return p
}

// Session returns the session with the server of spec's scope and name, and starts
// that server if it is not running: on first use, or after a crash or an idle stop.
// Ask before every call rather than keeping the result. Asking counts as use, so no idle
// stop comes between the two. Another kind of stop can; a call whose error matches
// [engine.ErrStopped] was not sent, so ask again.
//
// All who ask share one start and one session. The context bounds only this caller's
// wait; the handshake has spec.ReadyTimeout, or else a minute. The rest of spec
// matters only to a start. Closing the session stops the server, so that the next
// caller's spec takes effect.
//
// Some older servers exit when asked server/discover. So after a start that ended
// without a word, the next one begins with initialize.
func (p *Pool) Session(ctx context.Context, spec engine.Spec) (*mcp.ClientSession, error) {
	if p.engine == nil || p.client == nil {
		return nil, fmt.Errorf("%w: the pool lacks an engine or a client; give both to NewPool", engine.ErrInvalid)
	}
	if err := p.transport().validate(); err != nil {
		return nil, err
	}
	patience := p.options.CooldownWait
	for ctx.Err() == nil {
		m, found := p.member(spec)
		if !reached(ctx, m.started) {
			break
		}
		cooldown, cooling := errors.AsType[*engine.CooldownError](m.err)
		switch {
		case cooling && cooldown.Left <= patience:
			patience -= max(cooldown.Left, time.Millisecond)
			if !reached(ctx, time.After(cooldown.Left)) {
				return nil, fmt.Errorf("%w: %w", ctx.Err(), m.err)
			}
		case m.err == nil && !m.lend() && found:
			// The old tree may hold locks that its successor needs.
			reached(ctx, m.gone)
		default:
			return m.session, m.err
		}
	}
	return nil, ctx.Err()
}

// member returns the server's place in the pool, and whether it had one before.
func (p *Pool) member(spec engine.Spec) (*member, bool) {
	k := key{spec.Scope, spec.Name}
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.members[k]; m != nil {
		return m, true
	}
	m := &member{started: make(chan struct{}), gone: make(chan struct{})}
	p.members[k] = m
	go p.keep(k, m, detach(spec))
	return m, false
}

func (p *Pool) transport() Transport {
	return Transport{DiscoverTimeout: p.options.DiscoverTimeout, MaxMessage: p.options.MaxMessage}
}

// reached waits for c, and reports whether it came before the end of ctx.
func reached[T any](ctx context.Context, c <-chan T) bool {
	select {
	case <-c:
		return true
	case <-ctx.Done():
		return false
	}
}
