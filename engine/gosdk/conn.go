package gosdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/frames"
)

// conn is the SDK's connection to a server. Beside the SDK's messages it carries
// requests of its own, for the handshake and for probes.
type conn struct {
	config Transport

	incoming chan jsonrpc.Message
	writing  chan struct{} // holds a token while a message is being written
	heard    atomic.Uint64 // how many messages the server has sent
	tracker  *frames.Tracker

	// These serve a pool. Admit, if set, may hold up or refuse a call.
	admit        func(context.Context, *jsonrpc.Request) error
	leases       leases
	toolsChanged chan struct{} // holds a token after the server has said so

	closing chan struct{}
	stop    func() error
	ended   chan struct{} // closed once all output is read and cause is set
	cause   error
	failure atomic.Pointer[error] // the first fault for which we ended the server

	mu     sync.Mutex
	lastID int64
	asked  map[jsonrpc.ID]chan *jsonrpc.Response
	handshake
}

func newConn(config Transport) *conn {
	c := &conn{
		config:   config,
		incoming: make(chan jsonrpc.Message),
		writing:  make(chan struct{}, 1),
		tracker:  config.Server.Stdin().(frames.Tracked).Tracker(),
		closing:  make(chan struct{}),
		ended:    make(chan struct{}),
		// The SDK's ids count up from 1 and ours down from here. Not every server takes a string.
		lastID: math.MaxInt32,
		asked:  map[jsonrpc.ID]chan *jsonrpc.Response{},
	}
	c.leases.tracker, c.toolsChanged = c.tracker, make(chan struct{}, 1)
	c.stop = sync.OnceValue(func() error {
		close(c.closing)
		if fault := c.handshakeFault(); fault != nil {
			c.fail(fault)
		}
		return config.Server.Stop(context.Background())
	})
	go c.pump()
	return c
}

// Connect makes an open connection its own transport.
func (c *conn) Connect(context.Context) (mcp.Connection, error) { return c, nil }

func (c *conn) SessionID() string { return string(c.config.Server.ID()) }

func (c *conn) Close() error { return c.stop() }

func (c *conn) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case msg := <-c.incoming:
		return msg, nil
	case <-c.ended:
		return nil, c.cause
	case <-c.closing:
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *conn) Write(ctx context.Context, msg jsonrpc.Message) error {
	if req, ok := msg.(*jsonrpc.Request); ok {
		switch req.Method {
		case frames.MethodDiscover:
			return c.answer(ctx, req, c.discover)
		case frames.MethodInitialize:
			return c.answer(ctx, req, c.initialize)
		case frames.MethodInitialized:
			c.setFault(nil)
		case frames.MethodCancelled:
			// Nobody waits for that call any more, even if this never gets through a full pipe.
			var params struct{ RequestID json.RawMessage }
			_ = json.Unmarshal(req.Params, &params) // the SDK wrote them
			c.tracker.Cancel(frames.ParseID(params.RequestID))
		case frames.MethodPing:
			if ctx.Value(closingCheck{}) != nil {
				return rejection{errNotClosing}
			}
		}
		if req.IsCall() && req.Method != frames.MethodListen {
			defer c.leases.use()
		}
		if c.admit != nil && req.IsCall() && (frames.Frame{Kind: frames.Request, Method: req.Method}).Call() {
			if err := c.admit(ctx, req); err != nil {
				return err
			}
		}
	}
	return c.send(ctx, msg)
}

// closingCheck marks the context of a ping that goes no further than Write.
type closingCheck struct{}

var errNotClosing = errors.New("this ping was only to see that the session is open")

// sdkClosing reports whether the session was closed. While a call is in flight the SDK keeps
// that from its connection, and only refuses new calls.
func (c *conn) sdkClosing(session *mcp.ClientSession) bool {
	if len(c.tracker.Pending())+len(c.tracker.Asked()) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), closingCheck{}, true), pingLimit)
	defer cancel()
	return errors.Is(session.Ping(ctx, nil), mcp.ErrConnectionClosed)
}

// send writes a message. If ctx ends while the server is not reading, the write
// goes on without the caller, because half a message would spoil the next.
func (c *conn) send(ctx context.Context, msg jsonrpc.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	line, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	select {
	case c.writing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	written := make(chan error, 1)
	go func() {
		_, err := c.config.Server.Stdin().Write(append(line, '\n'))
		<-c.writing
		switch {
		case errors.Is(err, engine.ErrStopped) && repeatable(msg):
			err = unsent // at once, or the SDK would fail the call with the server's exit
		case err != nil:
			err = c.explain(exitWait, errStdinClosed)
		}
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// repeatable reports whether a message is a call that its caller could take to the
// server's successor. A handshake would rather know how the server ended.
func repeatable(msg jsonrpc.Message) bool {
	req, ok := msg.(*jsonrpc.Request)
	return ok && req.IsCall() && req.Method != frames.MethodDiscover && req.Method != frames.MethodInitialize
}

// deliver hands a message to the SDK, unless it has stopped reading.
func (c *conn) deliver(msg jsonrpc.Message) {
	select {
	case c.incoming <- msg:
	case <-c.closing:
	case <-c.ended:
	}
}

// question is a request of our own.
type question struct {
	id    jsonrpc.ID
	reply chan *jsonrpc.Response
}

// ask sends a request whose reply the SDK will not see.
func (c *conn) ask(ctx context.Context, method string, params json.RawMessage) (question, error) {
	c.mu.Lock()
	c.lastID--
	id, _ := jsonrpc.MakeID(float64(c.lastID)) // a number is always an id
	q := question{id, make(chan *jsonrpc.Response, 1)}
	c.asked[id] = q.reply
	c.mu.Unlock()
	return q, c.send(ctx, &jsonrpc.Request{ID: id, Method: method, Params: params})
}

// await returns the reply to a question. It can be called again after ctx ended.
func (c *conn) await(ctx context.Context, q question) (*jsonrpc.Response, error) {
	var err error
	select {
	case reply := <-q.reply:
		return reply, nil
	case <-c.ended:
		err = c.cause
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case reply := <-q.reply:
		return reply, nil
	default:
		return nil, err
	}
}

// call asks and awaits. What it gives up on is cancelled, or the server would never be idle.
func (c *conn) call(ctx context.Context, method string, params json.RawMessage) (reply *jsonrpc.Response, err error) {
	q, err := c.ask(ctx, method, params)
	if err == nil {
		reply, err = c.await(ctx, q)
	}
	if c.claim(q.id) != nil && ctx.Err() != nil {
		go c.cancel(q, pingLimit)
	}
	return reply, err
}

func (c *conn) cancel(q question, limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_ = c.Write(ctx, &jsonrpc.Request{Method: frames.MethodCancelled, Params: fmt.Appendf(nil, `{"requestId":%d}`, q.id.Raw())})
}

// claim forgets a question, and returns where its reply goes: nil if it is not ours.
func (c *conn) claim(id jsonrpc.ID) chan *jsonrpc.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply := c.asked[id]
	delete(c.asked, id)
	return reply
}
