package gosdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
)

// overlapAfter is how long a new server waits for the calls on the old one, before it starts
// beside it.
const overlapAfter = 500 * time.Millisecond

// member is one life of a server in a pool.
type member struct {
	spec engine.Spec
	// askers are the callers that have joined it, and have not had their answer.
	askers sync.WaitGroup
	warned bool // under the pool's mutex

	started chan struct{} // closed once either err or conn and session are set
	listed  chan struct{} // closed once the catalogue has what its start has shown
	retired chan struct{} // closed once one that was retired takes no new call
	gone    chan struct{} // closed once a server that was spawned has left the pool

	book     book
	outdated sync.Once

	conn    *conn
	session *mcp.ClientSession
	err     error
}

// lend keeps the server from being idle until the caller's request. It reports whether it
// came in time.
func (m *member) lend() bool {
	if m.conn.sdkClosing(m.session) {
		return false
	}
	m.conn.leases.take()
	m.conn.config.Server.Touch()
	if m.stopping() {
		m.conn.leases.use()
		return false
	}
	return true
}

func (m *member) stopping() bool {
	return wait.Closed(m.started) && m.err == nil && (wait.Closed(m.conn.config.Server.Stopping()) || wait.Closed(m.conn.closing))
}

// keep sees a member through its life. The context is its scope's, and no asker's, whose end
// would fail the other askers.
func (p *Pool) keep(scope context.Context, m, replaced *member) {
	l, err := p.start(scope, m, replaced)
	m.err = err
	if err != nil {
		p.leave(m)
		close(m.started)
		return
	}
	// As a task of the engine's, it writes nothing to the state directory after Close.
	if p.engine.Go("catalogue", l.run) != nil {
		l.open()
	}
	close(m.started)

	if p.options.ProbeInterval > 0 {
		m.conn.watch(m.session.InitializeResult().ProtocolVersion, p.options.ProbeInterval)
	}
	<-m.conn.config.Server.Stopping()
	p.mu.Lock()
	// A restart is to refresh the catalogue too, so its start waits for no caller.
	if p.members[keyOf(m.spec)] == m && m.conn.tracker.StopCause() == events.CauseRestart {
		p.retire(m, events.CauseRestart, "")
		_, _ = p.add(scope, m.spec, m) // after a shutdown there is to be none
	}
	p.mu.Unlock()
	<-m.conn.ended
	_ = m.conn.Close() // survivors stay in the engine's ledgers
	p.leave(m)
	_ = m.session.Close() // only this ends the SDK's goroutines for subscriptions
}

func (p *Pool) leave(m *member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.members[keyOf(m.spec)] == m {
		delete(p.members, keyOf(m.spec))
	}
	if m.conn != nil {
		delete(p.running, m.conn.config.Server.ID())
	}
	close(m.gone)
}

// awaitOlder waits for the server's older copies in the pool, which may hold locks that it
// needs. It does not wait for long calls, unless spec.Max leaves no room. It reports whether
// any is left.
func (p *Pool) awaitOlder(scope context.Context, spec engine.Spec, replaced *member) (left bool, err error) {
	if replaced != nil {
		if err := await(context.Background(), scope, replaced.retired); err != nil {
			return false, err
		}
		replaced.outdate()
	}
	var older []*member
	p.mu.Lock()
	for _, m := range p.running {
		if keyOf(m.spec) == keyOf(spec) {
			older = append(older, m)
		}
	}
	p.mu.Unlock()
	overlap := time.Now().Add(overlapAfter)
	for _, m := range older {
		if err := await(context.Background(), scope, m.retired); err != nil {
			return false, err
		}
		m.outdate()
		if spec.Replace && differs(m.spec, spec) != "" {
			go p.drain(m, events.CauseReplaced, "") // it may have begun a longer drain, as at the end of its lifetime
		}
		cause := m.conn.tracker.StopCause()
		drains := cause != "" && cause != events.CauseShutdown && !cause.Failure()
		switch {
		case wait.Within(time.Until(overlap), m.gone):
		case drains && len(m.conn.tracker.Pending()) > 0 && (spec.Max == 0 || spec.Max > len(older)):
			left = true
		default:
			if err := await(context.Background(), scope, m.gone); err != nil {
				return false, err
			}
		}
	}
	return left, nil
}

// outdate drops the catalogue's entry of a member that was replaced or restarted, so that its
// successor is learned anew and a rotating secret leaves no trail of entries.
func (m *member) outdate() {
	if m.err == nil && slices.Contains([]events.Cause{events.CauseReplaced, events.CauseRestart}, m.conn.tracker.StopCause()) {
		m.outdated.Do(m.book.drop)
	}
}

// start spawns and connects.
func (p *Pool) start(scope context.Context, m, replaced *member) (*learner, error) {
	spec := m.spec
	client, err := p.client(spec)
	if err != nil {
		return nil, err
	}
	draining, err := p.awaitOlder(scope, spec, replaced)
	if err != nil {
		return nil, err
	}
	spec.Replace, spec.Restartable = spec.Replace && !draining, true
	m.book = p.book(spec, client)
	l := &learner{pool: p, member: m}
	server, err := p.engine.Spawn(scope, spec)
	if errors.Is(err, engine.ErrStart) || errors.Is(err, engine.ErrBadDir) {
		l.book.drop()
	}
	if err != nil {
		return nil, err
	}
	transport := p.transport()
	transport.Server = server
	c := transport.open()
	l.hold(c)

	var options mcp.ClientSessionOptions
	p.mu.Lock()
	m.conn, p.running[server.ID()] = c, m
	legacy := p.notes.get(keyOf(spec)).legacy
	p.mu.Unlock()
	if legacy {
		options.ProtocolVersion = lastLegacyVersion
	}
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(spec.ReadyTimeout, defaultHandshakeTimeout))
	defer cancel()
	m.session, err = client.Connect(ctx, c, &options)
	if err == nil {
		return l, nil
	}
	c.setFault(cmp.Or(c.handshakeFault(), err))
	stopErr := c.Close()
	// The SDK's error keeps only the text of an exit, and knows nothing of stderr.
	err = c.exitError()

	ended, ok := errors.AsType[*ExitError](err)
	if ok && (ended.Exit.Cause == "" || ended.Exit.Cause.Failure()) {
		l.book.drop()
	}
	p.note(spec, func(n *note) { n.legacy = ok && !legacy && ended.Exit.Cause == "" && c.heard.Load() == 0 })
	return nil, errors.Join(fmt.Errorf("no handshake with %q: %w", spec.Name, err), stopErr)
}

func (p *Pool) client(spec engine.Spec) (*mcp.Client, error) {
	if client := p.clientFor(spec); client != nil {
		return client, nil
	}
	return nil, fmt.Errorf("%w: the function given to NewPoolFunc returned no client for %q", engine.ErrInvalid, spec.Name)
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
