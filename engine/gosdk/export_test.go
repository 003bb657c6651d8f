package gosdk

import "github.com/mcplc/mcplc/engine"

// Server returns the server that the pool has connected to for spec.
func (p *Pool) Server(spec engine.Spec) *engine.Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.slots[keyOf(spec)].current.conn.config.Server
}

// Size counts the pool's entries for servers that sleep, start, run or stop.
func (p *Pool) Size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.slots) + len(p.running) + p.dormant.Len()
}

// Cooling reports whether the pool waits out a cooldown for spec.
func (p *Pool) Cooling(spec engine.Spec) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.slots[keyOf(spec)].cooldown != nil
}
