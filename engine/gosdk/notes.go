package gosdk

import (
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/catalogue"
)

// note is what a pool remembers of a server from one start to the next.
type note struct {
	// legacy is set for a server to greet with initialize alone.
	legacy bool
	// seen is what callers know of it. It outlasts a change of the server's variables.
	seen *catalogue.Seen
}

// maxNotes is how many servers' notes are sure to be kept. Of the others the catalogue knows most.
const maxNotes = 1024

// notes is a cache in two generations: when the newer is full, the older is dropped.
type notes struct {
	newer, older map[key]note
	// listed is set once any caller was given a list of tools, and dropped once any note was lost.
	listed, dropped bool
}

func (n *notes) get(k key) note {
	if found, ok := n.newer[k]; ok {
		return found
	}
	return n.older[k]
}

func (n *notes) put(k key, changed note) {
	delete(n.older, k)
	delete(n.newer, k)
	if n.newer == nil || len(n.newer) == maxNotes {
		n.newer, n.older, n.dropped = map[key]note{}, n.newer, n.dropped || len(n.older) > 0
	}
	n.newer[k] = changed
}

// note changes a server's note, under the pool's mutex.
func (p *Pool) note(spec engine.Spec, change func(*note)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.notes.get(keyOf(spec))
	change(&n)
	p.notes.put(keyOf(spec), n)
}

// seenOf returns what callers know of a server. It needs p.mu held.
func (p *Pool) seenOf(spec engine.Spec) *catalogue.Seen {
	n := p.notes.get(keyOf(spec))
	if n.seen == nil {
		n.seen = &catalogue.Seen{}
	}
	p.notes.put(keyOf(spec), n)
	return n.seen
}
