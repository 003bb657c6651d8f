// Package relay stands between an MCP client and its server: it carries their
// bytes, ends the server when the client is done with it, and on request keeps
// the client's connection alive across the server's restarts.
package relay

import (
	"context"
	"io"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	// answerLimit is how long requests may take to be answered once stdin has closed.
	answerLimit = 30 * time.Second
	// linger is how long output may take to be read by a client that has left.
	linger = time.Second
	// maxUnusedRestarts ends a crash loop that no request is waiting on. The next one resumes it.
	maxUnusedRestarts = 5
)

// Config describes one client's connection.
type Config struct {
	// Stdin is not read before the first server has started, so until then the
	// caller can still hand it to another program.
	Stdin  io.Reader
	Stdout io.WriteCloser
	// Start starts a copy of the server. Its context ends when the client leaves.
	Start func(context.Context) (Server, error)
	// Signals are those that the client sends to what it takes for the server.
	Signals    <-chan events.Signal
	Departures <-chan Departure
	// Dying, if set, tells whether a stream has closed because the client is exiting.
	Dying func() bool
	// Restart replaces a server that dies.
	Restart bool
	// Idle, if not zero, stops a server that is unused for so long, until the next request.
	Idle time.Duration
	// Warn tells the person something. It must not block.
	Warn func(message string)
}

type relay struct {
	Config
	client  *client
	session *session // nil when there will only ever be one server
}

// Run relays until the server's tree is gone for good, and returns the status
// to exit with. An error is from the first Start, or says that the server could
// not be stopped. A read of Stdin may still be pending afterwards.
func Run(c Config) (status int, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r := &relay{Config: c, client: watchClient(ctx, c)}
	server, err := r.Start(r.client.present)
	if err != nil {
		if r.client.present.Err() != nil {
			return r.client.statusWithoutServer(), nil
		}
		return 0, err
	}
	if !c.Restart && c.Idle == 0 {
		go r.client.read(func(in io.Reader) { pour(server.Stdin(), in) })
		exit, err := r.serve(server, direct{server, r.client})
		return r.client.status(exit), err
	}
	r.session = newSession(r.client)
	defer r.session.close()
	go r.client.read(r.session.fromClient)
	return r.keepServing(server)
}

// keepServing serves one server after another.
func (r *relay) keepServing(server Server) (int, error) {
	for unused := 0; server != nil; {
		link := r.session.attach(server)
		exit, err := r.serve(server, link)
		if unused++; link.wasUsed() {
			unused = 0
		}
		idle := exit.Cause == events.CauseIdle
		restart := r.Restart && exit.died()
		switch {
		case err != nil || r.client.done() || !idle && !restart:
			return r.client.status(exit), err
		case idle:
			server = r.startAgain(false)
		case unused >= maxUnusedRestarts:
			r.Warn("the server " + exit.Account + " again; the next request will restart it")
			server = r.startAgain(false)
		default:
			r.Warn("the server " + exit.Account + "; restarting it")
			server = r.startAgain(true)
		}
	}
	return r.client.statusWithoutServer(), nil
}

// startAgain starts the next server, now or when a request needs it. It returns nil if the client is done first.
func (r *relay) startAgain(now bool) Server {
	ctx, cancel := context.WithCancel(r.client.present)
	defer cancel()
	defer context.AfterFunc(r.client.sending, cancel)()
	for ; ; now = false {
		if !now {
			select {
			case <-r.session.wanted():
			case <-ctx.Done():
				return nil
			}
		}
		server, err := r.Start(ctx)
		if err == nil || ctx.Err() != nil {
			return server
		}
		r.Warn(err.Error() + "; the next request will try again")
		r.session.refuse("the server could not be started: " + err.Error())
	}
}
