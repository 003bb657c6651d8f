package gosdk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
)

// Tools returns all of a server's tools. A server that runs is asked. For one that does not,
// they come from the catalogue in the state directory, which every start brings up to date.
// If that has no entry for this spec, environment and client, or the server must run from
// the start, Tools starts it as [Pool.Session] does.
//
// If a later start shows other tools, the client's ToolListChangedHandler is called. The next
// call of each tool that is gone, has other annotations or no longer takes the call's arguments
// fails with a [*jsonrpc.Error] and is not sent.
func (p *Pool) Tools(ctx context.Context, spec engine.Spec) ([]*mcp.Tool, error) {
	if err := p.validate(); err != nil {
		return nil, err
	} else if err := ctx.Err(); err != nil {
		return nil, err
	}
	p.mu.Lock()
	s := p.slots[keyOf(spec)]
	vacant := s == nil || s.vacant()
	p.mu.Unlock()
	if vacant {
		client, err := p.client(spec)
		if err != nil {
			return nil, err
		}
		known := p.cacheOf(spec, client)
		entry, miss := known.lookup()
		if answer, ok := entry.Answers[frames.MethodListTools]; ok {
			if tools, err := p.handOut(spec, answer); err == nil {
				known.count("")
				return tools, nil
			}
		}
		defer known.count(cmp.Or(miss, "its catalogue entry has no tools that can be read")) // the first start makes the key
	}
	scope, release := p.private.UntilShutdown(spec.Scope)
	defer release()
	for {
		m, err := p.borrow(ctx, scope, spec)
		if err != nil {
			return nil, err
		}
		tools, err := p.askTools(ctx, m)
		cause := m.conn.frames.StopCause()
		if !errors.Is(err, engine.ErrStopped) || cause != events.CauseReplaced && cause != events.CauseLifetime && !slices.Contains(succeeded, cause) {
			return tools, err
		}
	}
}

func (p *Pool) askTools(ctx context.Context, m *member) (tools []*mcp.Tool, err error) {
	defer m.conn.leases.use()
	if err := await(ctx, context.Background(), m.listed); err != nil || !m.hasTools() {
		return nil, err
	}
	answer, err := catalogue.Tools.Ask(ctx, m.conn.frames, m.conn.meta(m.session)) // the SDK would not fetch them anew
	if err == nil {
		return p.handOut(m.slot.spec, answer)
	} else if !errors.Is(err, catalogue.ErrNotKept) && !errors.Is(err, catalogue.ErrTooLong) {
		return nil, m.conn.ownError(ctx, err, unsent)
	}
	for tool, err := range m.session.Tools(ctx, nil) { // which has the words for what went wrong
		if err != nil {
			return nil, err
		}
		tools = append(tools, tool)
	}
	return tools, nil
}

// handOut decodes a list, and notes that a caller has it.
func (p *Pool) handOut(spec engine.Spec, answer catalogue.Answer) ([]*mcp.Tool, error) {
	var list mcp.ListToolsResult
	if answer.Result != nil { // else it does not know the method
		if err := json.Unmarshal(answer.Result, &list); err != nil {
			return nil, fmt.Errorf("the tools of %q are unreadable: %w", spec.Name, err)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notes.listed = true
	p.seenOf(spec).Listed(frames.MethodListTools, answer)
	return slices.DeleteFunc(list.Tools, func(tool *mcp.Tool) bool { return tool == nil }), nil
}

func (m *member) hasTools() bool {
	declared := m.session.InitializeResult().Capabilities
	return declared != nil && declared.Tools != nil
}

// cache is one client's place in one server's catalogue. The zero value keeps nothing.
type cache struct {
	catalogue *catalogue.Catalogue
	client    catalogue.Client
}

func (p *Pool) cacheOf(spec engine.Spec, client *mcp.Client) cache {
	if p.private.Dir == "" {
		return cache{}
	}
	known, err := catalogue.Open(p.private.Dir, catalogue.Server{
		Name: spec.Name, Scope: spec.Scope, Command: spec.Command, Args: spec.Args, Dir: spec.Dir,
		Env: p.private.Environ(spec.Env, spec.AllowEnv, spec.Dir),
	})
	if err != nil {
		return cache{} // a start says what is wrong with the command
	}
	last := p.lastClient.Load()
	if last == nil || last.client != client {
		last = identify(client)
		p.lastClient.Store(last)
	}
	if last.key.Name == "" { // its middleware kept the handshake from us
		return cache{}
	}
	return cache{known, last.key}
}

func (c cache) lookup() (entry catalogue.Entry, miss string) {
	if c.catalogue == nil {
		return entry, ""
	}
	return c.catalogue.Lookup(c.client)
}

func (c cache) count(miss string) {
	if c.catalogue != nil {
		c.catalogue.Count(miss)
	}
}

func (c cache) forget() {
	if c.catalogue != nil {
		c.catalogue.Forget()
	}
}

func (c cache) drop() {
	if c.catalogue != nil {
		c.catalogue.Drop()
	}
}

// identity is what a client tells servers of itself, in both eras.
type identity struct {
	client *mcp.Client
	key    catalogue.Client
}

// identify has the client greet a peer that refuses everything. The SDK has no other way to
// tell a client's name, capabilities and revisions.
func identify(client *mcp.Client) *identity {
	peer := &listener{done: make(chan struct{})}
	if session, err := client.Connect(context.Background(), peer, nil); err == nil {
		_ = session.Close() // a middleware has answered for the peer
	}
	modern, _, _ := peer.discover.Modern()
	key := peer.initialize.Legacy()
	key.Revision += " after " + modern.Revision
	key.Capabilities += " after " + modern.Capabilities
	return &identity{client, key}
}

// listener is a connection that only notes the handshake.
type listener struct {
	discover, initialize catalogue.Params
	done                 chan struct{}
}

func (l *listener) Connect(context.Context) (mcp.Connection, error) { return l, nil }

func (l *listener) SessionID() string { return "" }

func (l *listener) Close() error {
	close(l.done)
	return nil
}

func (l *listener) Read(context.Context) (jsonrpc.Message, error) {
	<-l.done
	return nil, io.EOF
}

func (l *listener) Write(_ context.Context, msg jsonrpc.Message) error {
	if req, ok := msg.(*jsonrpc.Request); ok && req.Method == frames.MethodDiscover {
		_ = json.Unmarshal(req.Params, &l.discover) // the SDK wrote them
	} else if ok && req.Method == frames.MethodInitialize {
		_ = json.Unmarshal(req.Params, &l.initialize)
	}
	return rejection{errors.New("this handshake was only to learn the client's name and capabilities")}
}
