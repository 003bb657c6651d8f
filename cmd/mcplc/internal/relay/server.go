package relay

import (
	"context"
	"io"
	"time"

	"github.com/mcplc/mcplc/events"
)

// Server is one running copy of the server.
type Server interface {
	Stdin() io.WriteCloser
	// Stdout ends, at the latest, once the server's tree is gone and its output is read.
	Stdout() io.ReadCloser
	// Ready is closed at the server's first reply.
	Ready() <-chan struct{}
	// Quiet is closed once no request is in flight.
	Quiet() <-chan struct{}
	// Stopping is closed once a stop began or the leader ended.
	Stopping() <-chan struct{}
	LastActivity() time.Time
	// End stops the server and returns when its tree is gone. A signal replaces
	// the closing of stdin as the first step, and SIGTERM hurries a stop under way.
	End(cause events.Cause, signal events.Signal, reason string) error
	// Exit waits for the leader's end.
	Exit(ctx context.Context) (Exit, error)
}

// Exit is how a server's leader ended.
type Exit struct {
	// Status is what a shell would report.
	Status int
	// Account says the same in words that follow "the server", such as "exited with status 3".
	Account string
	// Cause is why somebody stopped it, and empty if nobody did.
	Cause events.Cause
	// Signalled says that a stop had got as far as sending it a signal.
	Signalled bool
}

// died reports whether the server failed, as opposed to being told to stop.
func (e Exit) died() bool { return e.Cause == "" || e.Cause.Failure() }

// Departure is the end of a process above this one.
type Departure uint8

// The departures.
const (
	ClientEnded   Departure = iota + 1 // the client itself
	LauncherEnded                      // the client, or only something that started us for it
)

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// nudge leaves a note in a channel with room for one.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
