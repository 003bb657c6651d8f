package gosdk

import (
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
)

// Server returns the server that the pool has connected to for spec.
func (p *Pool) Server(spec engine.Spec) *engine.Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.members[keyOf(spec)].conn.config.Server
}

// Size counts the pool's entries for servers that start, run or stop.
func (p *Pool) Size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.members) + len(p.running)
}

// Watched opens a connection outside any pool. Its watch probes it as a pool would, until that gives up.
func (t Transport) Watched() (_ mcp.Transport, watch func(protocolVersion string, interval time.Duration)) {
	c := t.open()
	return c, c.watch
}
