//go:build unix

package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestRestartLapsesWhileItsOwnerIsFrozen(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(patiently("--restart"), fixture.Polite).greeted()
	s.await(1, events.Ready)
	s.mcplc(0, "reap") // it gets the log's lock, so the owner has let go of that
	require.NoError(t, w.cmd.Process.Signal(syscall.SIGSTOP))
	said := s.mcplc(1, "restart", "fixture")
	require.NoError(t, w.cmd.Process.Signal(syscall.SIGCONT))
	require.Contains(t, said, "did not respond")
	require.Equal(t, "thawed", w.echo("thawed"))
	w.hangUp().exits(0)
	require.Equal(t, events.CauseClientClosed, s.events(events.StopRequested)[0].Cause)
	require.Len(t, s.events(events.Spawned), 1)
}
