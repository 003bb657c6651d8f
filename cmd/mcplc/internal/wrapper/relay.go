package wrapper

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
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

// session is what a relay needs of a [conn.Session].
type session interface {
	Run() (*engine.Exit, error)
	Leave(engine.StopRequest)
	Done() <-chan struct{}
	AwaitFirstReply()
}

// relay is the client's streams, and what is known of its presence.
type relay struct {
	stdin  io.Reader
	stdout io.WriteCloser
	// dying tells whether a stream has closed because the client is exiting.
	dying   func() bool
	warn    func(message string)
	session session
	heard   chan struct{} // bytes have arrived
	deaf    atomic.Bool   // stdout is broken

	mu     sync.Mutex
	signal events.Signal // set if a signal was the first that was heard of the client's leaving
}

func newRelay(stdin io.Reader, stdout io.WriteCloser, dying func() bool, warn func(string)) *relay {
	return &relay{stdin: stdin, stdout: stdout, dying: dying, warn: warn, heard: make(chan struct{}, 1)}
}

// run runs a session on the relay's streams, and returns the status to exit with or the session's
// error. Signals are those that the client sends to what it takes for the server.
func (r *relay) run(s session, signals <-chan events.Signal, departures <-chan Departure) (status int, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r.session = s
	go each(ctx, signals, func(signal events.Signal) {
		r.leave(engine.StopRequest{Cause: events.CauseClientClosed, Signal: signal, Reason: "the wrapper got " + string(signal)})
	})
	go each(ctx, departures, func(departure Departure) {
		if departure == LauncherEnded {
			if r.showsLife() {
				return
			}
			r.warn("the process that started mcplc has ended and the client is silent, so the server is stopped; a launcher must exec mcplc or wait for it")
		}
		r.leave(engine.StopRequest{Cause: events.CauseClientDied})
	})
	exit, err := s.Run()
	return r.status(exit), err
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

func (r *relay) leave(how engine.StopRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !wait.Closed(r.session.Done()) {
		r.signal = how.Signal
	}
	r.session.Leave(how)
}

// showsLife waits for the client to send something, or to hang up in good order.
func (r *relay) showsLife() bool {
	select {
	case <-r.heard: // old news
	default:
	}
	r.session.AwaitFirstReply()
	select {
	case <-r.heard:
	case <-r.session.Done():
	case <-time.After(signOfLife):
		return false
	}
	return true
}

// foundDying acts on a closed stream if its cause is the client's death.
func (r *relay) foundDying() bool {
	dying := r.dying()
	if dying {
		r.leave(engine.StopRequest{Cause: events.CauseClientDied})
	}
	return dying
}

func (r *relay) Read(p []byte) (int, error) {
	n, err := r.stdin.Read(p)
	if err != nil {
		r.foundDying()
	}
	select {
	case r.heard <- struct{}{}:
	default:
	}
	return n, err
}

// Write never fails: a client that stopped reading has left, and what remains is dropped.
func (r *relay) Write(p []byte) (int, error) {
	if r.deaf.Load() {
		return len(p), nil
	}
	if _, err := r.stdout.Write(p); err != nil {
		r.deaf.Store(true)
		dying := r.foundDying()
		if !dying {
			r.leave(engine.StopRequest{Cause: events.CauseClientClosed, Reason: "cannot write to the client: " + err.Error()})
		}
	}
	return len(p), nil
}

func (r *relay) Close() error { return r.stdout.Close() }

// status passes on the server's status, unless that only tells how we ended it for a
// client that had hung up. With no server, it is that of one that obeyed.
func (r *relay) status(exit *engine.Exit) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case exit == nil:
		return ExitStatus(ptr.To(0), r.signal)
	case exit.Signalled && r.signal == "" && (exit.Cause == events.CauseClientClosed || exit.Cause == events.CauseClientDied):
		return 0
	}
	return ExitStatus(exit.Code, exit.Signal)
}
