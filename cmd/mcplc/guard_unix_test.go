//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/text"
)

func init() {
	hostOrders["catch"] = func() {
		caught := make(chan os.Signal, 16)
		signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM, syscall.SIGTSTP, syscall.SIGWINCH, syscall.SIGUSR1)
		go func() {
			for sig := range caught {
				fmt.Printf("got <%d>\n", sig)
			}
		}()
	}
	hostOrders["size"] = func() {
		rows, columns, err := pty.Getsize(os.Stdin)
		fixture.Must(err)
		fmt.Printf("%dx%d\n", columns, rows)
	}
	hostOrders["suspend"] = func() { fixture.Must(syscall.Kill(os.Getpid(), syscall.SIGSTOP)) }
}

func got(sig syscall.Signal) string { return fmt.Sprintf("got <%d>", sig) }

// onTerminal starts a command as the session leader of a new terminal.
func (s *runSite) onTerminal(cmd *exec.Cmd) *guarded {
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	require.NoError(s.t, err)
	g := &guarded{runWrapper: &runWrapper{t: s.t, cmd: cmd, stdin: terminal}}
	s.t.Cleanup(func() { _, _ = cmd.Wait(), terminal.Close() }) // the test's context has killed it
	go func() { _, _ = io.Copy(&g.screen, terminal) }()
	return g
}

// terminal types a command line at an interactive shell, where GUARD stands for mcplc with the words.
func (s *runSite) terminal(line string, words []string) *guarded {
	shell := s.command("sh", "-i")
	shell.Env = append(shell.Env, "PS1=prompt> ", "ENV=", "HISTFILE=", "G="+text.Command(append([]string{"exec", "mcplc"}, words...)...))
	g := s.onTerminal(shell).expect("prompt> ")
	g.send(strings.ReplaceAll(line, "GUARD", `sh -c "$G"`) + "\n")
	return g
}

// status waits for the shell to be back, and checks the status that it saw.
func (g *guarded) status(want int) {
	g.t.Helper()
	g.expect("prompt> ").send("echo \"status=$?.\"\n")
	g.expect("status=$?.").expect("status=")
	from := g.read
	g.expect(".")
	require.Equal(g.t, fmt.Sprint(want, "."), g.screen.String()[from:g.read], &g.screen)
	g.expect("prompt> ")
}

func (s *runSite) guardPID() int {
	s.await(1, events.Spawned)
	return s.events(events.RunStarted)[0].PID
}

// flush returns once all signals that guard has had are through to the host.
func (g *guarded) flush(guard int) {
	require.NoError(g.t, syscall.Kill(guard, syscall.SIGUSR1))
	g.expect(got(syscall.SIGUSR1))
}

func (g *guarded) diedOf(sig syscall.Signal) {
	g.t.Helper()
	_ = g.cmd.Wait()
	require.Equal(g.t, "signal: "+sig.String(), g.cmd.ProcessState.String(), &g.stderr)
}

func TestGuardOnATerminal(t *testing.T) {
	eachShape(t, func(t *testing.T, shape fixture.Shape) {
		s := newRunSite(t)
		g := s.terminal("GUARD", s.guardWords([]string{"--restart"}, s.server(shape)...)).expect("up\r\n")
		g.send("\x1a")
		g.status(stoppedStatus(syscall.SIGTSTP))
		g.send("fg\n")
		g.order("nothing")
		require.Len(t, s.tree.Alive(), 1+shape.Size())

		g.send("\x03")
		g.status(130)
		assert.Empty(t, s.tree.Alive())
		assert.Equal(t, events.SIGINT, s.events(events.Exited)[0].Signal)
		assert.Equal(t, "its guard got SIGINT", s.events(events.StopRequested)[0].Reason)
		assert.Len(t, s.events(events.Spawned), 1)
	})
}

func TestGuardedHostIsKilledInAPipeline(t *testing.T) {
	eachShape(t, func(t *testing.T, shape fixture.Shape) {
		s := newRunSite(t)
		// Its neighbour shares the process group, and goes on to read the terminal.
		g := s.terminal(`GUARD | { cat; echo "$((1+1)) ended"; read word </dev/tty; exit "$word"; }`, s.guardWords(nil, s.server(shape)...))
		g.expect("up\r\n")
		require.NoError(t, s.tree.Find(hostRole).Signal(os.Kill))
		g.expect("2 ended")
		s.await(1, events.RunEnded)
		assert.Empty(t, s.tree.Alive())
		g.send("7\n")
		g.status(7)
		assert.Equal(t, events.SIGKILL, s.events(events.Exited)[0].Signal)
	})
}

func TestAGuardedHostGetsEachSignalOnce(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.terminal("GUARD", s.guardWords(nil)).expect("up\r\n")
	g.order("catch")
	guard := s.guardPID()
	once := func(sig syscall.Signal, total int) {
		t.Helper()
		g.expect(got(sig)).flush(guard)
		require.Equal(t, total, strings.Count(g.screen.String(), got(sig)), &g.screen)
	}
	require.NoError(t, syscall.Kill(guard, syscall.SIGINT))
	once(syscall.SIGINT, 1)
	g.send("\x03")
	once(syscall.SIGINT, 2)
	require.NoError(t, syscall.Kill(-guard, syscall.SIGTERM))
	once(syscall.SIGTERM, 1)
	require.NoError(t, pty.Setsize(g.stdin, &pty.Winsize{Rows: 50, Cols: 132}))
	once(syscall.SIGWINCH, 1)
	g.order("size")
	assert.Contains(t, g.screen.String(), "132x50")

	// A host that catches Ctrl-Z keeps the terminal until it stops itself.
	g.send("\x1a")
	once(syscall.SIGTSTP, 1)
	g.send("suspend\n")
	g.status(128 + int(syscall.SIGSTOP))
	g.send("fg\n")
	g.order("nothing")
	g.send("exit 5\n")
	g.status(5)
}

// The host is stopped as soon as it starts, which is when guard is writing the log.
func TestGuardInTheBackgroundStopsWithoutTheLogsLock(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.terminal("GUARD & wait", []string{"guard", "sed", "s/ping/pong/;q"})
	require.True(t, fixture.Eventually(func() bool {
		g.send("jobs\n")
		return strings.Contains(g.expect("prompt> ").screen.String(), "Stopped")
	}))
	s.run(patiently(), fixture.Polite).greeted().hangUp().exits(0)
	g.send("fg\nping\n")
	g.expect("pong\r\n")
	s.await(2, events.RunEnded)
}

// Without a shell nobody could undo a Ctrl-Z, so the kernel discards it.
func TestGuardAsASessionLeader(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.onTerminal(s.command("mcplc", s.guardWords(nil, s.server(fixture.Hardest())...)...)).expect("up\r\n")
	g.send("\x1a")
	g.order("nothing")
	g.signal(syscall.SIGHUP) // as when the terminal closes
	g.diedOf(syscall.SIGHUP)
	assert.Empty(t, s.tree.Alive())
	assert.Equal(t, events.SIGTERM, s.events(events.KillSent)[0].Signal)
	assert.Len(t, s.events(events.OrphanDetected), 1)
}

func TestGuardsKeeperOutlivesAKillOfTheWholeJob(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.terminal("GUARD", s.guardWords(nil, s.server(fixture.Hardest())...)).expect("up\r\n")
	require.NoError(t, syscall.Kill(-s.guardPID(), syscall.SIGKILL))
	g.status(137)
	s.await(1, events.Reaped)
	assert.Empty(t, s.tree.Alive())
	assert.Equal(t, events.ActorKeeper, s.events(events.Reaped)[0].Actor)
}

func TestGuardDiesOfItsHostsSignal(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT} {
		s.startGuard(s.command("mcplc", "guard", "sh", "-c", fmt.Sprintf("kill -%d $$", sig))).diedOf(sig)
	}
}

func TestAStoppedHostThatIsKilledWakesItsGuard(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard(nil, s.server(fixture.Setsid)...)
	g.send("suspend\n")
	var status syscall.WaitStatus
	_, err := syscall.Wait4(g.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	require.NoError(t, err)
	require.NoError(t, s.tree.Find(hostRole).Signal(os.Kill))
	g.diedOf(syscall.SIGKILL)
	assert.Empty(t, s.tree.Alive())
}

func TestGuardHoldsNoStreamAndKeepsASignalIgnored(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.start(s.command("sh", "-c", `trap '' HUP; exec mcplc guard sh -c 'kill -HUP $$; echo alive; exec >&-; read line; exit 4'`))
	output, err := io.ReadAll(w.stdout)
	require.NoError(t, err)
	assert.Equal(t, "alive\n", string(output))
	w.hangUp().exits(4)
}

func TestGuardWaitsOutACooldownUnlessItIsTold(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard([]string{"--restart"})
	g.send("exit 1\n")
	g.expect("up").send("exit 1\n")
	require.True(t, fixture.Eventually(func() bool { return strings.Count(g.stderr.String(), "starting it again") == 2 }))
	g.signal(syscall.SIGTERM)
	g.diedOf(syscall.SIGTERM)
	assert.False(t, s.events(events.SpawnRequested)[1].Time.Before(s.events(events.CooldownStarted)[0].Until))
	assert.NotContains(t, g.stderr.String(), "'mcplc cooldown clear'", "that would lift every server's cooldown")
}

func TestStopEndsAGuardDuringACooldown(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.startGuard(s.command("mcplc", "guard", "--restart", "--name=gateway", "sh", "-c", "[ -e \"$0\" ] && exec cat; : >\"$0\"; exit 1", s.dir+".once"))
	s.await(1, events.Dormant)
	assert.Contains(t, s.output("stop", "--all"), "Nothing to stop")
	s.output("stop", "gateway")
	g.diedOf(syscall.SIGTERM)
}

// Here the wrapper's client is itself a leftover, so the wrapper learns of its end only late.
func TestGuardEndsAWrappersClientFirst(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	script := `exec 3<&0; guard-host "$@" <&3 & wait`
	words := slices.Concat([]string{"guard", "--name=gateway", "--grace=100ms", "sh", "-c", script, "sh", s.tree.Dir, "mcplc"}, s.words(nil, fixture.Stubborn))
	g := s.startGuard(s.command("mcplc", words...)).expect("up")
	s.await(2, events.Spawned)
	g.signal(syscall.SIGTERM)
	g.diedOf(syscall.SIGTERM)
	assert.Empty(t, s.tree.Alive())
	for _, kill := range s.eventsOf("gateway", events.KillSent) {
		assert.Len(t, kill.Processes, 1)
		assert.Equal(t, s.tree.Find(hostRole).PID, kill.PID)
	}
	assert.Equal(t, events.ActorOwner, s.eventsOf("fixture", events.Reaped)[0].Actor)
}

// stoppedStatus is what a shell reports when the host is stopped by a signal.
func stoppedStatus(sig syscall.Signal) int {
	if runtime.GOOS != "linux" {
		sig = syscall.SIGSTOP
	}
	return 128 + int(sig)
}
