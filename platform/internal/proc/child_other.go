//go:build unix && !linux

package proc

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// BoxName returns "": only Linux has cgroups.
func BoxName(events.InstanceID) string { return "" }

func forkInBox(Command, *syscall.ProcAttr, string) (pid int, ok bool) { return 0, false }

// ChildStatus returns the status of a child that has ended, and removes its zombie.
func ChildStatus(id events.Identity) Status {
	if p, err := tree.Reread(Table, id); err != nil || p.PPID != os.Getpid() {
		return Status{}
	}
	var status unix.WaitStatus
	pid, _ := unix.Wait4(id.PID, &status, unix.WNOHANG, nil)
	if pid != id.PID {
		return Status{} // the host was quicker
	}
	return StatusOf(status)
}
