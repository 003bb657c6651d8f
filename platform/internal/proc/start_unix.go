//go:build unix

package proc

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Start starts a command in a session of its own unless it is attached, with files as its
// descriptors from 0 up. It is born inside the box if one is named and can be made, and boxed says
// so. A failure of the command itself is a bare [syscall.Errno].
func Start(c Command, files []*os.File, box string) (p tree.Info, boxed bool, err error) {
	attr := &syscall.ProcAttr{Dir: c.Dir, Env: c.Env, Sys: &syscall.SysProcAttr{Setsid: !c.Attached}}
	for _, f := range files {
		attr.Files = append(attr.Files, f.Fd())
	}
	defer runtime.KeepAlive(files)
	pid, boxed := forkInBox(c, attr, box)
	if !boxed {
		pid, err = syscall.ForkExec(c.Path, c.Args, attr)
		if err != nil {
			return tree.Info{}, false, err
		}
	}
	// Until its parent waits for it, the pid cannot be another's.
	p, err = tree.LookupChild(Table, pid)
	if err != nil {
		if !errors.Is(err, tree.ErrGone) {
			Abort(pid)
		}
		return tree.Info{}, false, err
	}
	if !c.Attached {
		p.PGID, p.SID = pid, pid // not every system can tell them of a zombie
	}
	return p, boxed, nil
}

// Abort kills and collects a child from [Start] that nobody has waited for, with any
// group that it leads.
func Abort(pid int) {
	_ = killGroup(pid)            // it may lead none
	_ = kill(pid, events.SIGKILL) // it may have ended by itself
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// Collect removes the zombie of a process, if it is the caller's child.
func Collect(id events.Identity) {
	if p, err := tree.Reread(Table, id); errors.Is(err, tree.ErrHidden) || err == nil && p.Ended && p.PPID == os.Getpid() {
		_, _ = unix.Wait4(id.PID, nil, unix.WNOHANG, nil) // the host may have been quicker
	}
}
