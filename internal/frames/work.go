package frames

import (
	"slices"
	"time"

	"github.com/mcplc/mcplc/internal/wait"
)

// work is what a connection shows of a server that is busy between requests.
type work struct {
	// open has its running tasks, and what it waits for from the person.
	open map[job]bool
	// said is when it last told of work, or finished some.
	said time.Time
	// opened is when it last sent the person to a page.
	opened time.Time
}

// job is a task, a call that is to be repeated with the person's input, or a page that the
// person was sent to.
type job struct{ task, method, tool string }

var page = job{method: "elicitation"}

// urlElicitationRequired is the code of an error that sends the person to a page.
const urlElicitationRequired = "-32042"

func (w *work) set(j job, open bool) {
	if w.open == nil && open {
		w.open = map[job]bool{}
	}
	if open && len(w.open) < MaxInFlight {
		w.open[j] = true
	} else if !open && w.open[j] {
		delete(w.open, j)
		w.said = time.Now()
	}
}

// fromServer takes a message, and the call that it answers if there is one.
func (w *work) fromServer(f, call Frame) {
	if f.Task != "" && f.Status != "" {
		w.set(job{task: f.Task}, f.Status == "working" || f.Status == "input_required")
	}
	switch {
	case f.NeedsInput:
		w.set(job{method: call.Method, tool: call.Tool}, true)
	case f.OpensPage, f.Method == "notifications/elicitation/complete":
		w.set(page, f.OpensPage)
		w.opened = time.Now()
	case call.Method == "tasks/result" || call.Method == "tasks/cancel":
		w.set(job{task: call.Task}, false)
	case f.Kind == Notification && !f.ListChanged():
		w.said = time.Now()
	}
}

// waiting reports whether the server has a task running, or waits for the client or the person.
func (t *Tracker) waiting() bool {
	return len(t.work.open) > 0 || slices.ContainsFunc(t.asked, request.matters)
}

func (r request) matters() bool { return !r.Probe() }

// pageLimit is how long the person is taken to be on a page. A server need not say when they are done.
const pageLimit = time.Hour

// unansweredSince returns [Usage.UnansweredSince].
func (t *Tracker) unansweredSince() time.Time {
	oldest := slices.IndexFunc(t.calls, request.matters)
	if oldest < 0 || slices.ContainsFunc(t.asked, request.matters) || t.work.open[page] && time.Since(t.work.opened) < pageLimit {
		return time.Time{}
	}
	if since := t.calls[oldest].since; since.After(t.work.said) {
		return since
	}
	return t.work.said
}

// roots is the server's first request for the client's roots.
type roots struct {
	asked, given chan struct{}
	initialized  time.Time
	delay        time.Duration
	duringCall   bool
}

func (t *Tracker) noteRootsAsked() {
	if r := &t.roots; !wait.Closed(r.asked) {
		r.delay, r.duringCall = time.Nanosecond, slices.ContainsFunc(t.calls, request.Call)
		if !r.initialized.IsZero() {
			r.delay += time.Since(r.initialized)
		}
		close(r.asked)
	}
}

// RootsAsked is closed when the server first asks for the client's roots.
func (t *Tracker) RootsAsked() <-chan struct{} { return t.roots.asked }

// RootsGiven is closed when the client answers that.
func (t *Tracker) RootsGiven() <-chan struct{} { return t.roots.given }

// RootsDelay returns how long after its handshake the server asked, or zero if it has not.
func (t *Tracker) RootsDelay() (delay time.Duration, duringCall bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.roots.delay, t.roots.duringCall
}

func (t *Tracker) noteListChange() {
	t.listChanges++
	if t.listChanged != nil {
		close(t.listChanged)
		t.listChanged = nil
	}
}

// ListChanges returns how often the server has said that a list has changed, and a channel
// that is closed when it next does.
func (t *Tracker) ListChanges() (count int, next <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.listChanged == nil {
		t.listChanged = make(chan struct{})
	}
	return t.listChanges, t.listChanged
}
