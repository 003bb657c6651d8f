package gosdk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
)

// conn is the SDK's connection to a server. It makes the handshake with requests of
// mcplc's own, so that it can try both eras.
type conn struct {
	config Transport

	incoming chan jsonrpc.Message
	writing  chan struct{} // holds a token while a message is being written
	frames   *frames.Conn

	// These serve a pool. Admit, if set, may hold up or refuse a call.
	admit  func(context.Context, *jsonrpc.Request) error
	leases leases

	closing chan struct{}
	stop    func() error
	ended   chan struct{} // closed once all output is read and cause is set
	cause   error
	failure atomic.Pointer[error] // the first fault for which we ended the server

	mu sync.Mutex
	handshake
}

func newConn(config Transport) *conn {
	c := &conn{
		config:   config,
		incoming: make(chan jsonrpc.Message),
		writing:  make(chan struct{}, 1),
		frames:   private.ServerOf(config.Server.Stdin()).Conn(),
		closing:  make(chan struct{}),
		ended:    make(chan struct{}),
	}
	c.leases.tracker = c.frames.Tracker
	c.frames.LimitReplies(config.MaxMessage)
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
			c.frames.Cancel(frames.ParseID(params.RequestID))
		case frames.MethodPing:
			if ctx.Value(closingCheck{}) != nil {
				return rejection{errNotClosing}
			}
		}
		if req.IsCall() && req.Method != frames.MethodListen {
			defer c.leases.use()
		}
		if c.admit != nil && req.IsCall() && (frames.Frame{Kind: frames.Request, Method: req.Method}).Call() {
			return c.call(ctx, req)
		}
	}
	return c.send(ctx, msg, time.Time{})
}

// call sends a pool's call once it is admitted, with the time that its caller has waited.
func (c *conn) call(ctx context.Context, req *jsonrpc.Request) error {
	made, since := time.Now(), c.leases.takeWait()
	err := c.admit(ctx, req)
	if time.Since(made) > time.Millisecond { // it was held
		since = cmp.Or(since, made)
	}
	if err == nil {
		err = c.send(ctx, req, since)
		if !errors.Is(err, engine.ErrStopped) {
			markSent(ctx)
		}
		return err
	}
	if !errors.Is(err, engine.ErrStopped) { // or else its caller takes it to the next server
		c.recordUnsent(req, cmp.Or(since, made), err)
	}
	return err
}

// recordUnsent records a message that was never written, if it is a call.
func (c *conn) recordUnsent(msg jsonrpc.Message, made time.Time, err error) {
	req, ok := msg.(*jsonrpc.Request)
	if !ok || !req.IsCall() || !(frames.Frame{Kind: frames.Request, Method: req.Method}).Call() {
		return
	}
	call := unsentCall(req.Method, made, err)
	var params struct{ Name string }
	if req.Method == frames.MethodCallTool {
		_ = json.Unmarshal(req.Params, &params) // the SDK wrote them
		call.Tool = text.Clip(params.Name, 128)
	}
	c.frames.Record(call)
}

// unsentCall describes a call that has failed before any server had it.
func unsentCall(method string, made time.Time, err error) usage.Call {
	waited := time.Since(made)
	call := usage.Call{Time: made, Method: method, Duration: waited, Wake: waited, Outcome: usage.ProtocolError, Message: err.Error()}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		call.Outcome = usage.Cancelled
	}
	return call
}

// closingCheck marks the context of a ping that goes no further than Write.
type closingCheck struct{}

// pingLimit bounds that ping, which a middleware could hold up.
const pingLimit = time.Second

var errNotClosing = errors.New("this ping was only to see that the session is open")

// sdkClosing reports whether the session was closed. While a call is in flight the SDK keeps
// that from its connection, and only refuses new calls.
func (c *conn) sdkClosing(session *mcp.ClientSession) bool {
	if len(c.frames.Pending())+len(c.frames.Asked()) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), closingCheck{}, true), pingLimit)
	defer cancel()
	return errors.Is(session.Ping(ctx, nil), mcp.ErrConnectionClosed)
}

// send writes a message. If ctx ends while the server is not reading, the write
// goes on without the caller, because half a message would spoil the next.
func (c *conn) send(ctx context.Context, msg jsonrpc.Message, waitedSince time.Time) error {
	made := cmp.Or(waitedSince, time.Now())
	if err := ctx.Err(); err != nil {
		c.recordUnsent(msg, made, err)
		return err
	}
	line, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	select {
	case c.writing <- struct{}{}:
	case <-ctx.Done():
		c.recordUnsent(msg, made, ctx.Err())
		return ctx.Err()
	}
	written := make(chan error, 1)
	go func() {
		c.frames.WaitedSince(waitedSince)
		c.frames.Expect(idOf(msg), ctx.Done())
		_, err := c.config.Server.Stdin().Write(append(line, '\n'))
		<-c.writing
		switch {
		case errors.Is(err, engine.ErrStopped) && isCall(msg):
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

// isCall reports whether a message is one that its caller could take to the server's successor.
func isCall(msg jsonrpc.Message) bool {
	req, ok := msg.(*jsonrpc.Request)
	return ok && req.IsCall()
}

// idOf returns the id of a call, or "".
func idOf(msg jsonrpc.Message) frames.ID {
	req, ok := msg.(*jsonrpc.Request)
	if !ok || !req.IsCall() {
		return ""
	}
	token, _ := json.Marshal(req.ID.Raw()) // it is a number or a string
	return frames.ParseID(token)
}

// deliver hands a message to the SDK, unless it has stopped reading.
func (c *conn) deliver(msg jsonrpc.Message) {
	select {
	case c.incoming <- msg:
	case <-c.closing:
	case <-c.ended:
	}
}

// ask sends a request whose reply the SDK will not see.
func (c *conn) ask(ctx context.Context, method string, params json.RawMessage) (*frames.Question, error) {
	q, err := c.frames.Send(ctx, method, params)
	if err != nil {
		return nil, c.ownError(ctx, err, nil)
	}
	return q, nil
}

// await returns the reply to a question. It can be called again after ctx ended.
func (c *conn) await(ctx context.Context, q *frames.Question) (*jsonrpc.Response, error) {
	line, err := q.Await(ctx)
	if err != nil {
		return nil, c.ownError(ctx, err, nil)
	}
	for _, msg := range decode(trim(line)) {
		if reply, ok := msg.(*jsonrpc.Response); ok {
			return reply, nil
		}
	}
	return nil, errors.New("its reply is not valid JSON-RPC")
}

// ownError says why a request of mcplc's own has failed. Refused, if set, stands for one that
// came too late for its server.
func (c *conn) ownError(ctx context.Context, err, refused error) error {
	switch {
	case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, frames.ErrEnded):
		select {
		case <-c.ended:
			return c.cause
		case <-ctx.Done():
			return ctx.Err()
		}
	case errors.Is(err, engine.ErrStopped) && refused != nil:
		return refused
	}
	return c.explain(exitWait, errStdinClosed)
}
