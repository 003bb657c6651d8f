package gosdk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"
	"unique"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// toolsLimit is how long a call is held for the list of tools, and pingLimit for a ping.
	toolsLimit, pingLimit = 10 * time.Second, time.Second
	// maxFetches bounds the fetches that a call is held for, while the list keeps changing.
	maxFetches = 6
	// latePort is when an unused server is looked at again, in case it listens by now.
	latePort = 2 * time.Second
)

// learner holds a new server's calls until it has the client's roots and its tools were
// compared with what callers know. Then it keeps the catalogue's entry up to date.
type learner struct {
	*member
	pool *Pool
	// eager is set once the catalogue says that the server must run from the start.
	eager bool

	opened  chan struct{}
	release func()

	began time.Time
	entry catalogue.Entry
	saved findings
	// tools is the list as it was last fetched before any call, if it was.
	tools *catalogue.Answer
	// mustRun says why the server is eager, if that was seen of its processes or its list.
	mustRun string
	noRoots bool // it was expected to ask for roots, and did not
}

// hold makes a connection's calls wait for open. It comes before the handshake.
func (l *learner) hold(c *conn) {
	l.opened, l.release = make(chan struct{}), c.tracker.Hold()
	pool, spec, opened := l.pool, l.spec, l.opened
	c.admit = func(ctx context.Context, req *jsonrpc.Request) error {
		if err := await(ctx, context.Background(), opened); err != nil || req.Method != frames.MethodCallTool {
			return err
		} else if wait.Closed(c.config.Server.Stopping()) {
			return unsent // and a refusal is for the successor
		}
		return pool.refusal(spec, req.Params)
	}
}

func (l *learner) open() {
	if !wait.Closed(l.listed) {
		close(l.listed)
	}
	l.conn.config.Server.Touch()
	close(l.opened)
	l.release()
}

// refusal refuses a call, once, if its tool is not as it was listed.
func (p *Pool) refusal(spec engine.Spec, params json.RawMessage) error {
	p.mu.Lock()
	pending := len(p.notes.get(keyOf(spec)).refusals) > 0
	p.mu.Unlock()
	if !pending {
		return nil
	}
	var call struct{ Name string }
	_ = json.Unmarshal(params, &call) // the SDK wrote them
	var why string
	p.note(spec, func(n *note) {
		why = n.refusals[call.Name]
		delete(n.refusals, call.Name)
	})
	if why == "" {
		return nil
	}
	return rejection{&jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: why}}
}

func (l *learner) run(ctx context.Context) error {
	l.began = time.Now()
	l.pool.mu.Lock()
	// This is read now, since a caller that lists during the start does not speak for the others.
	known, maybeLost := l.pool.notes.get(keyOf(l.spec)), l.pool.notes.listed && l.pool.notes.dropped
	l.pool.mu.Unlock()
	entry, eager := l.book.lookup()
	l.entry, l.eager = entry, eager
	l.entry.Roots = cmp.Or(known.roots, l.entry.Roots)
	kept, wasKept := l.entry.Answers[frames.MethodListTools]

	l.fetch(ctx)
	if !wasKept {
		l.lookForPort()
		l.save() // before Tools returns, since its caller may exit then
	}
	close(l.listed)
	l.awaitRoots(ctx)
	asKept := func() bool {
		return wasKept && l.tools != nil && catalogue.Same(frames.MethodListTools, kept, *l.tools)
	}
	for round := 1; round < maxFetches && !asKept() && l.changesSoon(); round++ {
		l.fetch(ctx)
	}
	l.entry.Changes++
	if !wasKept || asKept() {
		l.entry.Changes = 0
	}
	changed := false
	if known.tools != (unique.Handle[string]{}) {
		changed = l.compare(catalogue.Answer{Result: []byte(known.tools.Value())})
	} else if maybeLost && wasKept {
		changed = l.compare(kept)
	}
	l.open()
	if changed {
		go l.conn.deliver(&jsonrpc.Request{Method: catalogue.Tools.Changed(), Params: []byte("{}")})
	}
	if wasKept {
		l.lookForPort()
	}
	if l.tools == nil && !l.eager && !l.stoppedOnPurpose() {
		l.book.drop() // or Tools would go on showing a broken server as healthy
	}
	l.follow(ctx)
	return nil
}

func (l *learner) stoppedOnPurpose() bool {
	cause := l.conn.tracker.StopCause()
	return cause != "" && !cause.Failure()
}

// fetch keeps only a list from before the first call, which is the same at every start.
func (l *learner) fetch(ctx context.Context) {
	if !l.hasTools() {
		l.tools = &catalogue.Answer{}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, toolsLimit)
	defer cancel()
	select {
	case <-l.conn.toolsChanged:
		l.noteChange()
	default:
	}
	answer, err := l.fetchTools(ctx)
	if errors.Is(err, catalogue.ErrTooLong) {
		l.mustRun = err.Error()
	} else if err == nil && !l.conn.tracker.Used() {
		l.tools = &answer
	}
}

// changesSoon reports whether the list has changed. It waits for a server that is known to
// fill its list late.
func (l *learner) changesSoon() bool {
	if len(l.conn.toolsChanged) > 0 || l.entry.Settles == 0 {
		return len(l.conn.toolsChanged) > 0
	}
	select {
	case <-l.conn.toolsChanged:
		l.noteChange()
		return true
	case <-time.After(time.Until(l.began.Add(2*l.entry.Settles + time.Second))):
	case <-l.conn.config.Server.Stopping():
	}
	return false
}

func (l *learner) noteChange() {
	l.entry.Settles = min(time.Since(l.began)+time.Nanosecond, toolsLimit)
}

func (l *learner) awaitRoots(ctx context.Context) {
	catalogue.AwaitRoots(l.conn.config.Server, l.conn.tracker, l.entry.Roots, func() {
		ctx, cancel := context.WithTimeout(ctx, pingLimit)
		defer cancel()
		_, _ = l.conn.call(ctx, frames.MethodPing, nil) // it is only the wait that counts
	})
	l.noRoots = l.entry.Roots > 0 && !wait.Closed(l.conn.tracker.RootsAsked()) && !wait.Closed(l.conn.config.Server.Stopping())
	l.noteRoots()
}

func (l *learner) noteRoots() {
	if l.noRoots || wait.Closed(l.conn.tracker.RootsAsked()) {
		inVain := l.noRoots || l.entry.Roots < 0
		l.entry.Roots = catalogue.ExpectedRoots(l.conn.tracker, inVain)
		if l.entry.Roots == 0 && inVain {
			l.entry.Roots = -1
		}
		l.pool.note(l.spec, func(n *note) { n.roots = l.entry.Roots })
	}
}

// compare holds the tools against those that callers know, notes the calls to refuse, and
// reports whether they differ.
func (l *learner) compare(known catalogue.Answer) (changed bool) {
	if l.tools == nil || catalogue.Same(frames.MethodListTools, known, *l.tools) || len(known.Result)+len(l.tools.Result) == 0 {
		return false
	}
	refusals := catalogue.ChangedTools(known, *l.tools)
	l.pool.note(l.spec, func(n *note) {
		maps.Copy(refusals, n.refusals)
		n.tools, n.refusals = unique.Make(string(l.tools.Result)), refusals
	})
	return true
}

// lookForPort does not count a port that a tool may have opened.
func (l *learner) lookForPort() {
	if l.book.catalogue == nil || l.eager || l.conn.tracker.Used() {
		return
	}
	processes, _ := l.conn.config.Server.Processes() // what is seen will do
	if port := catalogue.Port(processes); port != 0 {
		l.mustRun = fmt.Sprint("it listens on port ", port)
	}
}

// follow stores the entry, and again whenever there is more to know, until the server stops.
func (l *learner) follow(ctx context.Context) {
	late, rootsAsked := time.After(latePort), l.conn.tracker.RootsAsked()
	l.noteRoots()
	if wait.Closed(rootsAsked) {
		rootsAsked = nil
	}
	for {
		l.save()
		select {
		case <-l.conn.toolsChanged:
			if !l.conn.tracker.Used() && time.Since(l.began) < toolsLimit {
				l.noteChange()
				l.fetch(ctx)
			}
		case <-rootsAsked:
			rootsAsked = nil
			l.noteRoots()
		case <-late:
			l.lookForPort()
		case <-l.conn.config.Server.Stopping():
			return
		}
	}
}

// findings is what a start can add to an entry.
type findings struct {
	tools          *catalogue.Answer
	roots, settles time.Duration
}

// save stores the entry if it is news. Once the server is found eager, nothing more is stored.
func (l *learner) save() {
	found := findings{l.tools, l.entry.Roots, l.entry.Settles}
	if l.eager || l.mustRun == "" && (l.tools == nil || found == l.saved) {
		return
	}
	l.saved = found
	entry := l.entry
	if l.tools != nil {
		declared, _ := json.Marshal(map[string]*mcp.ServerCapabilities{"capabilities": l.session.InitializeResult().Capabilities}) // they were decoded
		entry.Answers = map[string]catalogue.Answer{frames.MethodListTools: *l.tools, frames.MethodInitialize: {Result: declared}}
	}
	eager := cmp.Or(l.mustRun, entry.Eager())
	l.book.store(entry, eager)
	l.eager = eager != ""
}
