// Package conn gives any MCP client a connection that outlives its servers. [Dial] returns a
// byte stream of newline-delimited JSON-RPC, which takes the place of a server's stdin and
// stdout. Behind it the server is started at its first call, stopped when idle and started
// again after a crash, and each new process is told what the client had told the last.
//
// [Session] is the same for a wrapper such as mcplc run, which has its client's streams already.
package conn

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
)

// Options say when a connection starts a server. An idle stop needs only the spec's IdleTimeout.
type Options struct {
	// Lazy answers the handshake and the lists from the state directory's catalogue, and starts
	// the server for the first request that needs it. A server that is not in the catalogue, or
	// that must run from the start, is started at once.
	Lazy bool
	// Restart replaces a server that dies. Its calls in flight get an error, and are never
	// repeated. Without it or [RuleRetry], a crash ends the stream.
	Restart bool
	// Auto is what the connection mends by itself, such as AllRules or AllRules &^ RuleNoise.
	Auto Rules
}

// Dial connects to a server. The context bounds the first start, if there is one now, and not the
// connection's life. Read returns [io.EOF] once no server will follow. Close stops the server,
// and returns when its whole tree is gone. Warnings go to the engine's logger.
func Dial(ctx context.Context, eng *engine.Engine, spec engine.Spec, opts Options) (io.ReadWriteCloser, error) {
	requests, toServer := io.Pipe()
	c := &stream{toServer: toServer, replies: newReplies(), done: make(chan struct{})}
	client := Client{Stdin: requests, Stdout: c.replies, Explain: true}
	if eng != nil {
		client.Warn = func(message string) { private.Of(eng).Warn(spec.Scope, spec.Name, "warns: "+message) }
	}
	session, err := newSession(eng, spec, opts, client, true)
	if err != nil {
		return nil, err
	}
	c.session = session
	go func() {
		defer close(c.done)
		_, c.err = session.Run()
		session.source.Release()
		_ = requests.Close()  // it cannot fail
		_ = c.replies.Close() // nor can this
	}()
	select {
	case <-session.begun:
		return c, nil
	case <-c.done:
		if c.err == nil {
			return c, nil
		}
		return nil, c.err
	case <-ctx.Done():
		_ = c.Close() // survivors stay in the engine's ledgers
		return nil, ctx.Err()
	}
}

// stream is the client's side of a dialled connection.
type stream struct {
	session  *Session
	toServer *io.PipeWriter
	replies  *replies
	done     chan struct{} // closed once the session is over, and err is set
	err      error
}

func (c *stream) Read(p []byte) (int, error)  { return c.replies.Read(p) }
func (c *stream) Write(p []byte) (int, error) { return c.toServer.Write(p) }

func (c *stream) Close() error {
	c.session.Leave(engine.StopRequest{Cause: events.CauseClientClosed, Reason: "the connection was closed"})
	_ = c.toServer.Close() // it cannot fail
	_ = c.replies.Close()  // nor can this
	<-c.done
	return c.err
}

// replies is a pipe with room, as a server's stdout has. Without that, a client that writes
// twice before it reads would wait for ever behind the first reply.
type replies struct {
	chunks chan []byte
	closed chan struct{}
	close  func()

	reading sync.Mutex
	unread  []byte
}

func newReplies() *replies {
	r := &replies{chunks: make(chan []byte, 256), closed: make(chan struct{})}
	r.close = sync.OnceFunc(func() { close(r.closed) })
	return r
}

func (r *replies) Write(p []byte) (int, error) {
	select {
	case r.chunks <- bytes.Clone(p):
		return len(p), nil
	case <-r.closed:
		return 0, io.ErrClosedPipe
	}
}

func (r *replies) Read(p []byte) (int, error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	for len(r.unread) == 0 {
		select {
		case r.unread = <-r.chunks:
		case <-r.closed:
			if len(r.chunks) == 0 {
				return 0, io.EOF
			}
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// Close lets the reader have what was written, and then the end.
func (r *replies) Close() error {
	r.close()
	return nil
}
