package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

const initializedLine = `{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n"

func init() {
	// port-server is the fixture with a port open.
	programs["port-server"] = func() {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		fixture.Must(err)
		defer listener.Close()
		playFixture()
	}
}

func (s *runSite) output(args ...string) string {
	s.t.Helper()
	out, err := s.command("mcplc", args...).CombinedOutput()
	require.NoError(s.t, err, string(out))
	return string(out)
}

func (s *runSite) status() (status engine.Status) {
	require.NoError(s.t, json.Unmarshal([]byte(s.output("ps", "--json")), &status))
	return status
}

// dormant returns a lazy wrapper that has answered from the catalogue.
func (s *runSite) dormant(flags ...string) *runWrapper {
	flags = patiently(append(flags, "--lazy")...)
	first := s.run(flags, fixture.Polite).greeted()
	first.send(initializedLine)
	first.hangUp().exits(0)
	w := s.run(flags, fixture.Polite).greeted()
	w.send(initializedLine)
	s.await(1, events.Dormant)
	require.Len(s.t, s.events(events.SpawnRequested), 1)
	return w
}

func TestADormantServerIsListedAndHasNoKeeper(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.dormant()
	require.Regexp(t, `fixture +- +dormant`, s.output("ps"))
	require.Regexp(t, `DORMANT[^$]*fixture`, s.output("replay"))
	require.Empty(t, s.tree.Alive())
	tasks, _ := os.ReadDir("/proc/" + strconv.Itoa(w.cmd.Process.Pid) + "/task") // only Linux has them
	for _, task := range tasks {
		children, _ := os.ReadFile("/proc/" + strconv.Itoa(w.cmd.Process.Pid) + "/task/" + task.Name() + "/children")
		require.Empty(t, children)
	}

	id := s.status().Dormant[0].ID
	require.Equal(t, "awake", w.echo("awake"))
	status := s.status()
	require.Empty(t, status.Dormant)
	require.Equal(t, id, status.Active[0].ID)
	require.Equal(t, "the client sent tools/call echo", status.Active[0].StartedFor)
	w.hangUp().exits(0)
}

// Some servers refuse initialize once they have answered server/discover.
func TestAPlainHandshakeIsNotReplayedAfterDiscover(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	run := func() *runWrapper { return s.run(patiently("--lazy"), fixture.Polite, fixture.Discover) }
	discover := func() *runWrapper {
		w := run()
		w.send(`{"jsonrpc":"2.0","id":"d","method":"server/discover","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}` + "\n")
		reply, err := bufio.NewReader(w.stdout).ReadString('\n')
		require.NoError(t, err)
		require.Contains(t, reply, "supportedVersions")
		return w
	}
	learn := func(w *runWrapper, entries int) {
		require.True(t, fixture.Eventually(func() bool { return strings.Count(s.output("catalogue", "--json"), `"server": "fixture"`) == entries }))
		w.hangUp().exits(0)
	}
	plain := run().greeted()
	plain.send(initializedLine)
	learn(plain, 1)
	learn(discover(), 2)

	run().greeted().hangUp().exits(0)
	discover().hangUp().exits(0)
	require.Len(t, s.events(events.SpawnRequested), 2, "each alone is answered from the catalogue")
	discover().greeted().hangUp().exits(0)
	require.Len(t, s.events(events.SpawnRequested), 3, "only the server knows its answer to both")
}

func TestAStopEndsADormantServerForGood(t *testing.T) {
	t.Parallel()
	for cause, begin := range map[events.Cause]func(*runSite) *runWrapper{
		events.CauseUnused: func(s *runSite) *runWrapper { return s.dormant("--scope=chat") },
		events.CauseIdle: func(s *runSite) *runWrapper {
			return s.run([]string{"--scope=chat", "--idle=50ms"}, fixture.Polite)
		},
		events.CauseCooldown: func(s *runSite) *runWrapper {
			return s.run([]string{"--scope=chat", "--restart", "--max-cooldown=1h"}, fixture.Polite, fixture.ExitAtOnce)
		},
	} {
		t.Run(string(cause), func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			w := begin(s)
			s.await(1, events.Dormant)
			require.Equal(t, cause, s.events(events.Dormant)[0].Cause)
			require.Contains(t, s.output("stop", "--scope=chat"), "fixture")
			starts := len(s.events(events.Spawned))
			_ = w.cmd.Wait() // its client is still connected
			require.True(t, w.cmd.ProcessState.Exited())
			require.Len(t, s.events(events.Spawned), starts)
			require.Empty(t, s.status().Dormant)
		})
	}
}

func TestAStopFindsAServerThatKeepsWakingAndSleeping(t *testing.T) {
	t.Parallel()
	for range 4 {
		s := newRunSite(t)
		w := s.run([]string{"--scope=chat", "--idle=1ms"}, fixture.Polite).greeted()
		done := make(chan struct{})
		go func() {
			defer close(done)
			for err := error(nil); err == nil; {
				_, err = w.Call("pid", "")
				fixture.Eventually(func() bool { return len(s.tree.Alive()) == 0 })
			}
		}()
		s.await(2, events.Dormant)
		require.Contains(t, s.output("stop", "--scope=chat"), "fixture")
		require.Empty(t, s.tree.Alive())
		_ = w.cmd.Wait()
		require.True(t, w.cmd.ProcessState.Exited(), "the wrapper ends by itself")
		<-done
		status := s.status()
		require.Empty(t, append(status.Active, status.Dormant...))
	}
}

func TestAStopFindsAServerThatHasSleptTwiceSinceItWasChosen(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--idle=1ms"}, fixture.Polite).greeted()
	s.await(1, events.Dormant)
	order := stopOrder{Choice: view.Choice{Word: "fixture"}}
	chosen, err := order.From(s.status())
	require.NoError(t, err)
	for range 2 {
		w.echo("awake")
		require.True(t, fixture.Eventually(func() bool {
			status := s.status()
			return len(status.Active) == 0 && len(status.Dormant) == 1
		}))
	}

	eng, err := engine.Open(t.Context(), engine.Options{Dir: s.dir})
	require.NoError(t, err)
	stopped, err := order.stop(t.Context(), eng, s.dir, chosen)
	require.NoError(t, errors.Join(err, eng.Close()))
	require.Len(t, stopped, 1)
	require.Empty(t, s.status().Dormant)
	_ = w.cmd.Wait() // its client is still connected
}

func TestAKilledWrapperLeavesNoDormantServer(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.dormant()
	require.NoError(t, w.cmd.Process.Kill())
	require.Error(t, w.cmd.Wait())
	require.Empty(t, s.status().Dormant)
	s.output("reap")
	require.NotContains(t, s.output("replay"), "fixture")
}
