package gosdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
)

// member is one life of a server in a pool.
type member struct {
	started chan struct{} // closed once either err or the other fields are set
	gone    chan struct{} // closed once a server that connected has left the pool

	conn    *conn
	session *mcp.ClientSession
	err     error
}

// lend counts as use, so that no idle stop comes between the asking and the call. It
// reports whether it came in time.
func (m *member) lend() bool {
	m.conn.config.Server.Touch()
	select {
	case <-m.conn.config.Server.Stopping():
		return false
	case <-m.conn.closing:
		return false
	default:
		return true
	}
}

// keep sees a member through its life.
func (p *Pool) keep(k key, m *member, spec engine.Spec) {
	leave := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.members, k)
	}
	m.conn, m.session, m.err = p.start(k, spec)
	if m.err != nil {
		leave()
		close(m.started)
		return
	}
	close(m.started)

	if p.options.ProbeInterval > 0 {
		m.conn.watch(m.session.InitializeResult().ProtocolVersion, p.options.ProbeInterval)
	}
	<-m.conn.ended
	_ = m.conn.Close() // survivors stay in the engine's ledgers
	leave()
	close(m.gone)
	_ = m.session.Close() // only this ends the SDK's goroutines for subscriptions
}

// start spawns and connects. It uses no asker's context, whose end would fail the
// other askers and whose values would reach the session's handlers for good.
func (p *Pool) start(k key, spec engine.Spec) (*conn, *mcp.ClientSession, error) {
	server, err := p.engine.Spawn(context.Background(), spec)
	if err != nil {
		return nil, nil, err
	}
	transport := p.transport()
	transport.Server = server
	c := transport.open()

	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(spec.ReadyTimeout, defaultHandshakeTimeout))
	defer cancel()
	var options mcp.ClientSessionOptions
	p.mu.Lock()
	legacy := p.legacy[k]
	p.mu.Unlock()
	if legacy {
		options.ProtocolVersion = lastLegacyVersion
	}
	session, err := p.client.Connect(ctx, c, &options)
	if err == nil {
		return c, session, nil
	}
	c.setFault(cmp.Or(c.handshakeFault(), err))
	stopErr := c.Close()
	// The SDK's error keeps only the text of an exit, and knows nothing of stderr.
	err = c.exitError()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.legacy, k)
	if ended, ok := errors.AsType[*ExitError](err); ok && !legacy && ended.Exit.Cause == "" && c.heard.Load() == 0 {
		p.legacy[k] = true
	}
	return nil, nil, errors.Join(fmt.Errorf("no handshake with %q: %w", spec.Name, err), stopErr)
}

// detach copies what a caller that gave up may change while the start goes on.
func detach(spec engine.Spec) engine.Spec {
	spec.Args, spec.Env = slices.Clone(spec.Args), slices.Clone(spec.Env)
	spec.Spare, spec.AllowEnv = slices.Clone(spec.Spare), slices.Clone(spec.AllowEnv)
	return spec
}
