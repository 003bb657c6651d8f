package catalogue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// toolsLimit is how long a call is held for the list of tools, and listLimit how much
	// longer for the other lists.
	toolsLimit, listLimit = 10 * time.Second, time.Second
	// maxFetches bounds the fetches that a call is held for, while the lists keep changing.
	maxFetches = 6
)

// Process is a running server.
type Process interface {
	Stopping() <-chan struct{}
	Processes() ([]events.Process, error)
	Usage() (memory uint64, cpu time.Duration)
}

// Lesson says what is to be learned of one process, and what was known before it.
type Lesson struct {
	Server Process
	Conn   *frames.Conn
	// Catalogue, if set, gets the entry, under Client.
	Catalogue *Catalogue
	Client    Client
	// Meta is the _meta that a request needs in the client's era, or nil.
	Meta []byte
	// Lists are those to fetch, as far as the server has them. The tools come first.
	Lists []List
	Entry Entry
	Seen  *Seen
}

// Learner finds out what one process answers to one kind of client. Once it has heard the
// handshake, its holder calls Fetch and Settle while the first calls wait, and then Follow.
type Learner struct {
	Lesson
	// known has the lists as the client knew them when the process started.
	known map[string]Answer
	// previous is what the last start found. Unlike Entry it is also there for an eager server.
	previous Entry

	// These belong to the goroutine that learns.
	began time.Time
	// fetchedAt is the count of announced changes when the last fetch began.
	fetchedAt int
	complete  bool // the last fetch got every list, and before any call
	keepable  bool // what Settle has found
	// watch is nil without a catalogue. Looked gets the outcome of its first look, and nextLook
	// is nil after its last.
	watch    *Watch
	looked   chan time.Duration
	nextLook <-chan time.Time
	stored   Entry
	// tooLong is set once a list cannot be kept, and eager says why the stored entry is not served.
	tooLong, eager string

	heard chan struct{} // gets a token with each answer

	mu sync.Mutex
	// entry's map is replaced, never changed. Fresh is what this process has answered.
	entry Entry
	fresh map[string]Answer
}

// NewLearner returns a learner that has heard nothing yet.
func NewLearner(lesson Lesson) *Learner {
	lesson.Seen.expectRoots(lesson.Entry.Roots)
	n := &Learner{
		Lesson: lesson, known: lesson.Seen.snapshot(), previous: lesson.Entry, heard: make(chan struct{}, 1),
		entry: lesson.Entry, fresh: map[string]Answer{},
	}
	if lesson.Catalogue != nil && lesson.Entry.Answers == nil {
		n.previous = lesson.Catalogue.previous(lesson.Client)
		n.entry.Changes = n.previous.Changes
	}
	return n
}

// Current returns the entry as it stands now.
func (n *Learner) Current() Entry {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.entry
}

// Hear takes an answer that the holder has seen pass. A list must be whole, and from before any call.
func (n *Learner) Hear(method string, answer Answer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fresh[method] = answer
	select {
	case n.heard <- struct{}{}:
	default:
	}
}

// Latest returns the process's answer to a method if it has been heard, and else the entry's.
func (n *Learner) Latest(method string) (answer Answer, heard bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	answer, heard = n.fresh[method]
	if !heard {
		answer = n.entry.Answers[method]
	}
	return answer, heard
}

// Conclude makes one answer the whole entry, for a client that will ask nothing else in this
// era. It returns the function that stores the entry.
func (n *Learner) Conclude(method string, answer Answer) (store func()) {
	entry := Entry{Answers: map[string]Answer{method: answer}}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.entry = entry
	return func() {
		if n.Catalogue != nil {
			_ = n.Catalogue.Store(n.Client, entry) // without it the next session starts the server, which is all
		}
	}
}

// Fetch gets the lists for the first time, and begins to look for a reason to stay eager.
func (n *Learner) Fetch() {
	n.began = time.Now()
	if n.Catalogue != nil {
		n.watch, n.looked = NewWatch(n.Server, n.previous.Activity), make(chan time.Duration, 1)
		go func() { n.looked <- n.watch.Look(n.Conn.Used()) }()
	}
	n.fetch()
}

// SaveEarly stores what Fetch has found, for a holder that may exit before Follow does that.
func (n *Learner) SaveEarly() {
	n.finishLook()
	if n.canKeep() {
		n.save(n.merged())
	}
}

// Settle waits until a call would meet the server as one that has run all along: with the
// client's roots, if it was woken, and with lists that have stopped changing. It brings the
// entry up to date, and returns the methods of the lists that are not as the client knows them.
func (n *Learner) Settle(woken bool) (changed []string) {
	if woken {
		n.Seen.AwaitRoots(n.Server, n.Conn)
	}
	for range maxFetches - 1 {
		announced := n.awaitChange()
		if !announced {
			break
		}
		n.fetch()
	}
	n.finishLook()
	n.keepable = n.canKeep()
	if !n.keepable {
		return nil
	}
	n.mu.Lock()
	n.entry.Changes++
	if len(Differing(n.previous.Answers, n.fresh)) == 0 {
		n.entry.Changes = 0
	}
	fresh := maps.Clone(n.fresh)
	n.mu.Unlock()
	n.adopt()
	known := n.Seen.snapshot() // a list may have been given for the first time since the start
	maps.Copy(known, n.known)
	return n.Seen.compare(known, fresh)
}

// Changing reports whether the server has announced a change since the last fetch began.
func (n *Learner) Changing() bool {
	count, _ := n.Conn.ListChanges()
	return count != n.fetchedAt
}

// Follow stores the entry, and again whenever there is more to know, until the server stops or
// is sure to be eager. It calls maySleep, if that is set, once the catalogue can stand in.
func (n *Learner) Follow(maySleep func()) {
	if !n.keepable { // the client may have left since, and the server with it
		return
	}
	rootsAsked, lateFetches := n.Conn.RootsAsked(), 0
	for {
		n.save(n.adopt())
		watched := n.watch != nil && n.nextLook == nil
		if watched && n.eager != "" || wait.Closed(n.Server.Stopping()) {
			return
		}
		if watched && !n.Conn.Used() && maySleep != nil {
			maySleep()
			maySleep = nil
		}
		_, changed := n.Conn.ListChanges()
		// Only what is listed before the first call is the same at every start. And each fetch
		// counts as use, so a server that keeps announcing changes would never be idle.
		if n.Conn.Used() || lateFetches == maxFetches {
			changed = nil
		} else if n.Changing() {
			if time.Since(n.began) > toolsLimit {
				lateFetches++
			}
			n.fetch()
			continue
		}
		select {
		case <-changed:
		case <-n.heard:
		case <-rootsAsked:
			rootsAsked = nil
		case <-n.nextLook:
			n.lookAgainAfter(n.watch.Look(n.Conn.Used()))
		case <-n.Server.Stopping():
		}
	}
}

// canKeep reports whether the answers can be kept. Those of a server that has ended can
// only if it had told all, and was then asked to end.
func (n *Learner) canKeep() bool {
	cause := n.Conn.StopCause()
	return !wait.Closed(n.Server.Stopping()) || n.complete && cause != "" && !cause.Failure()
}

// awaitChange reports whether a list has changed since the last fetch. It waits for a server
// that is known to fill its lists late, unless they are as expected already.
func (n *Learner) awaitChange() bool {
	n.mu.Lock()
	settles, differs := n.Entry.Settles, len(Differing(n.entry.Answers, n.fresh)) > 0
	n.mu.Unlock()
	_, changed := n.Conn.ListChanges()
	if settles > 0 && differs && !n.Changing() {
		select {
		case <-changed:
		case <-time.After(time.Until(n.began.Add(2*settles + time.Second))):
		case <-n.Server.Stopping():
		}
	}
	return n.Changing() && !wait.Closed(n.Server.Stopping())
}

// wanted returns the lists that the server declares, or that are known to be asked for.
func (n *Learner) wanted() []List {
	known := n.merged()
	capabilities, kept := known.Capabilities(), n.Current().Answers
	return slices.DeleteFunc(slices.Clone(n.Lists), func(list List) bool {
		_, asked := kept[list.Method]
		undeclared := capabilities == nil && n.Client.Modern && list == Tools // its client skipped server/discover
		return !asked && !undeclared && !capabilities.Has(list.Capability)
	})
}

func (n *Learner) fetch() {
	if age := time.Since(n.began); n.Changing() && age < toolsLimit {
		n.mu.Lock()
		n.entry.Settles = max(age, 1)
		n.mu.Unlock()
	}
	n.fetchedAt, _ = n.Conn.ListChanges()

	ctx, cancel := context.WithTimeout(context.Background(), toolsLimit)
	defer cancel()
	go func() {
		select {
		case <-n.Server.Stopping():
			cancel()
		case <-ctx.Done():
		}
	}()
	lists := n.wanted()
	answers, errs := make([]Answer, len(lists)), make([]error, len(lists))
	var all sync.WaitGroup
	for i, list := range lists {
		all.Go(func() {
			answers[i], errs[i] = list.Ask(ctx, n.Conn, n.Meta)
			if i == 0 && len(lists) > 1 {
				time.AfterFunc(listLimit, cancel)
			}
		})
	}
	all.Wait()
	if n.Conn.Used() {
		return
	}
	for i, list := range lists {
		if errs[i] == nil {
			n.Hear(list.Method, answers[i])
		} else if errors.Is(errs[i], ErrTooLong) {
			n.tooLong = errs[i].Error()
		}
	}
	n.complete = errors.Join(errs...) == nil
}

// Ask gets all of a list from a server, with requests of mcplc's own.
func (l List) Ask(ctx context.Context, conn *frames.Conn, meta []byte) (Answer, error) {
	return l.Fetch(func(cursor json.RawMessage) ([]byte, error) {
		return conn.Ask(ctx, l.Method, Object(map[string]json.RawMessage{"_meta": meta, "cursor": cursor}))
	})
}

func (n *Learner) finishLook() {
	if n.looked != nil {
		n.lookAgainAfter(<-n.looked)
		n.looked = nil
	}
}

// lookAgainAfter takes in the outcome of a look.
func (n *Learner) lookAgainAfter(pause time.Duration) {
	n.nextLook = nil
	if pause > 0 {
		n.nextLook = time.After(pause)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.entry.Activity = n.watch.Activity
}

// merged returns the entry with the fresh answers. Of its old ones it keeps those that are not lists.
func (n *Learner) merged() Entry {
	n.mu.Lock()
	defer n.mu.Unlock()
	entry := n.entry
	entry.Answers = maps.Clone(n.fresh)
	for method, answer := range n.entry.Answers {
		if _, ok := entry.Answers[method]; !ok && !(frames.Frame{Method: method}).List() {
			entry.Answers[method] = answer
		}
	}
	return entry
}

// adopt makes the fresh answers the entry's, and returns it.
func (n *Learner) adopt() Entry {
	entry := n.merged()
	entry.Roots = n.Seen.NoteRoots(n.Conn)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.entry = entry
	return entry
}

// save stores an entry with its verdict, if that is news.
func (n *Learner) save(entry Entry) {
	old := n.stored
	same := old.Answers != nil && entry.Roots == old.Roots && entry.Settles == old.Settles && entry.Changes == old.Changes &&
		entry.Activity == old.Activity && len(entry.Answers) == len(old.Answers) && len(Differing(entry.Answers, old.Answers)) == 0
	if n.Catalogue == nil || len(entry.Answers) == 0 || same && (n.tooLong == "" || n.tooLong == n.eager) {
		return
	}
	n.stored, n.eager = entry, cmp.Or(n.tooLong, n.Catalogue.Verdict(entry))
	_ = n.Catalogue.store(n.Client, entry, n.eager) // without it the next session starts the server, which is all
}
