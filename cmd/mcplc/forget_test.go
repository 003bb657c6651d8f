package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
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
		events.Event{Kind: events.SpawnRequested, Run: "far", Instance: "cccc-1", Server: "browser"},
		events.Event{Kind: events.Reaped, Run: "far", Instance: "cccc-1", Server: "browser", Processes: []events.Process{{Spared: events.SparedShared}}},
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
	require.Len(t, s.events(events.Reaped), 1, "only the one that left a back end")

	out, status := mcplc("reap", "--forget", "aaaa-2")
	require.Zero(t, status, out)
	require.Contains(t, out, "closed unverified")
	out, _ = mcplc("ps")
	require.Contains(t, out, "aaaa-1")
	require.NotContains(t, out, "aaaa-2")
	out, _ = mcplc("explain", "aaaa-2")
	require.Contains(t, out, "forgotten on request")

	out, status = mcplc("restart", "browser")
	require.Equal(t, 1, status, out)
	require.Contains(t, out, "no running server")
	out, status = mcplc("reap", "--forget", "cccc-1")
	require.Zero(t, status, out)
	require.Contains(t, out, "closed unverified")
	out, _ = mcplc("ps")
	require.NotContains(t, out, "cccc-1")
	out, _ = mcplc("log")
	require.Contains(t, out, "shared_ended")
	require.NotContains(t, out, "back end is gone")
}
