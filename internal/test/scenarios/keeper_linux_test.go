package scenarios

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/platform"
)

// requireKept shows a keeper at work: nothing else ends a daemon after its owner's death.
func requireKept(t *testing.T, r *rig.Rig, o *owner.Owner, kill func()) {
	t.Helper()
	spec, tree := r.Spec(fixture.Daemon)
	id := o.MustSpawn(spec).ID
	require.NoError(t, o.Greet(id))
	require.Equal(t, events.ContainedByKeeper, r.Await(id, events.Spawned).Containment)
	kill()
	tree.AwaitGone()
	r.Recover()
	r.RequireSettled()
}

func TestTheKeeperWorksAfterTheExecutableWasReplaced(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	dir := t.TempDir()
	program := fixture.CopyExecutable(t, dir, "gateway")
	o := owner.StartWith(t, exec.Command(program, owner.Arg), r.Options)
	require.NoError(t, os.Remove(program))
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\ntouch \"$0.ran\"\n"), 0o700))
	requireKept(t, r, o, o.Kill)
	assert.NoFileExists(t, program+".ran")
}

func TestKeeperPathNamesAnotherProgram(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.KeeperPath = rig.CLI(t)
	o := r.Owner()
	requireKept(t, r, o, func() {
		keeper := r.Keeper(r.Log().Ledgers().Active[0].ID)
		program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", keeper.Pid))
		require.NoError(t, err)
		assert.Equal(t, r.Options.KeeperPath, program)
		o.Kill()
	})
}

func TestAKeeperThatDoesNotWorkIsDoneWithout(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{"exits": "exit 0", "never says hello": `echo $$ >"$0.pid"; exec sleep 300`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			warnings := warningsOf(r)
			r.Options.KeeperPath = filepath.Join(t.TempDir(), "impostor")
			// A child forked while the file is open for writing would make it unrunnable.
			syscall.ForkLock.RLock()
			err := os.WriteFile(r.Options.KeeperPath, []byte("#!/bin/sh\n"+script+"\n"), 0o700)
			syscall.ForkLock.RUnlock()
			require.NoError(t, err)
			spec, tree := r.Spec(fixture.Grandchild)
			srv := r.Spawn(r.Open(), spec)
			r.Greet(srv)
			assert.Equal(t, events.ContainedByNothing, r.Await(srv.ID(), events.Spawned).Containment)
			r.Until("there is a warning", func() bool { return strings.Contains(warnings.String(), "keeper") })
			require.NoError(t, srv.Stop(r.Context()))
			assert.Empty(t, tree.Alive())
			if pid, err := os.ReadFile(r.Options.KeeperPath + ".pid"); err == nil {
				assert.NoDirExists(t, "/proc/"+strings.TrimSpace(string(pid)))
			}
		})
	}
}

func TestAServerRunsOnWhenOnlyItsKeeperIsKilled(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"stop", "crash of the server", "crash of the owner"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			spec, tree := r.Spec(fixture.Daemon)
			o := r.Owner()
			id := o.MustSpawn(spec).ID
			tree.Await(2)
			r.AwaitSampled(id, tree)

			r.KillKeeper(r.Keeper(id))

			assert.Equal(t, events.ContainedByNothing, r.Await(id, events.KeeperLost).Containment)
			require.NoError(t, o.Greet(id))
			require.Len(t, tree.Alive(), 2)
			switch ending {
			case "stop":
				require.NoError(t, o.Stop(id))
			case "crash of the server":
				require.NoError(t, tree.Find(fixture.Leader).Signal(os.Kill))
			default:
				o.Kill()
				r.Recover()
			}
			assert.Equal(t, events.EvidenceScan, r.Await(id, events.Reaped).Evidence)
			assert.Empty(t, tree.Alive())
		})
	}
}

// A logout or a shutdown script signals every process of the user.
func TestTheKeeperOutlastsPoliteSignals(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	o := r.Owner()
	requireKept(t, r, o, func() {
		keeper := r.Keeper(r.Log().Ledgers().Active[0].ID)
		for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
			require.NoError(t, keeper.Signal(sig))
		}
		o.Kill()
	})
}

func TestTheKeeperIsOutsideItsOwnersGroup(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	host := exec.Command(fixture.Executable(), owner.Arg)
	host.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	o := owner.StartWith(t, host, r.Options)
	requireKept(t, r, o, func() {
		require.NoError(t, syscall.Kill(-o.Process.Pid, syscall.SIGKILL))
	})
}

func TestAStoppedKeeperHoldsNothingUp(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"recovery", "stop"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			spec, tree := r.Spec(fixture.Daemon)
			o := r.Owner()
			// The daemon comes after the keeper has stopped, and in recovery was never sampled.
			id := o.MustSpawn(afterTheOwner(`exec "$@"`, spec)).ID
			r.Await(id, events.Spawned)
			keeper := r.Keeper(id)
			defer func() { _ = keeper.Kill() }()
			require.NoError(t, keeper.Signal(syscall.SIGSTOP))
			r.Until("the keeper stands still", func() bool { return stateOf(keeper.Pid) == "T" })

			if ending == "stop" {
				require.NoError(t, o.Close())
			} else {
				o.Kill()
				tree.Await(2)
				r.Recover()
			}

			assert.Empty(t, tree.Alive())
			r.RequireSettled()
			require.NoError(t, platform.Await(r.Context(), keeper.Identity))
		})
	}
}
