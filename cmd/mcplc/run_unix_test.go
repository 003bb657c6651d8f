//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func (w *runWrapper) signal(sig syscall.Signal) { require.NoError(w.t, w.cmd.Process.Signal(sig)) }

func (s *runSite) awaitSignal(name string) {
	s.t.Helper()
	leader := s.tree.Find(fixture.Leader)
	require.True(s.t, fixture.Eventually(func() bool { return slices.Contains(leader.Signals(), name) }), name)
}

func TestRunPassesOnSignals(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			w := s.run(patiently(), fixture.Deaf).greeted()
			w.signal(sig)
			w.exits(128 + int(sig))
			assert.Equal(t, events.CauseClientClosed, s.events(events.StopRequested)[0].Cause)
			assert.Empty(t, s.events(events.CooldownStarted))
		})
	}
}

// Each client ends with SIGKILL, which leaves the rest to the keeper.
func TestRunUnderEachClientsWayOfEndingAServer(t *testing.T) {
	t.Parallel()
	for client, leadUp := range map[string]func(*runSite, *runWrapper){
		"Zed": func(*runSite, *runWrapper) {},
		"Claude Code": func(s *runSite, w *runWrapper) {
			w.signal(syscall.SIGINT)
			s.awaitSignal("interrupt")
			w.signal(syscall.SIGTERM)
			s.awaitSignal("terminated")
		},
		"Codex": func(s *runSite, w *runWrapper) {
			require.NoError(s.t, syscall.Kill(-w.cmd.Process.Pid, syscall.SIGTERM))
			s.awaitSignal("terminated")
		},
		"the SDKs and VS Code": func(s *runSite, w *runWrapper) {
			w.hangUp()
			s.await(1, events.StopRequested)
			w.signal(syscall.SIGTERM)
			s.awaitSignal("terminated")
		},
	} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			cmd := s.command("mcplc", s.words([]string{"--grace=500ms"}, fixture.Stubborn)...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			w := s.start(cmd).greeted()
			leadUp(s, w)
			// The wrapper has not been waited for, so the group is still its own.
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
			s.tree.AwaitGone()

			s.start(s.command("mcplc", "run", "--name=other", "cat")).hangUp().exits(0)
			s.await(2, events.Reaped)
			assert.Len(t, s.events(events.Reaped), 2, "the next wrapper closes the record")
			assert.Empty(t, s.events(events.CooldownStarted))
		})
	}
}

func TestRunOverASocketPair(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	syscall.ForkLock.RUnlock()
	ours, theirs := os.NewFile(uintptr(fds[0]), "ours"), os.NewFile(uintptr(fds[1]), "theirs")
	defer ours.Close()
	defer theirs.Close()

	cmd := s.command("mcplc", s.words(nil, fixture.Deaf)...)
	cmd.Stdin, cmd.Stdout = theirs, theirs
	w := s.start(cmd)
	w.Client = fixture.NewClient(ours, ours)
	assert.Equal(t, "hello", w.greeted().echo("hello"))
	flags, err := unix.FcntlInt(uintptr(fds[1]), unix.F_GETFL, 0)
	require.NoError(t, err)
	assert.Zero(t, flags&unix.O_NONBLOCK, "the mode is shared with the client")

	require.NoError(t, syscall.Shutdown(fds[0], syscall.SHUT_WR))
	w.exits(0)
	assert.Empty(t, s.tree.Alive())
}

func TestRunOnATerminal(t *testing.T) {
	t.Parallel()
	for key, status := range map[string]int{"\x04": 0, "\x03": 130} {
		s := newRunSite(t)
		cmd := s.command("mcplc", "run", "--grace=1m", "sh", "-c",
			`(: </dev/tty) 2>/dev/null || echo no terminal; while read -r line; do echo "got $line"; done`)
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Skip("no terminals here:", err)
		}
		defer terminal.Close()
		screen := bufio.NewScanner(terminal)
		require.True(t, screen.Scan())
		assert.Equal(t, "no terminal", screen.Text())
		_, _ = io.WriteString(terminal, "hello\n")
		for screen.Text() != "got hello" {
			require.True(t, screen.Scan())
		}
		_, _ = io.WriteString(terminal, key)
		go func() { _, _ = io.Copy(io.Discard, terminal) }()
		_ = cmd.Wait()
		assert.Equal(t, status, cmd.ProcessState.ExitCode())
	}
}

// shell runs a script in which "$@" is a wrapper around a deaf server.
func (s *runSite) shell(script string) *exec.Cmd {
	return s.command("sh", append([]string{"-c", script, "sh", "mcplc"}, s.words(nil, fixture.Deaf)...)...)
}

func TestRunNoticesTheClientsDeathThoughStdinStaysOpen(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"the client":            `exec 3<&0 </dev/null; (exec "$@" <&3); exit`,
		"a launcher it started": `"$@"; exit`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			w := s.start(s.shell(script)).greeted()
			w.signal(syscall.SIGKILL)
			s.await(1, events.RunEnded)
			assert.Empty(t, s.tree.Alive())
			assert.Equal(t, events.CauseClientDied, s.events(events.StopRequested)[0].Cause)
			_ = w.cmd.Wait()
			assert.Equal(t, name != "the client", strings.Contains(w.stderr.String(), "a launcher must exec mcplc"), &w.stderr)
		})
	}
}

func TestRunIsUnprotectedOnlyWhenAllowed(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	broken := "--dir=/dev/null/state"
	w := s.run([]string{broken}, fixture.Polite)
	w.exits(125)
	assert.Empty(t, s.tree.All())

	w = s.run([]string{broken, "--or-exec"}, fixture.Polite, fixture.Status(5)).greeted()
	assert.Equal(t, w.cmd.Process.Pid, s.tree.Find(fixture.Leader).PID)
	w.hangUp().exits(5)
	assert.Equal(t, 1, strings.Count(w.stderr.String(), "\n"), &w.stderr)
	assert.Contains(t, w.stderr.String(), "running fixture unprotected")
}
