package keeper

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/internal/sys"
)

// waitAll makes wait see children that were cloned without SIGCHLD too.
const waitAll = unix.WALL

// Executable names the running program even after its file was replaced.
func Executable() (string, error) { return "/proc/self/exe", nil }

// Socketpair returns two connected sockets that are closed on exec.
func Socketpair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}

func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// setTitle replaces "exe", the name that starting /proc/self/exe gives a process.
func setTitle() { _ = os.WriteFile("/proc/self/comm", []byte(Name), 0) }

// secureExec also notices file capabilities.
func secureExec() bool { return sys.SecureExec() }
