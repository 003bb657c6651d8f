package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestTheNextRunReapsAfterGuardAndItsKeeper(t *testing.T) {
	eachShape(t, func(t *testing.T, shape fixture.Shape) {
		s := newRunSite(t)
		// The last command of the pipeline is in the host's group and session, and must stay.
		g := s.terminal(`GUARD | { cat; read word </dev/tty; exit "$word"; }`,
			append([]string{"guard", "--grace=100ms", "--no-cgroup", "--", "sh", "-c", `sleep 300 | guard-host "$@"`, "sh", s.tree.Dir}, s.server(shape)...))
		g.expect("up\r\n")
		guard, stray := s.guardPID(), s.tree.Find(fixture.Leader)
		if shape.Size() > 1 {
			stray = s.tree.Find(fixture.Child)
		}
		logtest.Await(t, s.dir, func(e events.Event) bool {
			return slices.ContainsFunc(e.Processes, func(p events.Process) bool { return p.PID == stray.PID })
		})
		require.NoError(t, syscall.Kill(s.events(events.SpawnRequested)[0].Cleanup.Keeper.PID, syscall.SIGKILL))
		s.await(1, events.KeeperLost)
		require.NoError(t, syscall.Kill(guard, syscall.SIGKILL))
		require.True(t, fixture.Eventually(func() bool { return strings.Contains(s.output("ps"), "orphaned") }))
		require.Len(t, s.tree.Alive(), 1+shape.Size())

		s.output("guard", "--name=next", "true")
		assert.Empty(t, s.tree.Alive())
		g.send("7\n")
		g.status(7)
	})
}

// A keeper reads no log, so here only the environment tells of the wrapper's globs.
func TestAGuardsKeeperSparesWhatAWrapperSpares(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	spare := []string{"--no-cgroup", "--spare=" + filepath.Base(fixture.Executable())}
	g := s.guard([]string{"--no-cgroup"}, append([]string{"mcplc"}, s.words(spare, fixture.Setsid)...)...)
	g.signal(syscall.SIGKILL)
	g.diedOf(syscall.SIGKILL)
	s.await(2, events.Reaped)
	assert.Equal(t, []fixture.Process{s.tree.Find(fixture.Child)}, s.tree.Alive())
}

func shortSocketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "mcplc")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}

// Python's SDK starts each server in a session of its own, where a back end would be.
func TestGuardAwaitsADetachedWrapperWhoseServerHasAVisitor(t *testing.T) {
	t.Parallel()
	s, socket := newRunSite(t), shortSocketPath(t)
	g := s.guard(nil, append([]string{"setsid", "mcplc"}, s.words([]string{"--grace=500ms"}, fixture.Deaf, fixture.Listen(socket))...)...)
	visitor, err := fixture.Connect(socket)
	require.NoError(t, err)
	defer visitor.Close()

	g.send("exit 1\n")
	g.exits(1)
	assert.Empty(t, s.tree.Alive())
	assert.False(t, s.eventsOf("gateway", events.Reaped)[0].Shares())
}

// Both keepers stay for the back end, and the guard's is the first to find it unused.
func TestAWrappersKeeperEndsItsSharedBackEndBelowAGuard(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	socket := shortSocketPath(t)
	backEnd := s.server(fixture.Deaf, fixture.Listen(socket), fixture.As(fixture.Child))
	script := `setsid -f '` + strings.Join(backEnd, `' '`) + `' </dev/null >/dev/null 2>&1; exec "$@"`
	wrapper := []string{"mcplc", "run", "--name=fixture", "--grace=500ms", "--", "sh", "-c", script, "sh"}
	g := s.guard(nil, append(wrapper, s.server(fixture.Polite)...)...)
	user, err := fixture.Connect(socket)
	require.NoError(t, err)
	s.tree.Await(3)

	g.hangUp().exits(0)
	require.Equal(t, []fixture.Process{s.tree.Find(fixture.Child)}, s.tree.Alive())
	require.NoError(t, user.Close())
	s.await(2, events.SharedEnded)
	assert.Empty(t, s.tree.Alive())
	assert.Empty(t, s.eventsOf("gateway", events.KillSent))
	assert.Len(t, s.eventsOf("fixture", events.KillSent), 1)
}

func TestGuardDiesOfAFaultQuietly(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	for _, sig := range []syscall.Signal{syscall.SIGSEGV, syscall.SIGPIPE} {
		g := s.startGuard(s.command("mcplc", "guard", "sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$", sig)))
		g.diedOf(sig)
		assert.Empty(t, g.stderr.String())
	}
}

func TestGuardAsAContainersFirstProcess(t *testing.T) {
	t.Parallel()
	if err := fixture.Contained("/bin/sh", "-c", ":").Run(); err != nil {
		t.Skip("cannot make a PID namespace here:", err)
	}
	// An orphan stays in /proc until it is collected: by the keeper, and after its death by pid 1.
	const host = `trap 'exit 9' TERM
		collected() { orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done; echo "$1 collected"; }
		collected keeper; read line; kill -KILL $PPID; collected init; while :; do sleep 0.01; done`
	s := newRunSite(t)
	cmd := s.command("run-first-process", "guard", "--no-cgroup", "sh", "-c", host)
	cmd.SysProcAttr = fixture.Contained("").SysProcAttr
	g := s.startGuard(cmd).expect("keeper collected")
	s.await(1, events.Spawned)
	g.send("\n")
	g.expect("init collected").signal(syscall.SIGTERM)
	_ = cmd.Wait()
	assert.Equal(t, "its guard got SIGTERM", s.events(events.StopRequested)[0].Reason)
	assert.Len(t, s.events(events.RunEnded), 1)
}
