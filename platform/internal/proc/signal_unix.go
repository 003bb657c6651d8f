//go:build unix

package proc

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// kill signals by bare pid, for want of a handle. The caller has just verified the
// process, so only a pid reused in between can be mistaken.
func kill(pid int, sig events.Signal) error {
	number := unix.SignalNum(string(sig))
	if number == 0 {
		return errors.ErrUnsupported
	}
	return signalError(unix.Kill(pid, number))
}

func killGroup(pgid int) error {
	if pgid <= 1 || pgid == unix.Getpgrp() {
		return tree.ErrDenied
	}
	return kill(-pgid, events.SIGKILL)
}

func signalError(err error) error {
	switch {
	case errors.Is(err, unix.ESRCH):
		return tree.ErrGone
	case errors.Is(err, unix.EPERM):
		return tree.ErrDenied
	}
	return err
}

// StatusOf translates what wait reports.
func StatusOf(ws unix.WaitStatus) Status {
	if ws.Signaled() {
		return killedBy(ws.Signal())
	}
	return Status{Code: ptr.To(ws.ExitStatus())}
}

func killedBy(sig unix.Signal) Status {
	if name := unix.SignalName(sig); name != "" {
		return Status{Signal: events.Signal(name)}
	}
	return Status{Signal: events.Signal(fmt.Sprintf("SIG%d", int(sig)))}
}
