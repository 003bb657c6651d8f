//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestTheOwnerFinishesAStopWhoseAskerDied(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--grace=2s", "--restart"}, fixture.Stubborn).greeted()
	asker := s.start(s.command("mcplc", "stop", "fixture"))
	s.await(1, events.StopRequested)
	require.NoError(t, asker.cmd.Process.Kill())
	_ = asker.cmd.Wait()

	w.exits(128 + 9)
	require.Empty(t, s.tree.Alive())
	kills := s.events(events.KillSent)
	require.Equal(t, events.ActorOwner, kills[len(kills)-1].Actor)
	require.Empty(t, s.events(events.CooldownStarted))
}

func TestTheAskerTakesOverFromAFrozenOwner(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(nil, fixture.Stubborn).greeted()
	s.await(1, events.Ready)
	lock, err := statedir.AcquireLock(t.Context(), filepath.Join(s.dir, "events.lock")) // lest it freeze with the lock
	require.NoError(t, err)
	require.NoError(t, w.cmd.Process.Signal(syscall.SIGSTOP))
	require.NoError(t, lock.Unlock())

	s.start(s.command("mcplc", "stop", "fixture"))
	s.tree.AwaitGone()
	require.NoError(t, w.cmd.Process.Signal(syscall.SIGCONT))
	w.exits(128 + 9)
	s.await(1, events.KillSent)
	require.Equal(t, events.ActorOutside, s.events(events.KillSent)[0].Actor)
}

func TestASlowLogDoesNotChangeTheStatus(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.start(s.command("mcplc", "run", "--", "sh", "-c", "cat >/dev/null; exit 3"))
	s.await(1, events.Spawned)
	lock, err := statedir.AcquireLock(t.Context(), filepath.Join(s.dir, "events.lock"))
	require.NoError(t, err)
	time.AfterFunc(3*time.Second, func() { _ = lock.Unlock() }) // longer than the grace
	w.hangUp().exits(3)
}

func TestAHangUpBehindAFullPipeEndsTheServer(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.start(s.command("mcplc", "run", "--grace=200ms", "--", "sleep", "600"))
	s.await(1, events.Spawned)
	for err := error(nil); !errors.Is(err, os.ErrDeadlineExceeded); {
		require.NoError(t, w.stdin.SetWriteDeadline(time.Now().Add(time.Second)))
		_, err = w.stdin.WriteString(strings.Repeat("x", 1<<20))
	}
	w.hangUp().exits(0)
	require.Equal(t, events.CauseClientClosed, s.events(events.StopRequested)[0].Cause)
}

// onADeadDisk starts mcplc with syncs that outlast the test.
func (s *runSite) onADeadDisk(args ...string) *runWrapper { return s.withSyncsOf("600s", args...) }

func (s *runSite) withSyncsOf(delay string, args ...string) *runWrapper {
	cmd := s.command("strace", append([]string{
		"-f", "-o", os.DevNull, "--seccomp-bpf", "-e", "trace=fdatasync", "-e", "inject=fdatasync:delay_enter=" + delay, "mcplc",
	}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	w := s.start(cmd)
	s.t.Cleanup(w.killGroup)
	return w
}

func (w *runWrapper) killGroup() {
	if w.cmd.ProcessState == nil { // it has not been waited for, so the group is ours
		_ = syscall.Kill(-w.cmd.Process.Pid, syscall.SIGKILL)
		_ = w.cmd.Wait()
	}
}

func TestADeadDiskHoldsUpNothing(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" || exec.Command("strace", "-o", os.DevNull, "true").Run() != nil {
		t.Skip("needs strace")
	}
	for name, check := range map[string]func(*runSite){
		"stop": func(s *runSite) {
			w := s.run(nil, fixture.Stubborn).greeted()
			asker := s.onADeadDisk("stop", "fixture")
			s.tree.AwaitGone()
			asker.killGroup()
			_ = w.cmd.Wait() // it writes once the asker has let go of the log
		},
		"a stop that is recorded late is no crash": func(s *runSite) {
			w := s.run([]string{"--restart"}, fixture.Deaf).greeted()
			s.withSyncsOf("1s", "stop", "fixture")
			w.exits(128 + 15)
			require.Empty(s.t, s.events(events.CooldownStarted))
		},
		"reap": func(s *runSite) {
			w := s.run([]string{"--no-keeper"}, fixture.Stubborn).greeted()
			require.NoError(s.t, w.cmd.Process.Kill())
			_ = w.cmd.Wait()
			s.onADeadDisk("reap")
			s.tree.AwaitGone()
		},
		"a start is refused": func(s *runSite) {
			w := s.onADeadDisk(s.words(nil, fixture.Polite)...)
			require.True(s.t, fixture.Eventually(func() bool { return strings.Contains(w.stderr.String(), "the disk does not answer") }), &w.stderr)
			require.Empty(s.t, s.tree.All())
		},
		"a start falls back": func(s *runSite) {
			w := s.onADeadDisk(s.words([]string{"--or-exec"}, fixture.Polite)...).greeted()
			require.Equal(s.t, "hello", w.echo("hello"))
			w.hangUp()
			s.tree.AwaitGone()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			s.start(s.command("mcplc", "run", "--", "cat")).hangUp().exits(0) // the log exists
			check(s)
		})
	}
}
