package scenarios

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// withProc runs the test again in a namespace whose /proc has an option, and reports
// whether this is that run.
func withProc(t *testing.T, option string) bool {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return false
	}
	// Root's group sees all, unless another is named. A user namespace has neither.
	if unix.Mount("proc", "/proc", "proc", 0, option+",gid=54321") != nil {
		if err := unix.Mount("proc", "/proc", "proc", 0, option); err != nil {
			t.Skip("cannot mount /proc with", option, err)
		}
	}
	return true
}

// blindOwner returns an owner that may not trace, and so not see, what is not dumpable.
func blindOwner(t *testing.T, r *rig.Rig) *owner.Owner {
	runtime.LockOSThread() // for good, so that the thread takes the change along
	require.NoError(t, unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_PTRACE, 0, 0, 0))
	return r.Owner()
}

func TestHiddenProcessesEnd(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"hidepid=1", "hidepid=2"} {
		for _, ending := range []string{"stop", "kill", "recovery", "stop beside a browser", "stop with only a cgroup"} {
			t.Run(option+" "+ending, func(t *testing.T) {
				if !withProc(t, option) {
					return
				}
				r := rig.New(t)
				if ending == "stop with only a cgroup" {
					r.Options.NoKeeper, r.Options.NoCgroup = true, false
				}
				spec, server := r.Spec(fixture.Deaf, fixture.Undumpable)
				if ending == "stop beside a browser" {
					spec, server, _ = opens(t, r, "firefox")
				}
				daemon, hidden := r.Spec(fixture.Stubborn, fixture.Undumpable)
				o := blindOwner(t, r)
				id := o.MustSpawn(detaches(daemon, spec)).ID
				require.NoError(t, o.Greet(id))
				hidden.Await(1)
				if r.Await(id, events.Spawned).Containment == events.ContainedByNothing {
					t.Skip("no cgroup can be made here")
				}

				switch ending {
				case "kill":
					o.Kill()
				case "recovery":
					require.NoError(t, r.Keeper(id).Signal(unix.SIGSTOP))
					o.Kill()
					require.NoError(t, blindOwner(t, r).Close())
				default:
					require.NoError(t, o.Stop(id))
				}

				r.Await(id, events.Reaped)
				assert.Empty(t, hidden.Alive())
				assert.Empty(t, server.Alive())
				assert.Equal(t, []string{"terminated"}, hidden.All()[0].Signals())
				assert.Contains(t, r.Log().Only(events.KillSent).PIDs(), hidden.All()[0].PID)
			})
		}
	}
}

func TestAHiddenStrayThatNothingProvesKeepsItsInstanceListed(t *testing.T) {
	if !withProc(t, "hidepid=2") {
		return
	}
	r := direct(t)
	spec, _ := r.Spec(fixture.Polite)
	daemon, hidden := r.Spec(fixture.Stubborn, fixture.Undumpable)
	o := blindOwner(t, r)
	o.MustSpawn(afterTheOwner(`exec "$@"`, detaches(daemon, spec)))
	o.Kill()
	stray := hidden.Find(fixture.Leader)

	require.NoError(t, blindOwner(t, r).Close())
	r.AssertUntouched(stray)
	orphans := r.Log().Ledgers().Orphans
	require.Len(t, orphans, 1)
	assert.Contains(t, orphans[0].Reason, "hides pid "+strconv.Itoa(stray.PID)+" (hidepid)")

	require.NoError(t, stray.Signal(unix.SIGKILL))
	hidden.AwaitGone()
	_, err := r.Open().Reap(r.Context(), engine.ReapOptions{})
	require.NoError(t, err)
	r.RequireSettled()
}

func TestAProcWithOnlyPidsIsRefusedByName(t *testing.T) {
	if !withProc(t, "subset=pid") {
		return
	}
	_, err := engine.Open(t.Context(), engine.Options{Dir: t.TempDir()})
	assert.ErrorContains(t, err, "subset=pid")
	assert.ErrorContains(t, err, "ProcSubset=all")
}
