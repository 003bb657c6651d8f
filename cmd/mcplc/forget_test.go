package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/logtest"
	"github.com/mcplc/mcplc/platform"
)

func TestForgettingAnotherHostsServer(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	require.NoError(t, platform.PrivateDir(s.dir))
	logtest.Write(t, s.dir,
		events.Event{Kind: events.RunStarted, Run: "far", Place: &events.Place{Host: "far", Machine: "far", Boot: "far"}},
		events.Event{Kind: events.SpawnRequested, Run: "far", Instance: "aaaa-1", Server: "notes"},
		events.Event{Kind: events.SpawnRequested, Run: "far", Instance: "aaaa-2", Server: "notes"},
	)
	mcplc := func(args ...string) (string, int) {
		cmd := s.command("mcplc", args...)
		out, _ := cmd.CombinedOutput()
		return string(out), cmd.ProcessState.ExitCode()
	}
	for id, want := range map[string]int{"notes": 2, "aaaa": 2, "": 2, "bbbb": 1} {
		out, status := mcplc("reap", "--forget", id)
		require.Equal(t, want, status, out)
	}
	require.Empty(t, s.events(events.Reaped))

	out, status := mcplc("reap", "--forget", "aaaa-2")
	require.Zero(t, status, out)
	require.Contains(t, out, "closed unverified")
	out, _ = mcplc("ps")
	require.Contains(t, out, "aaaa-1")
	require.NotContains(t, out, "aaaa-2")
	out, _ = mcplc("explain", "aaaa-2")
	require.Contains(t, out, "forgotten on request")
}
