package proc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/platform/internal/tree"
)

// With hidepid, /proc hides what the caller may not trace: other users' processes, but
// also its own that are setuid or not dumpable. The system calls still know them.

// procHidesPIDs is true in doubt.
var procHidesPIDs = sync.OnceValue(func() bool {
	var caps [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0])
	if err == nil && caps[0].Effective&(1<<unix.CAP_SYS_PTRACE) != 0 {
		return false
	}
	mounts := mountinfo()
	return mounts == "" || strings.Contains(procOptions(mounts), "hidepid=")
})

// procOptions returns the options of what is mounted on /proc. The kernel names neither
// hidepid nor subset unless it is on.
func procOptions(mounts string) string {
	for _, line := range slices.Backward(strings.Split(mounts, "\n")) {
		if fields := strings.Fields(line); len(fields) > 5 && fields[4] == "/proc" {
			return fields[len(fields)-1]
		}
	}
	return ""
}

func hiddenError(pid int) error { return fmt.Errorf("pid %d: %w (hidepid)", pid, tree.ErrHidden) }

func (*linux) Hides() bool { return procHidesPIDs() }

func (*linux) Children(pid int) ([]int, error) {
	if !listsChildren() {
		return nil, errors.ErrUnsupported
	}
	return childrenOf("/proc", pid)
}

func (*linux) PinHidden(pid int) (tree.Handle, error) {
	h, err := pin(pid)
	if err != nil {
		return nil, err
	}
	h.info.PID = pid
	h.info.PGID, _ = unix.Getpgid(pid) // identify tells if it is gone
	h.info.SID, _ = unix.Getsid(pid)
	h.info.Ended = h.fd >= 0 && h.ended()
	h.info.Exiting = h.info.Ended
	if err := h.identify(pid); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// numberAfter returns the number that follows a label in a file of the kernel's, or else the fallback.
func numberAfter(path, label string, fallback int) int {
	_, rest, _ := strings.Cut(string(readWhole(path)), label)
	word, _, _ := strings.Cut(rest, "\n")
	if n, err := strconv.Atoi(word); err == nil {
		return n
	}
	return fallback
}

// Hidden tries the pids one by one. They tell age only while the machine has forked too
// little for them to have wrapped around.
func (t *linux) Hidden(sessions []int, after int) (found []tree.Info, err error) {
	const reserved, highest = 300, 1 << 22 // RESERVED_PIDS and PID_MAX_LIMIT
	last := numberAfter("/proc/sys/kernel/pid_max", "", highest)
	if newest := t.Newest(); newest >= after && numberAfter("/proc/stat", "\nprocesses ", last) < last-reserved {
		last = newest
	} else {
		after = 0
	}
	for pid := max(after, 1) + 1; pid <= last; pid++ {
		sid, err := unix.Getsid(pid)
		if err != nil || !slices.Contains(sessions, sid) && unix.Kill(pid, 0) != nil {
			continue
		}
		_, err = tree.Lookup(t, pid)
		if errors.Is(err, tree.ErrHidden) {
			var h tree.Handle
			h, err = t.PinHidden(pid)
			if err == nil {
				if !h.Info().Ended {
					found = append(found, h.Info())
				}
				h.Close()
			}
		}
		if err != nil && !errors.Is(err, tree.ErrGone) {
			return nil, err
		}
	}
	return found, nil
}

// explainMissing explains a missing file of /proc, where the way that it is mounted does.
func explainMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) && strings.Contains(procOptions(mountinfo()), "subset=pid") {
		return errors.New("/proc is mounted with subset=pid, which hides the boot's id; mount it without, or set ProcSubset=all in the systemd unit")
	} else if errors.Is(err, os.ErrNotExist) {
		return errors.New("this kernel has no boot_id, without which a recorded pid may be a stranger's; if it is gVisor, use a newer one")
	}
	return err
}
