package relay

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/events"
)

// signOfLife is how long the client has to send something after the end of a
// process that may have been only its launcher.
const signOfLife = 2 * time.Second

// signalStatus is what a shell reports for a process that died of the signal.
func signalStatus(signal events.Signal) int {
	switch signal {
	case events.SIGHUP:
		return 128 + 1
	case events.SIGINT:
		return 128 + 2
	}
	return 128 + 15
}

// stop is a way in which the client left.
type stop struct {
	cause  events.Cause
	signal events.Signal
	reason string
}

// client is the client's side of the connection, and what is known of its presence.
type client struct {
	in      io.Reader
	out     io.Writer
	dying   func() bool
	sending context.Context // ends with stdin
	present context.Context // ends at a signal, at the client's death, or when it stops reading
	stops   chan stop
	heard   chan struct{} // bytes have arrived
	started chan struct{} // closed once there has been a server
	deaf    atomic.Bool   // stdout is broken

	hangUp, left context.CancelFunc

	mu     sync.Mutex
	server Server        // the latest
	signal events.Signal // set if a signal was the first that was heard of the client's leaving
}

func watchClient(ctx context.Context, config Config) *client {
	c := &client{
		in: config.Stdin, out: config.Stdout, dying: config.Dying,
		stops: make(chan stop, 16), heard: make(chan struct{}, 1), started: make(chan struct{}),
	}
	c.sending, c.hangUp = context.WithCancel(context.Background())
	c.present, c.left = context.WithCancel(ctx)
	go func() {
		for {
			select {
			case signal := <-config.Signals:
				c.leave(stop{events.CauseClientClosed, signal, "the wrapper got " + string(signal)})
			case <-ctx.Done():
				return
			}
		}
	}()
	go func() {
		for {
			select {
			case departure := <-config.Departures:
				if departure == ClientEnded || !c.showsLife() {
					c.leave(stop{cause: events.CauseClientDied})
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return c
}

func (c *client) leave(how stop) {
	c.mu.Lock()
	if !c.done() {
		c.signal = how.signal
	}
	c.left()
	c.mu.Unlock()
	select {
	case c.stops <- how:
	default: // enough are waiting
	}
}

// showsLife waits for the client to send something, or to hang up in good order.
func (c *client) showsLife() bool {
	select {
	case <-c.heard: // old news
	default:
	}
	select {
	case <-c.started:
	case <-c.present.Done():
		return true
	}
	c.mu.Lock()
	server := c.server
	c.mu.Unlock()
	// A client says nothing while it waits for a slow server's first reply.
	select {
	case <-server.Ready():
	case <-server.Quiet():
	case <-time.After(answerLimit):
	case <-c.present.Done():
	}
	select {
	case <-c.heard:
	case <-c.sending.Done():
	case <-c.present.Done():
	case <-time.After(signOfLife):
		return false
	}
	return true
}

func (c *client) serving(server Server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.server == nil {
		close(c.started)
	}
	c.server = server
}

// read lets consume read all of stdin.
func (c *client) read(consume func(io.Reader)) {
	consume(c)
	if !c.foundDying() {
		c.hangUp()
	}
}

// foundDying acts on a closed stream if its cause is the client's death.
func (c *client) foundDying() bool {
	dying := c.dying != nil && c.dying()
	if dying {
		c.leave(stop{cause: events.CauseClientDied})
	}
	return dying
}

func (c *client) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	nudge(c.heard)
	return n, err
}

// Write never fails: a client that stopped reading has left, and what remains is dropped.
func (c *client) Write(p []byte) (int, error) {
	if c.deaf.Load() {
		return len(p), nil
	}
	if _, err := c.out.Write(p); err != nil {
		c.deaf.Store(true)
		if !c.foundDying() {
			c.leave(stop{cause: events.CauseClientClosed, reason: "cannot write to the client: " + err.Error()})
		}
	}
	return len(p), nil
}

// done reports whether the client will send no more requests.
func (c *client) done() bool { return c.sending.Err() != nil || c.present.Err() != nil }

func (c *client) firstSignal() events.Signal {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.signal
}

// status passes on the server's status, unless that only tells how we ended it
// for a client that had hung up.
func (c *client) status(exit Exit) int {
	ours := exit.Cause == events.CauseClientClosed || exit.Cause == events.CauseClientDied
	switch {
	case exit.Cause == events.CauseIdle:
		return c.statusWithoutServer()
	case ours && exit.Signalled && c.firstSignal() == "":
		return 0
	}
	return exit.Status
}

func (c *client) statusWithoutServer() int {
	if signal := c.firstSignal(); signal != "" {
		return signalStatus(signal)
	}
	return 0
}
