// Package roots holds a new server's first call until it has taken in the client's roots.
// A server that a client starts has them long before any call. One that is started for a
// call would get that first, and might serve what lies outside them.
package roots

import (
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/procs"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// startUp is the time after its handshake in which a server's request for roots counts as
	// part of its start.
	startUp = 5 * time.Second
	// clientLimit is how long the client may take to answer.
	clientLimit = 10 * time.Second
	// No message says that a server has finished with its roots. It is taken to have when
	// none of its threads could run in so many samples in a row, or else after a pause.
	samples, samplePause = 3, 3 * time.Millisecond
	workLimit            = 3 * time.Second
	blindPause           = 150 * time.Millisecond
)

// Server is a server whose handshake is done.
type Server interface {
	Stopping() <-chan struct{}
	Processes() ([]events.Process, error)
}

// Await returns once a call may go to the server. Expected is how long after its handshake
// it is known to ask for roots, or zero. Ping makes a round trip to it.
func Await(server Server, tracker *frames.Tracker, expected time.Duration, ping func()) {
	await := func(c <-chan struct{}, limit time.Duration) bool {
		select {
		case <-c:
		case <-time.After(limit):
		case <-server.Stopping():
		}
		return wait.Closed(c)
	}
	if expected > 0 {
		await(tracker.RootsAsked(), 2*expected+time.Second)
	}
	if !wait.Closed(tracker.RootsAsked()) {
		return
	}
	processes, err := server.Processes()
	if !await(tracker.RootsGiven(), clientLimit) {
		return
	}
	if ping(); err != nil || !procs.SeesThreads {
		time.Sleep(blindPause)
		return
	}
	for quiet, began := 0, time.Now(); quiet < samples && time.Since(began) < workLimit; {
		time.Sleep(samplePause)
		if quiet++; procs.Working(processes) {
			quiet = 0
		}
	}
}

// Expected returns what to expect of a server's successor, given whether it was itself
// waited for in vain. If it then asked during a call, it only asks when it needs to.
func Expected(tracker *frames.Tracker, inVain bool) time.Duration {
	delay, duringCall := tracker.RootsDelay()
	if delay > startUp || duringCall && inVain {
		return 0
	}
	return delay
}
