//go:build unix

package main

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// lockLog keeps everybody from writing the log, until the result is called.
func (s *runSite) lockLog() (unlock func()) {
	lock, err := statedir.AcquireLock(s.t.Context(), filepath.Join(s.dir, "events.lock"))
	require.NoError(s.t, err)
	return func() { require.NoError(s.t, lock.Unlock()) }
}

// freeze returns once the process is stopped.
func (w *runWrapper) freeze() {
	require.NoError(w.t, w.cmd.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(w.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	require.NoError(w.t, err)
}

func TestRestartLeavesAServerWhoseOwnerCannotWriteTheLog(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(patiently("--restart"), fixture.Polite).greeted()
	s.await(1, events.Ready)
	unlock := s.lockLog() // lest it freeze with the lock
	w.freeze()
	unlock()
	asker := s.start(s.command("mcplc", "restart", "fixture"))
	s.await(1, events.RestartRequested)
	unlock = s.lockLog()
	require.NoError(t, w.cmd.Process.Signal(syscall.SIGCONT))
	time.Sleep(time.Until(s.events(events.RestartRequested)[0].Until) + 2*time.Second) // longer than the asker waits
	unlock()

	asker.exits(1)
	require.Contains(t, asker.stderr.String(), "left as it is")
	pid, err := w.Call("pid", "")
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(s.events(events.Spawned)[0].PID), pid)
	w.hangUp().exits(0)
	require.Equal(t, events.CauseClientClosed, s.events(events.StopRequested)[0].Cause)
}

func TestAStopThatCannotBeRecordedYetIsNoCrash(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--restart"}, fixture.Deaf).greeted()
	s.await(1, events.Ready)
	unlock := s.lockLog()
	asker := s.start(s.command("mcplc", "stop", "fixture"))
	s.tree.AwaitGone()
	asker.freeze() // so that the owner writes first
	unlock()
	s.await(1, events.Exited)
	require.Empty(t, s.events(events.CooldownStarted))
	require.NoError(t, asker.cmd.Process.Signal(syscall.SIGCONT))
	asker.exits(0)
	w.exits(128 + 15)
	require.Len(t, s.events(events.Spawned), 1)
	require.NotContains(t, s.output("explain", "fixture"), "crashed")
}

func TestAStopOfADormantServerClaimsNothingThatIsNotOnRecord(t *testing.T) {
	t.Parallel()
	if os.Getenv("MCPLC_TEST_LONG") == "" {
		t.Skip("waits out the log's lock; set MCPLC_TEST_LONG=1")
	}
	s := newRunSite(t)
	w := s.dormant()
	unlock := s.lockLog()
	said := s.mcplc(1, "stop", "fixture")
	unlock()
	require.NotContains(t, said, "stopped while dormant")
	require.Equal(t, "awake", w.echo("awake"))
	w.hangUp().exits(0)
}

func TestADormantServerIsListedAgainAfterItsStateDirectoryWasDeleted(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.dormant()
	s.mcplc(0, "reap") // it gets the log's lock, so the owner has finished writing
	require.NoError(t, os.RemoveAll(s.dir))
	require.Equal(t, "awake", w.echo("awake"))
	require.Len(t, s.ps().Active, 1)
	s.mcplc(0, "stop", "fixture")
	_ = w.cmd.Wait()
	require.Empty(t, s.tree.Alive())
}

func TestAWrapperEndsAfterAStopThoughItsClientDoesNotRead(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--restart"}, fixture.Polite).greeted()
	require.NoError(t, w.Begin("echo", strings.Repeat("x", 900<<10)))
	_, err := io.ReadFull(w.stdout, make([]byte, 1))
	require.NoError(t, err)
	s.mcplc(0, "stop", "fixture")
	_ = w.cmd.Wait()
	require.True(t, w.cmd.ProcessState.Exited(), "the wrapper ends by itself")
}

func TestTimeSuspendedDoesNotCountAsAHang(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(patiently("--hang-timeout=3s"), fixture.Polite).greeted()
	s.await(1, events.Ready)
	server := s.tree.Find(fixture.Leader)
	require.NoError(t, server.Signal(syscall.SIGSTOP))
	require.NoError(t, w.Begin("echo", "late"))
	time.Sleep(1700 * time.Millisecond) // past the probe
	w.freeze()
	time.Sleep(2 * time.Second) // past the limit
	require.NoError(t, w.cmd.Process.Signal(syscall.SIGCONT))
	time.Sleep(100 * time.Millisecond) // the wrapper wakes first
	require.NoError(t, server.Signal(syscall.SIGCONT))
	s.mcplc(0, "reap")
	require.Empty(t, s.events(events.StopRequested))
	w.hangUp().exits(0)
}

// changeable returns a command that runs the fixture, and a function that rewrites it to do something else first.
func (s *runSite) changeable() (path string, first func(line string)) {
	path = filepath.Join(s.t.TempDir(), "server")
	require.NoError(s.t, os.Symlink("/bin/sh", path))
	first = func(line string) {
		require.NoError(s.t, os.WriteFile(path+".sh", []byte(line+"\nexec \"$@\"\n"), 0o600))
	}
	first("")
	return path, first
}

// asleep returns a wrapper of such a command that has a session and no server.
func (s *runSite) asleep(path string, flags ...string) *runWrapper {
	words := append(append([]string{"run", "--name=fixture", "--max-cooldown=1ms"}, flags...), "--", path, "-c", `. "$0"`, path+".sh")
	var w *runWrapper
	for _, learned := range []bool{false, true} {
		w = s.start(s.command("mcplc", append(words, s.server(fixture.Polite)...)...))
		w.greeted().send(initializedLine)
		if !learned {
			w.hangUp().exits(0)
		}
	}
	s.await(1, events.Dormant)
	return w
}

func TestALazySessionOutlivesFailedStarts(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	path, first := s.changeable()
	w := s.asleep(path, "--lazy")
	first("echo no database >&2; exit 1")
	_, err := w.Call("echo", "")
	require.ErrorContains(t, err, "no database")
	first("")
	require.Equal(t, "mended", w.echo("mended"))

	require.NoError(t, os.Rename(path, path+".typo"))
	require.Contains(t, s.mcplc(1, "restart", "fixture"), "the new server failed")
	require.NoError(t, os.Rename(path+".typo", path))
	_, err = w.Call("echo", "")
	if err != nil { // the log tells of the failure a moment before the session has dealt with it
		require.ErrorContains(t, err, "could not be started")
	}
	require.Equal(t, "again", w.echo("again"))
	w.hangUp().exits(0)
}

func TestAWakeThatMissesItsReadyTimeoutNamesIt(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	path, first := s.changeable()
	w := s.asleep(path, "--lazy", "--ready-timeout=3s", "--grace=200ms")
	first("exec sleep 600")
	_, err := w.Call("echo", "")
	require.Error(t, err)
	require.Regexp(t, `ready.timeout of 3s`, err.Error())
	first("")
	require.Equal(t, "mended", w.echo("mended"))
	_ = w.hangUp().cmd.Wait()
}
