package tree

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/mcplc/mcplc/events"
)

// Census is a list of processes that many trees may search at once. It only suggests
// candidates: it is not read in one instant, so proof always takes a fresh reading.
type Census struct {
	// newest is the pid that had been handed out last when the listing began.
	newest int

	byParent  map[int][]Info
	bySession map[int][]Info

	mu     sync.Mutex
	marked map[int]*childMarkers // by parent, read on demand
}

// NewCensus indexes a listing.
func NewCensus(newest int, all []Info) *Census {
	c := &Census{
		newest:    newest,
		byParent:  map[int][]Info{},
		bySession: map[int][]Info{},
		marked:    map[int]*childMarkers{},
	}
	for _, p := range all {
		c.byParent[p.PPID] = append(c.byParent[p.PPID], p)
		c.bySession[p.SID] = append(c.bySession[p.SID], p)
	}
	return c
}

// Children lists the children of a process.
func (c *Census) Children(pid int) []Info { return c.byParent[pid] }

// All lists every process, in no order.
func (c *Census) All() []Info { return slices.Concat(slices.Collect(maps.Values(c.byParent))...) }

// childMarkers is what has been read of the markers of one process's children.
type childMarkers struct {
	unread []Info // oldest first
	found  map[events.InstanceID][]Info
}

// markedChildren lists the children of a process that carry a marker, at least those
// that started no earlier than since. Each child's environment is read once, however
// many trees ask, and not at all if it is older than all of them.
func (c *Census) markedChildren(table Table, pid int, marker events.InstanceID, since uint64) []Info {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.marked[pid]
	if m == nil {
		m = &childMarkers{slices.Clone(c.byParent[pid]), map[events.InstanceID][]Info{}}
		slices.SortStableFunc(m.unread, func(a, b Info) int { return cmp.Compare(a.Start, b.Start) })
		c.marked[pid] = m
	}
	for last := len(m.unread) - 1; last >= 0 && m.unread[last].Start >= since; last-- {
		p := m.unread[last]
		m.unread = m.unread[:last]
		if !p.Ended {
			id := events.InstanceID(table.Variable(p.PID, MarkerVariable))
			m.found[id] = append(m.found[id], p)
		}
	}
	return m.found[marker]
}

// Scanner shares scans: all who ask while one is under way get the next, so that
// stopping a thousand trees reads the table a few times, not a thousand.
type Scanner struct {
	// Read makes one scan.
	Read func() (*Census, error)

	reading sync.Mutex
	mu      sync.Mutex
	next    func() (*Census, error)
}

// Scan returns a census that began after the call.
func (s *Scanner) Scan() (*Census, error) {
	s.mu.Lock()
	if s.next == nil {
		s.next = sync.OnceValues(func() (*Census, error) {
			s.reading.Lock()
			defer s.reading.Unlock()
			runtime.Gosched() // those about to ask can share this one
			s.mu.Lock()
			s.next = nil
			s.mu.Unlock()
			return s.Read()
		})
	}
	next := s.next
	s.mu.Unlock()
	return next()
}
