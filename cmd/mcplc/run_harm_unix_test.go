//go:build unix

package main

import (
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// script runs, with no --grace, a shell script in which "$@" is a polite server.
func (s *runSite) script(mode, script string) *runWrapper {
	command, args := s.tree.Command(fixture.Polite)
	return s.start(s.command("mcplc", slices.Concat([]string{"run", "--name=fixture", mode, "sh", "-c", script, "sh", command}, args)...))
}

// The saves outlast the ordinary grace.
func TestRunIsAsPatientAsTheClient(t *testing.T) {
	t.Parallel()
	const savesAtEOF, savesAtTerm = `"$@"; sleep 2.5; exit 7`, `trap 'sleep 2.5; exit 7' TERM; "$@"`
	var wrappers []*runWrapper
	for _, mode := range []string{"--lazy=false", "--lazy", "--restart"} {
		wrappers = append(wrappers, newRunSite(t).script(mode, savesAtEOF).greeted().hangUp())
	}
	idle := newRunSite(t)
	sleeper := idle.script("--idle=50ms", savesAtEOF).greeted()

	// What the trap starts must not get the SIGTERM that goes to all of the tree.
	ignoring := strings.Replace(savesAtTerm, "sleep", `trap "" TERM; sleep`, 1)
	signalled := newRunSite(t).script("--lazy=false", ignoring).greeted()
	signalled.signal(syscall.SIGTERM)
	stopped := newRunSite(t)
	wrappers = append(wrappers, signalled, stopped.script("--lazy=false", `trap 'trap "" TERM; sleep 4; exit 7' TERM; "$@"`).greeted())
	out, err := stopped.command("mcplc", "stop", "fixture").CombinedOutput()
	require.NoError(t, err, string(out))

	for _, w := range wrappers {
		w.exits(7)
		assert.NotContains(t, w.stderr.String(), "mcplc:")
	}
	idle.await(1, events.Reaped)
	assert.Equal(t, ptr.To(7), idle.events(events.Exited)[0].ExitCode)
	sleeper.hangUp().exits(0)
}

func TestRunIsNoMorePatientThanTheClient(t *testing.T) {
	t.Parallel()
	for name, hurry := range map[string]syscall.Signal{"its signal": syscall.SIGINT, "its death": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			words := slices.DeleteFunc(s.words(nil, fixture.Deaf), func(word string) bool { return strings.HasPrefix(word, "--grace") })
			var cmd *exec.Cmd
			cmd = s.command("mcplc", words...)
			if hurry == syscall.SIGKILL {
				cmd = s.command("sh", append([]string{"-c", `exec 3<&0 </dev/null; (exec "$@" <&3); exit`, "sh", "mcplc"}, words...)...)
			}
			w := s.start(cmd).greeted().hangUp()
			s.await(1, events.StopRequested)
			w.signal(hurry)
			s.await(1, events.RunEnded)
			_ = w.cmd.Wait()
			assert.Less(t, s.events(events.KillSent)[0].Time.Sub(s.events(events.StopRequested)[0].Time), 10*time.Second)
		})
	}
}

func TestStopHurriesAStopThatIsUnderWay(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *runSite, mode string) {
		w := s.run(patiently(mode), fixture.Deaf).greeted().hangUp()
		s.await(1, events.StopRequested)
		out, err := s.command("mcplc", "stop", "fixture").CombinedOutput()
		require.NoError(t, err, string(out))
		assert.Contains(t, string(out), "ended by SIGTERM")
		w.exits(0)
		signals := s.events(events.KillSent)
		require.Len(t, signals, 1)
		assert.Equal(t, events.ActorOwner, signals[0].Actor)
		assert.Len(t, s.events(events.Spawned), 1)
		assert.Empty(t, s.events(events.CooldownStarted))
	})
}

func TestRunTakesASignalPastItForTheClientsClose(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *runSite, mode string) {
		w := s.run([]string{mode}, fixture.Deaf).greeted()
		require.NoError(t, syscall.Kill(s.tree.Find(fixture.Leader).PID, syscall.SIGTERM))
		s.tree.AwaitGone()
		w.hangUp().exits(143)
		require.Len(t, s.events(events.StopRequested), 1)
		assert.Equal(t, events.CauseClientClosed, s.events(events.StopRequested)[0].Cause)
		assert.Len(t, s.events(events.Spawned), 1)
		assert.Empty(t, s.events(events.CooldownStarted))
		assert.Empty(t, w.stderr.String())
	})
}

func TestRunRestartsAtOnceAServerThatExitsAfterEachCall(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.script("--restart", `read -r call && echo '{"jsonrpc":"2.0","id":'$(echo "$call" | tr -dc 0-9 | cut -c3)',"result":{}}'`)
	for n := range 3 {
		s.await(n+1, events.Spawned)
		w.echo("")
	}
	s.await(4, events.Spawned)
	_ = w.hangUp().cmd.Wait()
	for _, cooldown := range s.events(events.CooldownStarted) {
		assert.Equal(t, s.events(events.Spawned)[3].Instance, cooldown.Instance, "only the last had no call")
	}
	assert.Empty(t, w.stderr.String())
}

func TestRunNamesWhatItEndsThatWasMeantToRunOn(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *runSite, mode string) {
		w := s.run([]string{mode}, fixture.Setsid).greeted()
		w.hangUp().exits(0)
		assert.Regexp(t, `\Amcplc: server "fixture" had detached pid \d+ .* use --spare \S+\n\z`, w.stderr.String())

		w = s.run([]string{mode}, fixture.Launcher).greeted()
		w.hangUp().exits(0)
		assert.Empty(t, w.stderr.String(), "a routine end")

		w = s.script(mode, `exec 3<&0; "$@" <&3 &`)
		w.send(initializeLine)
		require.True(t, fixture.Eventually(func() bool {
			return strings.Contains(w.stderr.String(), "a launcher must exec its server or wait for it")
		}), &w.stderr)
		_ = w.hangUp().cmd.Wait()
	})
}
