package engine

import (
	"cmp"
	"slices"

	"github.com/mcplc/mcplc/events"
)

// enlist makes a server known before it starts, so that a shutdown finds it. It also
// returns the copies of it that were there first. A Track that Close is waiting for
// may still enlist.
func (e *Engine) enlist(spec Spec, by *tracking) (s *Server, older []*Server, err error) {
	s = &Server{
		subject: subject{e.Run(), events.InstanceID(e.sys.newID()), spec.Scope, spec.Name},
		eng:     e,
		cleanup: events.Cleanup{
			Grace: cmp.Or(spec.Grace, e.opts.Grace), Spare: slices.Clone(spec.Spare), NoDefaultSpare: spec.NoDefaultSpare,
		},
		started: make(chan struct{}), stopping: make(chan struct{}), ended: make(chan struct{}),
		judged: make(chan struct{}), done: make(chan struct{}), terminate: newSignal(), hurry: newSignal(),
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed && !e.tracking[by] {
		return nil, nil, ErrClosed
	}
	if spec.Replace {
		older = e.serversWhere(s.sameServer)
	}
	e.servers[s.id], e.scopes[s.scope] = s, true
	return s, older, nil
}

// retire forgets a server that is over. Its err is what Stop returns.
func (s *Server) retire(err error) {
	s.mu.Lock()
	s.err = err
	s.mu.Unlock()
	s.eng.mu.Lock()
	delete(s.eng.servers, s.id)
	if err != nil {
		s.eng.stuck = append(s.eng.stuck, s)
	}
	s.eng.mu.Unlock()
	family.forget(s)
	close(s.done)
}

// serversWhere needs e.mu held.
func (e *Engine) serversWhere(matches func(*Server) bool) (found []*Server) {
	for _, s := range e.servers {
		if matches(s) {
			found = append(found, s)
		}
	}
	return found
}

func (e *Engine) find(matches func(*Server) bool) []*Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.serversWhere(matches)
}

// server returns nil for an instance that is over, or not this engine's.
func (e *Engine) server(id events.InstanceID) *Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.servers[id]
}

// stuckServers returns those that are over with survivors.
func (e *Engine) stuckServers() []*Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.stuck)
}

func everyServer(*Server) bool { return true }

func (s *Server) sameServer(other *Server) bool {
	return other.scope == s.scope && other.name == s.name
}
