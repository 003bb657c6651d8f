package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// needCgroups turns cgroups on, or skips the test where this process can make none.
func needCgroups(t *testing.T, r *rig.Rig) {
	t.Helper()
	mounts, _ := os.ReadFile("/proc/self/mounts")
	membership, _ := os.ReadFile("/proc/self/cgroup")
	_, own, _ := strings.Cut(string(membership), "0::")
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); fields[2] == "cgroup2" {
			probe, err := os.MkdirTemp(filepath.Join(fields[1], strings.TrimSpace(own)), "probe")
			if err != nil {
				continue
			}
			_, err = os.Stat(filepath.Join(probe, "cgroup.kill"))
			require.NoError(t, os.Remove(probe))
			if err == nil {
				r.Options.NoCgroup = false
				return
			}
		}
	}
	t.Skip("no cgroup with cgroup.kill can be made here")
}

func cgroupOf(t *testing.T, r *rig.Rig, id events.InstanceID) string {
	t.Helper()
	require.Contains(t, r.Await(id, events.Spawned).Containment, "cgroup")
	return r.Await(id, events.SpawnRequested).Cleanup.Box
}

func TestACgroupHoldsADaemonThatNobodySaw(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		needCgroups(t, r)
		r.Bystander()
		spec, tree := r.Spec(fixture.Daemon)
		id := crashBeforeSampling(r, afterTheOwner(`exec "$@"`, spec)).ID
		awaitLeaderGone(t, r, id)
		daemon := tree.Find(fixture.Child)
		require.True(t, daemon.Alive())
		require.DirExists(t, cgroupOf(t, r, id))

		r.Recover()

		assert.False(t, daemon.Alive())
		assert.Equal(t, events.ProofCgroup, r.Await(id, events.OrphanDetected).Processes[0].Proof)
		assert.Equal(t, events.EvidenceCgroup, r.Await(id, events.Reaped).Evidence)
		assert.NoDirExists(t, cgroupOf(t, r, id))
	})
}

func TestASparedProcessSurvivesItsCgroup(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		needCgroups(t, r)
		spec, server, browser := opens(t, r, "chromium")
		srv := r.Spawn(r.Open(), spec)
		r.Greet(srv)
		browser.Await(2)

		require.NoError(t, srv.Stop(r.Context()))

		assert.Empty(t, server.Alive())
		assert.Len(t, browser.Alive(), 2)
		require.NoError(t, fixture.Sweep(browser.Dir))
		r.Until("the cgroup is removed", func() bool {
			r.Recover()
			_, err := os.Stat(cgroupOf(t, r, srv.ID()))
			return err != nil
		})
	})
}

func TestNoEmptyCgroupIsLeft(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		needCgroups(t, r)
		closed, killed := r.Owner(), r.Owner()
		spec, tree := r.Spec(fixture.Daemon)
		for _, o := range []*owner.Owner{closed, killed} {
			id := o.MustSpawn(spec).ID
			require.NoError(t, o.Greet(id))
			require.DirExists(t, cgroupOf(t, r, id))
		}
		_, err := closed.Spawn(engine.Spec{Name: "unrunnable", Command: unrunnable(t)})
		require.ErrorIs(t, err, engine.ErrStart)
		require.NoError(t, closed.Close())
		killed.Kill()
		r.Recover()

		assert.Empty(t, tree.Alive())
		for _, intent := range r.Log().Only(events.SpawnRequested) {
			assert.NoDirExists(t, intent.Cleanup.Box, intent.Server)
		}
	})
}
