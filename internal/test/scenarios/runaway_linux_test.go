package scenarios

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// runawayArg makes the test binary a process that tries to outrun its kill.
const runawayArg = "mcplc-runaway"

const (
	forkLoop    = "forks without end"
	hop         = "keeps changing its pid"
	hopSessions = "keeps changing its pid and session"
)

func init() {
	if len(os.Args) == 4 && os.Args[1] == runawayArg {
		runAway(os.Args[2], os.Args[3])
	}
}

func TestNoRunawayOutrunsTheKill(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	for _, how := range []string{forkLoop, hop, hopSessions} {
		for _, ending := range []string{"stop", "owner killed", "stop without keeper", "stop with only a cgroup"} {
			if how == hopSessions && ending == "stop without keeper" {
				continue // nothing holds it
			}
			t.Run(how+"/"+ending, func(t *testing.T) {
				r := rig.New(t)
				r.Options.Grace = 20 * time.Millisecond
				r.Options.NoKeeper = strings.HasPrefix(ending, "stop with")
				if ending == "stop with only a cgroup" {
					needCgroups(t, r)
				}
				// Every copy inherits the lock, so it is free only when none is left.
				lock, err := os.Create(filepath.Join(t.TempDir(), "lock"))
				require.NoError(t, err)
				defer lock.Close()
				gone := func() bool {
					defer func() { _ = unix.Flock(int(lock.Fd()), unix.LOCK_UN) }()
					return unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil
				}
				spec := engine.Spec{Name: "runaway", Command: fixture.Executable(), Args: []string{runawayArg, how, lock.Name()}}
				o := r.Owner()
				id := o.MustSpawn(inShell(`"$@" & exec cat`, spec)).ID
				r.Until("it runs", func() bool { return !gone() })
				from := newestPID(t)
				r.Until("it is in full flight", func() bool { return newestPID(t)-from >= 50 || newestPID(t) < from })
				require.False(t, gone())

				if ending == "owner killed" {
					o.Kill()
					r.Until("the keeper has caught it", gone)
					r.Recover()
				} else {
					require.NoError(t, o.Stop(id))
					require.True(t, gone())
					require.NoError(t, o.Close())
				}
				r.RequireSettled()
			})
		}
	}
}

// newestPID is the pid that this namespace gave out last.
func newestPID(t *testing.T) int {
	t.Helper()
	load, err := os.ReadFile("/proc/loadavg")
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.Fields(string(load))[4])
	require.NoError(t, err)
	return pid
}

// runAway never returns.
func runAway(how, lock string) {
	if os.Getenv("FIXTURE_IN_NAMESPACE") == "" {
		fixture.Must(errors.New("a runaway is only safe in a PID namespace"))
	}
	signal.Ignore(syscall.SIGTERM)
	fd, err := unix.Open(lock, unix.O_RDONLY, 0)
	fixture.Must(err)
	fixture.Must(unix.Flock(fd, unix.LOCK_EX))
	if how == forkLoop {
		forkSleepers(&unix.Timespec{Nsec: 2e6}, &unix.Timespec{Sec: 300})
	}
	changePID(how == hopSessions)
}

// The child of a bare fork has no runtime: from here on nothing may allocate, grow the
// stack or call the race detector.

//go:nosplit
//go:norace
func rawFork() (parent bool) {
	pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	return errno == 0 && pid != 0
}

//go:nosplit
//go:norace
func rawCall(call, arg uintptr) { _, _, _ = syscall.RawSyscall(call, arg, 0, 0) }

//go:nosplit
//go:norace
func changePID(andSession bool) {
	for range 1_000_000 {
		if rawFork() {
			break
		}
		if andSession {
			rawCall(unix.SYS_SETSID, 0)
		}
	}
	rawCall(unix.SYS_EXIT_GROUP, 0)
}

// forkSleepers has four processes fork at most 200 sleepers each.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkSleepers(pause, life *unix.Timespec) {
	rawFork()
	rawFork()
	for i := 0; i < 200 && rawFork(); i++ {
		_, _, _ = syscall.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(pause)), 0, 0)
	}
	for {
		if _, _, errno := syscall.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(life)), 0, 0); errno != unix.EINTR {
			rawCall(unix.SYS_EXIT_GROUP, 0)
		}
	}
}
