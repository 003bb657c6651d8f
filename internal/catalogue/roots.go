package catalogue

import (
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

// A server that a client starts has the client's roots long before any call. One that is started
// for a call would get that first, and might serve what lies outside them. So its first call waits.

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

// Process is a server whose handshake is done.
type Process interface {
	Stopping() <-chan struct{}
	Processes() ([]events.Process, error)
}

// AwaitRoots returns once a call may go to the server. Expected is how long after its handshake
// it is known to ask for roots, or zero. Ping makes a round trip to it.
func AwaitRoots(server Process, tracker *frames.Tracker, expected time.Duration, ping func()) {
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
	ping()
	if err != nil || !SeesThreads {
		time.Sleep(blindPause)
		return
	}
	for quiet, began := 0, time.Now(); quiet < samples && time.Since(began) < workLimit; {
		time.Sleep(samplePause)
		quiet++
		if Working(processes) {
			quiet = 0
		}
	}
}

// ExpectedRoots returns what to expect of a server's successor, given whether it was itself
// waited for in vain. If it then asked during a call, it only asks when it needs to.
func ExpectedRoots(tracker *frames.Tracker, inVain bool) time.Duration {
	delay, duringCall := tracker.RootsDelay()
	if delay > startUp || duringCall && inVain {
		return 0
	}
	return delay
}
