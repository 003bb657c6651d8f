package gosdk

import "github.com/mcplc/mcplc/engine"

// Server returns the server that the pool has connected to for spec.
func (p *Pool) Server(spec engine.Spec) *engine.Server {
	m, _ := p.member(spec)
	return m.conn.config.Server
}
