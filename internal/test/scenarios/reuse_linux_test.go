package scenarios

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestAStrangerWithARecordedPidIsLeftAlone(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	t.Run("the leader's", func(t *testing.T) {
		r, gone, stranger := reusePID(t, direct, func(v vanished) int { return v.leader }, fixture.Stubborn)
		r.Recover()
		r.AssertUntouched(stranger.All()...)
		assert.Equal(t, []int{gone.leader}, refusals(r, gone.id, events.RefusedReused).PIDs())
		assert.Empty(t, r.Log().Only(events.KillSent))
		r.RequireSettled()
	})
	t.Run("the group's and session's, with no leader", func(t *testing.T) {
		r, gone, stranger := reusePID(t, direct, func(v vanished) int { return v.leader }, fixture.Grandchild, fixture.ExitAtOnce)
		r.Until("the stranger's leader is gone", func() bool { return stateOf(gone.leader) == "" })
		r.Recover()
		member := stranger.Find(fixture.Child)
		r.AssertUntouched(member)
		assert.Equal(t, []int{member.PID}, refusals(r, gone.id, events.RefusedUnproven).PIDs())
		assert.Empty(t, r.Log().Only(events.KillSent))
		r.RequireSettled()
	})
	t.Run("the keeper's", func(t *testing.T) {
		r, _, stranger := reusePID(t, rig.New, func(v vanished) int { return v.keeper }, fixture.Launcher)
		r.Recover()
		assert.Len(t, stranger.Alive(), 2)
		assert.Empty(t, r.Log().Only(events.KillSent))
		r.RequireSettled()
	})
	t.Run("the owner's", func(t *testing.T) {
		r, _, stranger := reusePID(t, direct, func(v vanished) int { return v.owner }, fixture.Stubborn)
		// Without the run's lock file, only the owner's identity tells that it is dead.
		copied := direct(t)
		logtest.Write(t, copied.Options.Dir, r.Log()...)
		copied.Recover()
		r.AssertUntouched(stranger.All()...)
		assert.Len(t, copied.Log().Only(events.RunCrashed), 1)
		copied.RequireSettled()
	})
}

// vanished is an instance that the log still lists, though all its pids are free again.
type vanished struct {
	id                    events.InstanceID
	owner, keeper, leader int
}

func crashAndVanish(t *testing.T, r *rig.Rig) vanished {
	t.Helper()
	spec, tree := r.Spec(fixture.Stubborn)
	o := r.Owner()
	in := o.MustSpawn(spec)
	tree.Await(1)
	gone := vanished{in.ID, o.Process.Pid, r.Await(in.ID, events.SpawnRequested).Cleanup.Keeper.PID, in.PID}
	born := time.Now()
	r.KillWithKeeper(o, in.ID)
	require.NoError(t, fixture.Sweep(tree.Dir))
	r.Until("the pids are free", aloneInNamespace)
	// Kernels without pidfs can tell two processes apart only by a tick of 10 ms.
	r.Until("the start time differs", func() bool { return time.Since(born) > 20*time.Millisecond })
	return gone
}

// reusePID gives one of a vanished instance's pids to a stranger. A new thread may take the pid
// first and keep it, so then all begins again.
func reusePID(t *testing.T, newRig func(*testing.T) *rig.Rig, choose func(vanished) int, shape fixture.Shape, opts ...fixture.Option) (*rig.Rig, vanished, *fixture.Tree) {
	t.Helper()
	for range 10 {
		r := newRig(t)
		gone := crashAndVanish(t, r)
		stranger, ok := startWithPID(t, r, choose(gone), shape, opts...)
		if ok {
			return r, gone, stranger
		}
		require.NoError(t, fixture.Sweep(stranger.Dir))
		r.Recover()
	}
	require.FailNow(t, "the stranger never got the pid")
	return nil, vanished{}, nil
}

// startWithPID starts a session, waits until it is set up, and reports whether its leader has that pid.
func startWithPID(t *testing.T, r *rig.Rig, pid int, shape fixture.Shape, opts ...fixture.Option) (_ *fixture.Tree, ok bool) {
	t.Helper()
	spareThreads()
	spec, tree := r.Spec(shape, opts...)
	cmd := exec.Command(spec.Command, spec.Args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	const lastPID = "/proc/sys/kernel/ns_last_pid"
	if err := os.WriteFile(lastPID, []byte(strconv.Itoa(pid-1)), 0); err != nil {
		t.Skip("pids cannot be chosen here:", err)
	}
	require.NoError(t, cmd.Start())
	go func() { _ = cmd.Wait() }()
	tree.Await(shape.Size())
	// Nothing else is to get a recorded pid by chance.
	require.NoError(t, os.WriteFile(lastPID, []byte(strconv.Itoa(pid+500)), 0))
	return tree, cmd.Process.Pid == pid
}

// spareThreads leaves the runtime idle threads, so that no new one takes the chosen pid.
func spareThreads() {
	const n = 16
	var locked sync.WaitGroup
	locked.Add(n)
	together(n, func(int) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		locked.Done()
		locked.Wait()
	})
}
