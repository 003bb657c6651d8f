package scenarios

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// As when a server has used sudo: here the owner lacks the right to signal other users.
func TestAProcessWeMayNotSignalStaysAnOrphan(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can start another user's process")
	}
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		// The thread stays locked, so it ends with this test and takes the change along.
		runtime.LockOSThread()
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_KILL, 0, 0, 0); err != nil {
			t.Skip("cannot give up the right to kill:", err)
		}
		probe := exec.Command("/bin/true")
		probe.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: fixture.Nobody}}
		if err := probe.Run(); err != nil {
			t.Skip("there is no other user:", err)
		}
		o := r.Owner()
		spec, tree := r.Spec(fixture.Stubborn)
		id := o.MustSpawn(inShell(`"$@" --as=child `+string(fixture.User(fixture.Nobody))+` & exec "$@"`, spec)).ID
		tree.Await(2)
		foreign := tree.Find(fixture.Child)
		r.AwaitSampled(id, tree)

		err := o.Stop(id)

		require.ErrorIs(t, err, engine.ErrSurvivors)
		assert.ErrorContains(t, err, strconv.Itoa(foreign.PID))
		assert.Equal(t, []fixture.Process{foreign}, tree.Alive())
		assert.Equal(t, []int{foreign.PID}, rig.Log{r.Await(id, events.ReapFailed)}.PIDs())
		assert.Equal(t, []int{foreign.PID}, refusals(r, id, events.RefusedDenied).PIDs())
		assert.NotContains(t, r.Log().Only(events.KillSent).PIDs(), foreign.PID)
		_ = o.Close()
		require.Len(t, r.Log().Ledgers().Orphans, 1)

		// This process still has the right.
		r.Recover()
		assert.Empty(t, tree.Alive())
		r.RequireSettled()
	})
}
