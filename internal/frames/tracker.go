package frames

import (
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
)

// MaxInFlight is how many unanswered requests are remembered. Beyond it the oldest is forgotten.
const MaxInFlight = 1024

// Tracker follows both directions of one server's connection. It is safe for concurrent use.
type Tracker struct {
	sent, received direction
	ready          chan struct{}

	mu       sync.Mutex
	replied  bool
	calls    []call        // oldest first
	partial  bool          // a frame to the server is half written
	quiet    chan struct{} // nil unless somebody waits for it
	activity time.Time
}

type direction struct {
	sync.Mutex
	Scanner
}

type call struct {
	Frame
	since time.Time
}

// NewTracker returns a tracker for a connection that starts now.
func NewTracker() *Tracker {
	return &Tracker{ready: make(chan struct{}), activity: time.Now()}
}

// Sent observes bytes on their way to the server. Call it before writing them,
// or a reply could overtake its request.
func (t *Tracker) Sent(p []byte) {
	t.sent.Lock()
	defer t.sent.Unlock()
	t.sent.Scan(p, t.fromClient)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.partial = t.sent.Partial()
	t.settle()
}

// Received observes bytes from the server.
func (t *Tracker) Received(p []byte) {
	t.received.Lock()
	defer t.received.Unlock()
	t.received.Scan(p, t.fromServer)
}

func (t *Tracker) fromClient(f Frame) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	switch {
	case f.Reply():
		return // the server's request counted, unless it was a ping
	case f.Method == MethodCancelled:
		t.finish(t.find(f.Cancels))
		return
	case f.ID != "" && f.Method != MethodListen:
		if len(t.calls) == MaxInFlight {
			t.calls = slices.Delete(t.calls, 0, 1)
		}
		t.calls = append(t.calls, call{f, now})
	}
	if !f.Probe() {
		t.activity = now
	}
}

func (t *Tracker) fromServer(f Frame) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f.Kind == Request && !f.Probe() {
		t.activity = time.Now()
	}
	if !f.Reply() {
		return
	}
	if !t.replied {
		t.replied = true
		t.activity = time.Now() // a slow start is not idleness, even if only a probe waited for it
		close(t.ready)
	}
	i := t.find(f.ID)
	if i < 0 {
		return
	}
	handshake := t.calls[i].Method == MethodInitialize
	t.finish(i)
	if handshake {
		// Some older servers never answer server/discover, and the client has fallen back.
		t.calls = slices.DeleteFunc(t.calls, func(c call) bool { return c.Method == MethodDiscover })
	}
	t.settle()
}

func (t *Tracker) find(id ID) int {
	for i := range t.calls {
		if t.calls[i].ID == id {
			return i
		}
	}
	return -1
}

// finish forgets the call that find returned, if any.
func (t *Tracker) finish(i int) {
	if i < 0 {
		return
	}
	if !t.calls[i].Probe() {
		t.activity = time.Now()
	}
	t.calls = slices.Delete(t.calls, i, i+1)
}

func (t *Tracker) busy() bool { return t.partial || len(t.calls) > 0 }

func (t *Tracker) settle() {
	if t.quiet != nil && !t.busy() {
		close(t.quiet)
		t.quiet = nil
	}
}

// Ready is closed at the server's first reply.
func (t *Tracker) Ready() <-chan struct{} { return t.ready }

// InFlight returns the client's requests that were neither answered nor
// cancelled, oldest first. A subscription is not one: it expects no answer.
func (t *Tracker) InFlight() []events.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	var requests []events.Request
	for _, c := range t.calls {
		requests = append(requests, events.Request{Method: c.Method, Tool: c.Tool, Since: c.since})
	}
	return requests
}

// Busy reports whether a request is in flight or a frame to the server is half written.
func (t *Tracker) Busy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.busy()
}

// Quiet returns a channel that is closed once the connection is not busy, which may be now.
func (t *Tracker) Quiet() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.quiet == nil {
		t.quiet = make(chan struct{})
	}
	quiet := t.quiet
	t.settle()
	return quiet
}

// LastActivity returns when the server was last used or became ready, or else when the
// tracker was made. Probes, their replies and the server's notifications are not use.
func (t *Tracker) LastActivity() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.activity
}
