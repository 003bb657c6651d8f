package catalogue

import (
	"encoding/json"
	"slices"
	"sync"
	"time"
	"unique"

	"github.com/mcplc/mcplc/internal/frames"
)

// Seen is what one client has learned of a server, across the server's processes. The zero
// value is that of a new client. It is safe for concurrent use.
type Seen struct {
	mu sync.Mutex
	// lists has the results that the client was given, by method. Many clients share one copy.
	lists map[string]unique.Handle[string]
	// refusals has, by tool, the change that may keep a call of it from running.
	refusals map[string]Change
	// roots is as in [Entry], and waitedInVain the process that was expected to ask for them and did not.
	roots        time.Duration
	waitedInVain *frames.Conn
}

// Listed notes that the client has been given a list.
func (s *Seen) Listed(method string, answer Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lists == nil {
		s.lists = map[string]unique.Handle[string]{}
	}
	s.lists[method] = unique.Make(string(answer.Result))
}

// HasListed reports whether the client has been given any list.
func (s *Seen) HasListed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lists) > 0
}

func (s *Seen) snapshot() map[string]Answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	lists := map[string]Answer{}
	for method, result := range s.lists {
		lists[method] = Answer{Result: []byte(result.Value())}
	}
	return lists
}

// compare returns the methods of the known lists that a process has answered otherwise, and
// notes the calls to refuse. The client is taken to be told of them.
func (s *Seen) compare(known, fresh map[string]Answer) (changed []string) {
	for _, list := range Lists {
		before, listed := known[list.Method]
		now, answered := fresh[list.Method]
		if listed && answered && len(before.Result)+len(now.Result) > 0 && !Same(list.Method, before, now) {
			changed = append(changed, list.Method)
			s.Listed(list.Method, now)
		}
	}
	if !slices.Contains(changed, Tools.Method) {
		return changed
	}
	refusals := ChangedTools(known[Tools.Method], fresh[Tools.Method])
	s.mu.Lock()
	defer s.mu.Unlock()
	now := toolsOf(fresh[Tools.Method])
	for name, earlier := range s.refusals { // the client may still go by the list before that change
		after, ok := now[name]
		refusals[name] = Change{earlier.listed, after, !ok}
	}
	s.refusals = refusals
	return changed
}

// Refuses reports whether any call is to be refused.
func (s *Seen) Refuses() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.refusals) > 0
}

// Refusal says why a call of a tool is not to run, or returns "". After the last refused call the
// next one runs, since some clients never list again.
func (s *Seen) Refusal(tool string, arguments json.RawMessage, last bool) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	change, changed := s.refusals[tool]
	if !changed {
		return ""
	}
	why := change.Refusal(arguments)
	if last && why != "" {
		delete(s.refusals, tool)
	}
	return why
}

// RefuseNothing is for a client that has asked for the tools again.
func (s *Seen) RefuseNothing() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals = nil
}
