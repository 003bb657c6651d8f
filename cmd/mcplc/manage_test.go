package main

import (
	"encoding/json"
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

// mcplc runs a command that must exit with the status, and returns all that it printed.
func (s *runSite) mcplc(status int, args ...string) string {
	s.t.Helper()
	w := s.start(s.command("mcplc", args...))
	out, err := io.ReadAll(w.stdout)
	require.NoError(s.t, err)
	w.exits(status)
	return string(out) + w.stderr.String()
}

func (s *runSite) ps() (status engine.Status) {
	require.NoError(s.t, json.Unmarshal([]byte(s.mcplc(0, "ps", "--json")), &status))
	return status
}

func TestPsShowsAWholeTreeAndItsClient(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--scope=a\x1b[2Jb"}, fixture.Grandchild).greeted()
	s.await(1, events.Spawned)

	in := s.ps().Active[0]
	cwd, err := os.Getwd()
	require.NoError(t, err)
	require.Equal(t, cwd, in.Dir)
	require.Equal(t, s.tree.Find(fixture.Leader).PID, in.PID)
	require.GreaterOrEqual(t, in.Count, 2)
	require.NotZero(t, in.Memory)
	require.NotEmpty(t, in.Client)
	require.Regexp(t, `(?m)^[0-9a-f]{8} +fixture +a\\x1b\[2Jb `, s.mcplc(0, "ps"))
	w.hangUp().exits(0)
}

func TestReapEndsWhatADryRunLists(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a Job Object leaves no orphans")
	}
	s := newRunSite(t)
	w := s.run(patiently("--no-keeper", "--no-cgroup"), fixture.Launcher).greeted()
	require.NoError(t, w.cmd.Process.Kill())
	_ = w.cmd.Wait()

	require.Equal(t, "Nothing to reap.\n", s.mcplc(0, "reap", "--scope=other"))
	require.Equal(t, "Nothing to reap.\n", s.mcplc(0, "reap", "other", "--dry-run"))
	require.Contains(t, s.mcplc(0, "ps", "fixture", "--scope="), "'mcplc reap --scope= fixture' cleans up")
	require.Equal(t, "No such server is running; did you mean \"fixture\"?\n", s.mcplc(0, "ps", "fixtrue"))
	before := logtest.Events(t, s.dir)
	require.Contains(t, s.mcplc(0, "ps"), "1 server was left behind")
	require.Regexp(t, `fixture +- +would be ended +\d+ \(.*\), \d+ `, s.mcplc(0, "reap", "--dry-run"))
	require.Equal(t, before, logtest.Events(t, s.dir))
	require.Len(t, s.tree.Alive(), 2)

	require.Contains(t, s.mcplc(0, "reap"), "ended by SIGTERM")
	require.Empty(t, s.tree.Alive())
	require.Equal(t, "Nothing to reap.\n", s.mcplc(0, "reap"))
}

func TestStopAsksWhichOfSeveralOwners(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	var wrappers []*runWrapper
	for _, scope := range []string{"a", "b", "c", "c"} {
		wrappers = append(wrappers, s.run([]string{"--restart", "--scope=" + scope}, fixture.Stubborn).greeted())
	}
	first := s.events(events.SpawnRequested)[0].Instance // only intents are sure to be in order
	s.await(4, events.Spawned)

	require.Regexp(t, `(?s)(fixture.*){4}--all`, s.mcplc(2, "stop", "fixture"))
	require.Contains(t, s.mcplc(1, "stop", "fixtrue"), `did you mean "fixture"?`)
	require.Len(t, s.tree.Alive(), 4)

	require.Contains(t, s.mcplc(0, "stop", string(first[:8])), "ended by SIGKILL")
	require.Len(t, s.tree.Alive(), 3)
	s.mcplc(0, "stop", "--scope=b")
	require.Len(t, s.tree.Alive(), 2)
	s.mcplc(0, "stop", "fixture", "--all")
	require.Empty(t, s.tree.Alive())

	for _, w := range wrappers {
		_ = w.cmd.Wait() // its client is still connected
	}
	require.Len(t, s.tree.All(), 4, "none was restarted")
	require.Empty(t, s.events(events.CooldownStarted))
	require.Empty(t, s.ps().Active)
}
