package tree

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

type fixedConnections []Connection

func (c fixedConnections) Accepted(_, _ []int) ([]Connection, error) { return c, nil }

func TestWhoIsARealUserOfABackEnd(t *testing.T) {
	t.Parallel()
	m, leader := newMachine()
	a, b := m.fork(leader).Identity, m.fork(leader).Identity
	s := &snapshot{Tree: New(m, Claim{}, nil)}
	aUsesB := Connection{Servers: []int{b.PID}, Clients: []int{a.PID}}
	bUsesA := Connection{Servers: []int{a.PID}, Clients: []int{b.PID}}
	strangerUses := func(id events.Identity) Connection { return Connection{Servers: []int{id.PID}} }
	apart := [][]events.Identity{{a}, {b}}

	assert.False(t, s.hasRealUser(fixedConnections{aUsesB, bUsesA}, apart))
	assert.True(t, s.hasRealUser(fixedConnections{aUsesB, bUsesA, strangerUses(b)}, apart))
	assert.False(t, s.hasRealUser(fixedConnections{aUsesB, strangerUses(b)}, apart), "being a client does not count")
	assert.True(t, s.hasRealUser(fixedConnections{strangerUses(a)}, [][]events.Identity{{a}, {a}}), "a host's keeper lists it too")
}
