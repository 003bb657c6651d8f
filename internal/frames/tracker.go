package frames

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/internal/wait"
)

// MaxInFlight is how many unanswered requests are watched. Older ones are only kept until they end.
const MaxInFlight = 1024

// maxOlder is how many of those are kept. A server that has had more in flight is never idle again.
const maxOlder = 64 * MaxInFlight

// Tracker follows both directions of one server's connection, and is the one table of
// its requests in flight. It is safe for concurrent use.
type Tracker struct {
	sent, received direction
	ready          chan struct{}
	waitedSince    time.Time // see WaitedSince; under the lock of sent
	expected       expected  // see Expect; under that lock too

	mu      sync.Mutex
	replied bool
	calls   requests // the client's, and mcplc's own but for probes
	asked   requests // the server's
	own     ownRequests
	// older has the calls that no longer fit, and countless is set once they do not fit either.
	older     map[ID]request
	countless bool
	partial   bool          // a frame to the server is half written
	holds     int           // see Hold
	quiet     chan struct{} // nil unless somebody waits for it

	record func(usage.Call) // or nil

	activity    time.Time
	lastRequest time.Time
	work        work
	roots       roots
	listChanges int
	listChanged chan struct{} // nil unless somebody waits for it

	health        Health
	givenUp       bool
	strayReported bool

	used          bool
	subscribed    bool
	served        bool
	greeted       bool
	legacy        bool // the server has agreed to a handshake
	answersProbes bool

	refusing bool
	draining bool // it refuses only requests
	torn     bool // what it refused last ended in the middle of a line
	cause    events.Cause
}

type direction struct {
	sync.Mutex
	Scanner
}

type request struct {
	Frame
	// since is when it was written, and made when the client made it.
	since, made     time.Time
	size            int64
	recordedWaiting bool
}

// requests is a bounded list, oldest first.
type requests []request

// add returns the request that had to make room, if one did.
func (r *requests) add(next request) (dropped request) {
	if len(*r) == MaxInFlight {
		dropped = (*r)[0]
		*r = slices.Delete(*r, 0, 1)
	}
	*r = append(*r, next)
	return dropped
}

func (r *requests) index(id ID) int {
	for i := range *r {
		if (*r)[i].ID == id {
			return i
		}
	}
	return -1
}

func (r *requests) take(id ID) (f request, ok bool) {
	i := r.index(id)
	if i < 0 {
		return f, false
	}
	f = (*r)[i]
	*r = slices.Delete(*r, i, i+1)
	return f, true
}

func (r *requests) frames() (all []Frame) {
	for _, open := range *r {
		all = append(all, open.Frame)
	}
	return all
}

// NewTracker returns a tracker for a connection that starts now.
func NewTracker() *Tracker {
	return &Tracker{ready: make(chan struct{}), activity: time.Now(), roots: roots{asked: make(chan struct{}), given: make(chan struct{})}}
}

// Sent observes bytes on their way to the server. Call it before writing them,
// or a reply could overtake its request. If it reports false, as after
// [Tracker.Refuse], they are not to be written.
func (t *Tracker) Sent(p []byte) bool {
	t.sent.Lock()
	defer t.sent.Unlock()
	if t.refusing && (!t.draining || t.torn || t.sent.beginsRequest(p)) {
		t.torn, t.waitedSince = !bytes.HasSuffix(p, []byte{'\n'}), time.Time{}
		return false
	}
	t.sent.Scan(p, t.fromClient)
	if !t.sent.Partial() {
		t.waitedSince = time.Time{}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.partial = t.sent.Partial()
	t.wakeIfQuiet()
	return true
}

// Usage is how a server is used.
type Usage struct {
	// Busy is set while a request is in flight, or a frame to the server is half written.
	Busy bool
	// Waiting is set while it has a task running, or waits for the client or the person.
	Waiting bool
	// LastWork is when it last told of work, once it has had a call.
	LastUse, LastRequest, LastWork time.Time
	// UnansweredSince is since when it has owed an answer. It is zero if it owes none, or the delay is
	// the client's or the person's.
	UnansweredSince time.Time
	// LastHeard is when it last wrote anything. OldestCall is when the oldest request in flight
	// was sent, apart from probes, or zero.
	LastHeard, OldestCall time.Time
	// AnswersProbes is set once it has answered one.
	AnswersProbes bool
	// Needed is set once it has had a call or a subscription, which no catalogue can serve.
	Needed bool
}

// Pause calls decide with the usage, and holds off [Tracker.Sent] and [Tracker.Touch] meanwhile.
func (t *Tracker) Pause(decide func(Usage)) {
	t.sent.Lock()
	defer t.sent.Unlock()
	decide(read(t, t.usage))
}

func (t *Tracker) usage() Usage {
	use := Usage{
		Busy: t.busy(), Waiting: t.waiting(), LastUse: t.activity, LastRequest: t.lastRequest, LastWork: t.work.said,
		UnansweredSince: t.unansweredSince(), AnswersProbes: t.answersProbes, Needed: t.used || t.subscribed,
	}
	if oldest := slices.IndexFunc(t.calls, request.matters); oldest >= 0 {
		use.OldestCall = t.calls[oldest].since
	}
	return use
}

// MarkSubscribed says that the client has subscribed to what only a running server can tell.
func (t *Tracker) MarkSubscribed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscribed = true
}

// Refuse takes no more bytes, or only no new requests, for a server whose end has begun.
// It is called within a Pause.
func (t *Tracker) Refuse(cause events.Cause, onlyRequests bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusing, t.draining, t.cause = true, onlyRequests, cause
}

// Touch counts as use.
func (t *Tracker) Touch() {
	t.Pause(func(Usage) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.activity = time.Now()
	})
}

// Hold keeps the connection busy, for a caller whose request is yet to be written, until
// release is called once.
func (t *Tracker) Hold() (release func()) {
	t.Pause(func(Usage) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.holds++
	})
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.holds--
		t.wakeIfQuiet()
	}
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
		asked, _ := t.asked.take(f.ID)
		if asked.Method == MethodListRoots && !wait.Closed(t.roots.given) {
			close(t.roots.given)
		} else if asked.Call() {
			t.work.said = now
		}
		return // the server's request counted, unless it was a ping
	case f.Method == MethodCancelled:
		t.noteCancel(f.Cancels)
		t.finish(f.Cancels, usage.Call{Outcome: usage.Cancelled})
		return
	case f.ID != "" && f.Method != MethodListen:
		t.keepOlder(t.calls.add(request{Frame: f, since: now, made: cmp.Or(t.waitedSince, now), size: t.sent.message.size}))
		t.used = t.used || f.Call()
		t.work.set(job{method: f.Method, tool: f.Tool}, false)
		if f.ID == t.expected.id && wait.Closed(t.expected.givenUp) {
			t.finish(f.ID, usage.Call{Outcome: usage.Cancelled})
		}
	case f.Method == MethodInitialized:
		t.roots.initialized = now
	}
	if f.Kind == Request && !f.Probe() {
		t.lastRequest = now
	}
	if !f.Probe() {
		t.activity = now
	}
}

func (t *Tracker) keepOlder(r request) {
	switch {
	case r.ID == "":
	case len(t.older) >= maxOlder:
		t.countless = true
	case t.older == nil:
		t.older = map[ID]request{r.ID: r}
	default:
		t.older[r.ID] = r
	}
}

func (t *Tracker) fromServer(f Frame) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f.Kind == Request && !f.Probe() {
		t.activity = time.Now()
	}
	if f.Kind == Request && f.ID != "" {
		t.asked.add(request{Frame: f, since: time.Now()})
	} else if f.Method == MethodCancelled {
		t.asked.take(f.Cancels)
	}
	if f.Method == MethodListRoots {
		t.noteRootsAsked()
	}
	if f.ListChanged() {
		t.noteListChange()
	}
	if !f.Reply() {
		if t.used {
			t.work.fromServer(f, Frame{})
		}
		return
	}
	if q := t.own.byID[f.ID]; q != nil {
		t.own.answered = q
		if q.probe {
			t.answersProbes = true
			return
		}
	}
	if !t.replied {
		t.replied = true
		t.activity = time.Now() // a slow start is not idleness, even if only a probe waited for it
		close(t.ready)
	}
	call := t.finish(f.ID, t.received.answer(f))
	t.served = t.served || call.Call()
	t.answersProbes = t.answersProbes || call.Method == MethodDiscover && f.Kind == Result
	t.greeted = t.greeted || !call.Probe() || call.Method == MethodDiscover && f.Kind == Result
	t.work.fromServer(f, call)
	if call.Method == MethodInitialize {
		t.noteHandshake(f)
		t.legacy = t.legacy || f.Kind == Result
		t.answersProbes = t.answersProbes && !t.legacy // from now on a probe is a ping
		// Some older servers never answer server/discover, and the client has fallen back.
		t.calls = slices.DeleteFunc(t.calls, func(c request) bool { return c.Method == MethodDiscover })
	}
	t.wakeIfQuiet()
}

type expected struct {
	id      ID
	givenUp <-chan struct{}
}

// Expect announces the call that is written next, for a writer that goes on without its caller. If
// that has given up by then, its [Tracker.Cancel] may have come too early, and is made up for.
func (t *Tracker) Expect(id ID, givenUp <-chan struct{}) {
	t.sent.Lock()
	defer t.sent.Unlock()
	t.expected = expected{id, givenUp}
}

// Cancel forgets a call that nobody waits for any more.
func (t *Tracker) Cancel(id ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finish(id, usage.Call{Outcome: usage.Cancelled})
	t.wakeIfQuiet()
}

// finish records how a request has ended, forgets it and returns it, or the zero Frame.
func (t *Tracker) finish(id ID, end usage.Call) Frame {
	r, ok := t.calls.take(id)
	if !ok {
		r, ok = t.older[id]
		delete(t.older, id)
	}
	if ok && !r.Probe() {
		t.activity = time.Now()
	}
	t.recordCall(&r, end)
	return r.Frame
}

func (t *Tracker) busy() bool {
	return t.partial || t.holds > 0 || len(t.calls) > 0 || len(t.older) > 0 || t.countless
}

func (t *Tracker) wakeIfQuiet() {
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
		requests = append(requests, c.event())
	}
	return requests
}

func read[T any](t *Tracker, get func() T) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return get()
}

// Pending returns the client's requests in flight, without mcplc's own.
func (t *Tracker) Pending() (all []Frame) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(t.older)) {
		all = append(all, Frame{Kind: Request, ID: id})
	}
	all = append(all, t.calls.frames()...)
	return slices.DeleteFunc(all, func(f Frame) bool { return t.own.byID[f.ID] != nil })
}

// Asked returns the server's requests that the client has not answered.
func (t *Tracker) Asked() []Frame { return read(t, t.asked.frames) }

// Awaits reports whether one of those has this id.
func (t *Tracker) Awaits(id ID) bool { return read(t, func() bool { return t.asked.index(id) >= 0 }) }

// Used reports whether the server has had a [Frame.Call].
func (t *Tracker) Used() bool { return read(t, func() bool { return t.used }) }

// Served reports whether it has answered one.
func (t *Tracker) Served() bool { return read(t, func() bool { return t.served }) }

// Greeted reports whether it has answered the handshake, or anything else but a probe.
func (t *Tracker) Greeted() bool { return read(t, func() bool { return t.greeted }) }

// StopCause returns what Refuse was given.
func (t *Tracker) StopCause() events.Cause { return read(t, func() events.Cause { return t.cause }) }

// Draining reports whether the server's end has begun, and the client's requests in flight may finish.
func (t *Tracker) Draining() bool {
	return read(t, func() bool { return t.draining && len(t.calls) > 0 })
}

// Quiet returns a channel that is closed once the connection is not busy, which may be now.
func (t *Tracker) Quiet() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.quiet == nil {
		t.quiet = make(chan struct{})
	}
	quiet := t.quiet
	t.wakeIfQuiet()
	return quiet
}

// LastActivity returns when the server was last used or became ready, or else when the
// tracker was made. Probes, their replies and the server's notifications are not use.
func (t *Tracker) LastActivity() time.Time { return read(t, func() time.Time { return t.activity }) }
