package gosdk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

// member is one process of a server in a pool, with its session.
type member struct {
	slot *slot
	// These are under the pool's mutex. Askers counts the callers that have joined it and have not
	// had their answer, and deadline is the latest of theirs.
	askers   int
	deadline time.Time

	started chan struct{} // closed once either err or conn and session are set
	listed  chan struct{} // closed once the catalogue has what its start has shown
	opened  chan struct{} // closed once calls may reach it
	gone    chan struct{} // closed once a server that was spawned has left the pool

	cache     cache
	seen      *catalogue.Seen
	conn      *conn
	session   *mcp.ClientSession
	err       error
	startedAt time.Time
}

func newMember(s *slot) *member {
	return &member{slot: s, started: make(chan struct{}), listed: make(chan struct{}), opened: make(chan struct{}), gone: make(chan struct{})}
}

func (m *member) fail(err error) {
	m.err = err
	close(m.started)
}

// awaitAskers waits until every caller that has joined has had its answer.
func (m *member) awaitAskers() {
	p := m.slot.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for m.askers > 0 {
		p.askerLeft.Wait()
	}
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
	return wait.Closed(m.started) && (m.err != nil || wait.Closed(m.conn.config.Server.Stopping()) || wait.Closed(m.conn.closing))
}

func (m *member) stop(how engine.StopRequest) {
	_ = m.conn.config.Server.StopWith(context.Background(), how) // survivors stay in the engine's ledgers
}

// serve connects a process, and returns once its end has begun.
func (m *member) serve(server *engine.Server) {
	s, p := m.slot, m.slot.pool
	m.cache = p.cacheOf(s.spec, s.client)
	transport := p.transport()
	transport.Server = server
	c := transport.open()
	c.admit = m.admit
	release := c.frames.Hold()
	p.mu.Lock()
	m.conn, m.seen, p.running[server.ID()] = c, p.seenOf(s.spec), m
	p.mu.Unlock()

	if err := m.connect(); err != nil {
		release()
		m.leave()
		m.fail(err)
		return
	}
	m.learn(release)
	m.startedAt = time.Now()
	close(m.started)
	if interval := p.options.ProbeInterval; interval > 0 {
		method, _ := c.frames.ProbeRequest()
		private.ServerOf(server.Stdin()).Input(lifecycle.SetProbes{Interval: interval, Method: method})
	}

	select {
	case <-server.Stopping():
	case <-s.retiring:
		m.awaitAskers()
		wait.Within(leaseLimit, c.leases.none())
		go m.stop(s.stop)
		<-server.Stopping()
	}
	// The successor of one that was replaced or restarted is learned anew, and a rotating secret
	// leaves no trail of entries. Nor may Tools go on showing a broken server as healthy.
	cause := c.frames.StopCause()
	if cause == events.CauseReplaced || cause == events.CauseRestart {
		m.cache.forget()
	} else if (cause == "" || cause.Failure()) && !c.frames.Used() {
		m.cache.drop()
	}
	go func() {
		<-c.ended
		_ = c.Close() // survivors stay in the engine's ledgers
		m.leave()
		_ = m.session.Close() // only this ends the SDK's goroutines for subscriptions
	}()
}

func (m *member) leave() {
	p := m.slot.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, m.conn.config.Server.ID())
	if m.slot.current == m {
		m.slot.current = nil
	}
	close(m.gone)
}

// connect makes the handshake. If that fails, the server has ended.
func (m *member) connect() (err error) {
	c, spec, p := m.conn, m.slot.spec, m.slot.pool
	p.mu.Lock()
	legacy := p.notes.get(keyOf(spec)).legacy
	limit := cmp.Or(spec.ReadyTimeout, max(defaultHandshakeTimeout, time.Until(m.deadline).Round(time.Second)))
	p.mu.Unlock()
	var options mcp.ClientSessionOptions
	if legacy {
		options.ProtocolVersion = lastLegacyVersion
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	m.session, err = m.slot.client.Connect(ctx, c, &options)
	if err == nil {
		return nil
	}
	fault := cmp.Or(c.handshakeFault(), err)
	if ctx.Err() != nil {
		fault = fmt.Errorf("it did not answer the handshake in time, which was %s; ReadyTimeout sets that", limit)
	}
	c.setFault(fault)
	stopErr := c.Close()
	// The SDK's error keeps only the text of an exit, and knows nothing of stderr.
	err = c.exitError()

	var ended *ExitError
	ok := errors.As(err, &ended)
	if ok && (ended.Exit.Cause == "" || ended.Exit.Cause.Failure()) {
		m.cache.drop()
	}
	p.note(spec, func(n *note) { n.legacy = ok && !legacy && ended.Exit.Cause == "" && !wait.Closed(c.frames.Ready()) })
	return errors.Join(fmt.Errorf("no handshake with %q: %w", spec.Name, err), stopErr)
}

// learn holds the server's calls until it has the client's roots and its tools were compared with
// what callers know. Then it keeps the catalogue's entry up to date. Release lets the server be idle.
func (m *member) learn(release func()) {
	c, server, p := m.conn, m.conn.config.Server, m.slot.pool
	entry, _ := m.cache.lookup()
	tools, wasKept := entry.Answers[frames.MethodListTools]
	p.mu.Lock()
	maybeForgotten := p.notes.listed && p.notes.dropped
	p.mu.Unlock()
	if wasKept && maybeForgotten && !m.seen.HasListed() {
		m.seen.Listed(frames.MethodListTools, tools)
	}
	learner := catalogue.NewLearner(catalogue.Lesson{
		Server: server, Conn: c.frames, Catalogue: m.cache.catalogue, Client: m.cache.client, Meta: c.meta(m.session),
		Lists: []catalogue.List{catalogue.Tools}, Entry: entry, Seen: m.seen,
	})
	declared, _ := json.Marshal(map[string]*mcp.ServerCapabilities{"capabilities": m.session.InitializeResult().Capabilities}) // they were decoded
	learner.Hear(frames.MethodInitialize, catalogue.Answer{Result: declared})

	open := func() {
		close(m.opened)
		go func() {
			defer release()
			m.awaitAskers() // each has a lease by then
			server.Touch()
			if limit := m.slot.spec.IdleTimeout; limit > 0 {
				server.SetIdleTimeout(limit)
			}
		}()
	}
	// As a task of the engine's, it writes nothing to the state directory after Close.
	err := p.engine.Go("catalogue", func(context.Context) error {
		learner.Fetch()
		if !wasKept {
			learner.SaveEarly() // before Tools returns, since its caller may exit then
		}
		close(m.listed)
		changed := learner.Settle(true)
		open()
		if len(changed) > 0 {
			go c.deliver(&jsonrpc.Request{Method: catalogue.Tools.Changed(), Params: []byte("{}")})
		}
		learner.Follow(nil)
		return nil
	})
	if err != nil {
		close(m.listed)
		open()
	}
}

// admit holds a call until the server is open, and refuses it, once, if a change of its tool can affect it.
func (m *member) admit(ctx context.Context, req *jsonrpc.Request) error {
	if err := await(ctx, context.Background(), m.opened); err != nil || req.Method != frames.MethodCallTool {
		return err
	}
	if wait.Closed(m.conn.config.Server.Stopping()) {
		return unsent // and a refusal is for the successor
	}
	if !m.seen.Refuses() {
		return nil
	}
	var call struct {
		Name      string
		Arguments json.RawMessage
	}
	_ = json.Unmarshal(req.Params, &call) // the SDK wrote them
	why := m.seen.Refusal(call.Name, call.Arguments, true)
	if why != "" {
		return rejection{&jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: why}}
	}
	return nil
}
