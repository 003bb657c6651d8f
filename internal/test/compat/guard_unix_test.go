//go:build unix

package compat

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

// A host shares its group and session with others, which a release knows nothing of.
func TestEitherVersionReapsAGuardedHostAndNotItsNeighbour(t *testing.T) {
	bothWays(t, func(t *testing.T, reaper, _ version) {
		tree, neighbours := fixture.NewTree(t), fixture.NewTree(t)
		command, args := tree.Command(fixture.Grandchild)
		_, theirs := neighbours.Command(fixture.Stubborn)
		current := version{t, rig.CLI(t), reaper.home, reaper.dir}
		shell := version{t, "sh", reaper.home, reaper.dir}
		script := `fixture=$1 a=$2 b=$3 c=$4; shift 4; "$fixture" "$a" "$b" "$c" </dev/null & exec "$@"`
		words := append(append([]string{"-c", script, "sh", command}, theirs...), current.program, "guard", "--no-cgroup", "--grace=100ms", command)
		guard := shell.command(append(words, args...)...)
		guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		stdin, err := guard.StdinPipe()
		require.NoError(t, err)
		defer stdin.Close()
		require.NoError(t, guard.Start())
		neighbour, _ := neighbours.Await(1)[0], tree.Await(2)
		logtest.Await(t, current.dir, func(e events.Event) bool { return e.Kind == events.DescendantsSeen && len(e.Processes) == 2 })

		require.NoError(t, syscall.Kill(current.ps().Active[0].Cleanup.Keeper.PID, syscall.SIGKILL))
		logtest.Await(t, current.dir, func(e events.Event) bool { return e.Kind == events.KeeperLost })
		require.NoError(t, guard.Process.Kill())
		_, _ = guard.Process.Wait() // guard.Wait would close the host's stdin
		require.Len(t, tree.Alive(), 2)

		reaper.output("reap")
		require.Empty(t, tree.Alive())
		require.True(t, neighbour.Alive())
		require.Empty(t, neighbour.Signals())
	})
}
