// Package wrapper is what mcplc run adds to a connection: who the client is, its signals and
// its death, the fallback when mcplc itself fails, and the status to exit with.
package wrapper

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/session"
	"github.com/mcplc/mcplc/internal/wait"
)

// signOfLife is how long the client has to send something after the end of a
// process that may have been only its launcher.
const signOfLife = 2 * time.Second

// Departure is the end of a process above this one.
type Departure uint8

// The departures.
const (
	ClientEnded   Departure = iota + 1 // the client itself
	LauncherEnded                      // the client, or only something that started us for it
)

// RelayConfig describes a wrapper's client.
type RelayConfig struct {
	session.Config
	// Signals are those that the client sends to what it takes for the server.
	Signals    <-chan events.Signal
	Departures <-chan Departure
	// Dying, if set, tells whether a stream has closed because the client is exiting.
	Dying func() bool
}

// client is the client's streams, and what is known of its presence.
type client struct {
	RelayConfig
	session *session.Session
	heard   chan struct{} // bytes have arrived
	deaf    atomic.Bool   // stdout is broken

	mu     sync.Mutex
	signal events.Signal // set if a signal was the first that was heard of the client's leaving
}

// Relay runs a session, and returns the status to exit with or the session's error.
func Relay(config RelayConfig) (status int, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c := &client{RelayConfig: config, heard: make(chan struct{}, 1)}
	config.Stdin, config.Stdout = c, c
	c.session = session.New(config.Config)
	go each(ctx, c.Signals, func(signal events.Signal) {
		c.leave(engine.StopRequest{Cause: events.CauseClientClosed, Signal: signal, Reason: "the wrapper got " + string(signal)})
	})
	go each(ctx, c.Departures, func(departure Departure) {
		if departure == LauncherEnded {
			if c.showsLife() {
				return
			}
			c.Warn("the process that started mcplc has ended and the client is silent, so the server is stopped; a launcher must exec mcplc or wait for it")
		}
		c.leave(engine.StopRequest{Cause: events.CauseClientDied})
	})
	exit, err := c.session.Run()
	return c.status(exit), err
}

func each[T any](ctx context.Context, values <-chan T, do func(T)) {
	for {
		select {
		case v := <-values:
			do(v)
		case <-ctx.Done():
			return
		}
	}
}

func (c *client) leave(how engine.StopRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !wait.Closed(c.session.Done()) {
		c.signal = how.Signal
	}
	c.session.Leave(how)
}

// showsLife waits for the client to send something, or to hang up in good order.
func (c *client) showsLife() bool {
	select {
	case <-c.heard: // old news
	default:
	}
	c.session.AwaitFirstReply()
	select {
	case <-c.heard:
	case <-c.session.Done():
	case <-time.After(signOfLife):
		return false
	}
	return true
}

// foundDying acts on a closed stream if its cause is the client's death.
func (c *client) foundDying() bool {
	dying := c.Dying != nil && c.Dying()
	if dying {
		c.leave(engine.StopRequest{Cause: events.CauseClientDied})
	}
	return dying
}

func (c *client) Read(p []byte) (int, error) {
	n, err := c.Stdin.Read(p)
	if err != nil {
		c.foundDying()
	}
	select {
	case c.heard <- struct{}{}:
	default:
	}
	return n, err
}

// Write never fails: a client that stopped reading has left, and what remains is dropped.
func (c *client) Write(p []byte) (int, error) {
	if c.deaf.Load() {
		return len(p), nil
	}
	if _, err := c.Stdout.Write(p); err != nil {
		c.deaf.Store(true)
		if !c.foundDying() {
			c.leave(engine.StopRequest{Cause: events.CauseClientClosed, Reason: "cannot write to the client: " + err.Error()})
		}
	}
	return len(p), nil
}

func (c *client) Close() error { return c.Stdout.Close() }

// status passes on the server's status, unless that only tells how we ended it for a
// client that had hung up. With no server, it is that of one that obeyed.
func (c *client) status(exit *engine.Exit) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case exit == nil:
		return ExitStatus(new(0), c.signal)
	case exit.Signalled && c.signal == "" && (exit.Cause == events.CauseClientClosed || exit.Cause == events.CauseClientDied):
		return 0
	}
	return ExitStatus(exit.Code, exit.Signal)
}
