package gosdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/internal/frames"
)

// The protocol's two eras. The first revision without initialize and ping sorts
// after all that have them.
const (
	lastLegacyVersion  = "2025-11-25"
	firstModernVersion = "2026-07-28"
)

// handshake is what a connection remembers of its opening. The SDK closes a
// connection alike after a bad handshake and after a good session.
type handshake struct {
	fault          error             // what to blame the server for if the SDK closes now
	greeting       *jsonrpc.Response // the answer to an initialize that was sent ahead of the SDK's
	discoverParams json.RawMessage
}

func (c *conn) setFault(fault error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = fault
}

func (c *conn) handshakeFault() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fault
}

// answer gets the reply to one of the SDK's handshake requests by way of step.
func (c *conn) answer(ctx context.Context, req *jsonrpc.Request, step func(context.Context, json.RawMessage) (*jsonrpc.Response, error)) error {
	reply, err := step(ctx, req.Params)
	switch {
	case errors.Is(err, context.Canceled):
		c.setFault(nil)
		return err
	case errors.Is(err, context.DeadlineExceeded):
		c.setFault(errors.New("it did not answer the handshake in time"))
		return err
	case err != nil:
		return err
	case reply.Error != nil:
		c.setFault(fmt.Errorf("it refused %s: %w", req.Method, reply.Error))
	case req.Method == frames.MethodInitialize:
		// This stands unless the SDK goes on to notifications/initialized.
		var result struct{ ProtocolVersion string }
		_ = json.Unmarshal(reply.Result, &result) // the SDK judges it
		c.setFault(fmt.Errorf("its answer to initialize is unusable (protocol version %.40q)", result.ProtocolVersion))
	default:
		c.setFault(nil)
	}
	c.deliver(&jsonrpc.Response{ID: req.ID, Result: reply.Result, Error: reply.Error})
	return nil
}

// discover asks server/discover, for which the SDK would wait for ever.
//
// Silence has two meanings: an old server that ignores the method, or any server
// that is still starting. Merely failing the request would lock out a slow modern
// server, which refuses the initialize that the SDK sends next. So initialize is
// sent from here, and the SDK is led into whichever era the server accepts.
func (c *conn) discover(ctx context.Context, params json.RawMessage) (*jsonrpc.Response, error) {
	c.mu.Lock()
	c.discoverParams = params
	c.mu.Unlock()

	q, err := c.ask(ctx, frames.MethodDiscover, params)
	if err != nil {
		return nil, err
	}
	if reply, err := c.awaitFor(ctx, q, c.config.DiscoverTimeout); reply != nil || err != nil {
		return reply, err
	}
	greeting, err := c.initialize(ctx, initializeParams(params))
	if err != nil {
		return nil, err
	}
	if greeting.Error != nil {
		if reply, err := c.awaitFor(ctx, q, max(c.config.DiscoverTimeout, defaultDiscoverTimeout)); reply != nil || err != nil {
			return reply, err
		}
	}
	c.mu.Lock()
	c.greeting = greeting
	c.mu.Unlock()
	return &jsonrpc.Response{Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "no answer"}}, nil
}

// awaitFor returns neither reply nor error when the limit has passed.
func (c *conn) awaitFor(ctx context.Context, q *frames.Question, limit time.Duration) (*jsonrpc.Response, error) {
	brief, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reply, err := c.await(brief, q)
	if errors.Is(err, context.DeadlineExceeded) {
		err = ctx.Err()
	}
	return reply, err
}

// initialize asks initialize, unless the server has been asked already.
func (c *conn) initialize(ctx context.Context, params json.RawMessage) (*jsonrpc.Response, error) {
	c.mu.Lock()
	greeting := c.greeting
	c.mu.Unlock()
	if greeting != nil {
		return greeting, nil
	}
	q, err := c.ask(ctx, frames.MethodInitialize, params)
	if err != nil {
		return nil, err
	}
	return c.await(ctx, q)
}

// meta returns the _meta that a request of our own needs in the session's era, or nil.
func (c *conn) meta(session *mcp.ClientSession) json.RawMessage {
	if session.InitializeResult().ProtocolVersion < firstModernVersion {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var params struct {
		Meta json.RawMessage `json:"_meta"`
	}
	_ = json.Unmarshal(c.discoverParams, &params) // the SDK wrote them
	return params.Meta
}

// initializeParams says in the old era's words what the params of server/discover say.
func initializeParams(discoverParams json.RawMessage) json.RawMessage {
	var modern struct {
		Meta map[string]json.RawMessage `json:"_meta"`
	}
	_ = json.Unmarshal(discoverParams, &modern) // the SDK wrote them
	return fmt.Appendf(nil, `{"protocolVersion":%q,"capabilities":%s,"clientInfo":%s}`,
		lastLegacyVersion, modern.Meta[mcp.MetaKeyClientCapabilities], modern.Meta[mcp.MetaKeyClientInfo])
}
