package engine

import (
	"sync"

	"github.com/mcplc/mcplc/events"
)

// family knows the children that belong to any engine of this process, so that none
// is adopted a second time.
var family = children{of: map[*Server][]events.Identity{}}

type children struct {
	// births is read-locked from before a fork until its child is known here.
	births sync.RWMutex
	mu     sync.Mutex
	of     map[*Server][]events.Identity
}

// during runs a function that may start a child, and notes the child that it returns.
func (c *children) during(s *Server, start func() events.Identity) {
	c.births.RLock()
	defer c.births.RUnlock()
	if id := start(); id.PID != 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.of[s] = append(c.of[s], id)
	}
}

// claim notes a child that was started elsewhere, unless it is known already.
func (c *children) claim(s *Server, id events.Identity) bool {
	c.births.Lock()
	defer c.births.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.has(id) {
		return false
	}
	c.of[s] = append(c.of[s], id)
	return true
}

func (c *children) knows(id events.Identity) bool {
	c.births.Lock()
	defer c.births.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.has(id)
}

func (c *children) has(id events.Identity) bool {
	for _, ids := range c.of {
		for _, known := range ids {
			if known.Same(id) {
				return true
			}
		}
	}
	return false
}

func (c *children) forget(s *Server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.of, s)
}
