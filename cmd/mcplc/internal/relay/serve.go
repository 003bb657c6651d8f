package relay

import (
	"context"
	"io"
	"time"

	"github.com/mcplc/mcplc/events"
)

// carrier takes one server's output to the client.
type carrier interface {
	// carry returns at the end of the server's output.
	carry()
	// settle follows carry once the server's exit is known.
	settle(Exit)
	// retire reports whether the server can be stopped unnoticed, and if so sends it nothing more.
	retire() bool
}

// direct carries bytes as they come.
type direct struct {
	server Server
	client io.Writer
}

func (d direct) carry()     { pour(d.client, d.server.Stdout()) }
func (direct) settle(Exit)  {}
func (direct) retire() bool { return false }

// serve sees one server through to the end of its tree and of its output.
func (r *relay) serve(server Server, c carrier) (Exit, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r.client.serving(server)

	var exit Exit
	var exitErr error
	exited, outputEnded, drained := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(exited)
		exit, exitErr = server.Exit(ctx)
	}()
	go func() {
		defer close(drained)
		c.carry()
		close(outputEnded)
		<-exited
		c.settle(exit)
	}()
	go r.passOnHangUp(ctx, server)
	go r.passOnStops(ctx, server)
	go r.passOnSilence(server, outputEnded)
	if r.Idle > 0 {
		go r.stopWhenIdle(server, c)
	}

	// Whatever began the end has given its cause, so this only waits.
	<-server.Stopping()
	err := server.End(events.CauseRequested, "", "")
	patience := r.client.present.Done()
	if err != nil {
		// A survivor may never exit, nor let go of the pipe.
		patience = server.Stopping()
		defer time.AfterFunc(linger, cancel).Stop()
	}
	<-exited
	select {
	case <-drained:
	case <-patience:
		select {
		case <-drained:
		case <-time.After(linger):
		}
	}
	_ = server.Stdout().Close()
	if err == nil {
		err = exitErr
	}
	return exit, err
}

// passOnHangUp closes the server's stdin after the client's, and stops the
// server once it has answered. Errors of End, here and below, reach serve's own call.
func (r *relay) passOnHangUp(ctx context.Context, server Server) {
	select {
	case <-r.client.sending.Done():
	case <-ctx.Done():
		return
	}
	if quiet := server.Quiet(); !closed(quiet) || closed(server.Stopping()) {
		_ = server.Stdin().Close()
		select {
		case <-quiet:
		case <-time.After(answerLimit):
		case <-server.Stopping():
			return
		}
	}
	_ = server.End(events.CauseClientClosed, "", "the client closed stdin")
}

// passOnStops acts on the client's signals and on its death.
func (r *relay) passOnStops(ctx context.Context, server Server) {
	for {
		select {
		case stop := <-r.client.stops:
			go func() { _ = server.End(stop.cause, stop.signal, stop.reason) }()
		case <-ctx.Done():
			return
		}
	}
}

// passOnSilence deals with a server that closes its stdout and lives on. Usually
// its exit follows at once, and the client should not hear of that before it is on record.
func (r *relay) passOnSilence(server Server, outputEnded <-chan struct{}) {
	select {
	case <-outputEnded:
	case <-server.Stopping():
		return
	}
	select {
	case <-time.After(linger):
	case <-server.Stopping():
		return
	}
	if r.Restart {
		_ = server.End(events.CauseFailed, "", "it closed its stdout")
	} else {
		_ = r.Stdout.Close()
	}
}

// stopWhenIdle is the relay's job rather than the engine's, because only the
// relay can keep a request from arriving just as the stop begins.
func (r *relay) stopWhenIdle(server Server, c carrier) {
	for wait := r.Idle; ; {
		select {
		case <-time.After(wait):
		case <-server.Stopping():
			return
		}
		if wait = r.Idle - time.Since(server.LastActivity()); wait > 0 {
			continue
		}
		if c.retire() {
			_ = server.End(events.CauseIdle, "", "unused for "+r.Idle.String())
			return
		}
		wait = min(r.Idle, time.Second)
	}
}
