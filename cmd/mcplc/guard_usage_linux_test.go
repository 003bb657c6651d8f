package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestAWrappedServerDoesNotCountForItsHostToo(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard(nil, append([]string{"mcplc"}, s.words(nil, fixture.Polite)...)...)
	s.await(2, events.Spawned)
	status, err := engine.Inspect(t.Context(), s.dir)
	require.NoError(t, err)
	require.Len(t, status.Active, 2)
	host, server := status.Active[0], status.Active[1]
	require.True(t, slices.ContainsFunc(host.Processes, func(p events.Process) bool { return p.PID == server.PID }))
	assert.Equal(t, []int{len(host.Processes) - 1, 1}, []int{host.Count, server.Count})
	g.send("exit 0\n")
	g.exits(0)
}
