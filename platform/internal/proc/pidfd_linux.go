package proc

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// pidfdSupport is what this kernel and its seccomp filter allow.
type pidfdSupport struct {
	usable bool // Linux 5.3
	inodes bool // Linux 6.9 gives each process's pidfd an inode of its own
}

var pidfds = sync.OnceValue(func() pidfdSupport {
	fd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return pidfdSupport{}
	}
	defer unix.Close(fd)
	var fs unix.Statfs_t
	return pidfdSupport{
		usable: unix.PidfdSendSignal(fd, 0, nil, 0) == nil,
		inodes: unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PID_FS_MAGIC,
	}
})

// handle is a process held by a pidfd, or by its bare pid where fd is -1.
type handle struct {
	info tree.Info
	fd   int
}

func (*linux) Pin(pid int) (tree.Handle, error) {
	h, err := pin(pid)
	if err != nil {
		return nil, err
	}
	if err := h.read(pid); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// pin returns a handle with nothing read yet.
func pin(pid int) (*handle, error) {
	if pid <= 0 {
		return nil, tree.ErrGone
	} else if !pidfds().usable {
		return &handle{fd: -1}, nil
	}
	fd, err := unix.PidfdOpen(pid, 0)
	// A thread's id gives EINVAL or ENOENT, depending on the kernel.
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, tree.ErrGone
	} else if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	return &handle{fd: fd}, nil
}

func (h *handle) read(pid int) (err error) {
	h.info, err = readStat(pid)
	gone := h.identify(pid)
	if gone != nil {
		return gone
	}
	// Some sandboxes hide other users' processes by other means than hidepid.
	if errors.Is(err, errUnseen) && (procHidesPIDs() || errors.Is(h.probe(pid), unix.EPERM) && !h.ended()) {
		return hiddenError(pid)
	}
	return err
}

// probe sends no signal, but fails as one would.
func (h *handle) probe(pid int) error {
	if h.fd < 0 {
		return unix.Tgkill(pid, pid, 0) // unlike kill, it does not take a thread for its process
	}
	return unix.PidfdSendSignal(h.fd, 0, nil, 0)
}

// identify completes a reading with the inode. If the pinned process still holds its
// pid, the reading was of no successor.
func (h *handle) identify(pid int) error {
	if errors.Is(h.probe(pid), unix.ESRCH) {
		return tree.ErrGone
	} else if h.fd < 0 || !pidfds().inodes {
		return nil
	}
	var st unix.Stat_t
	if err := unix.Fstat(h.fd, &st); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	h.info.Inode = st.Ino
	return nil
}

func (h *handle) Info() tree.Info { return h.info }

func (h *handle) Signal(sig events.Signal) error {
	number := unix.SignalNum(string(sig))
	if h.fd < 0 || number == 0 {
		return kill(h.info.PID, sig)
	}
	return signalError(unix.PidfdSendSignal(h.fd, number, nil, 0))
}

func (h *handle) ended() bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(h.fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Await parks in the runtime's poller, so a thousand waits cost no thread.
func (h *handle) Await(ctx context.Context) error {
	fd, err := unix.FcntlInt(uintptr(h.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return pollUntilEnded(ctx, Table, h.info.Identity)
	}
	_ = unix.SetNonblock(fd, true) // if this fails, so does the read below
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Unix(1, 0)) })()
	conn, err := file.SyscallConn()
	if err == nil {
		err = conn.Read(func(uintptr) bool { return h.ended() })
	}
	if err != nil {
		return pollUntilEnded(ctx, Table, h.info.Identity)
	}
	return nil
}

func (h *handle) Close() {
	if h.fd >= 0 {
		_ = unix.Close(h.fd) // nothing was written
	}
}

// childInfo is the part of siginfo_t that waitid fills in.
type childInfo struct {
	signo, errno, code int32
	_                  [0]uintptr // the union is aligned like a pointer
	pid, uid, status   int32
}

const childExited = 1 // CLD_EXITED

// ChildStatus returns the status of a child that has ended. On Linux it leaves the
// zombie for [Collect], to hold the child's group and sid against reuse meanwhile.
func ChildStatus(id events.Identity) Status {
	if _, err := tree.Reread(Table, id); err != nil && !errors.Is(err, tree.ErrHidden) {
		return Status{}
	}
	var raw unix.Siginfo
	err := unix.Waitid(unix.P_PID, id.PID, &raw, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG, nil)
	if err != nil || raw.Signo == 0 {
		return Status{}
	}
	status := int((*childInfo)(unsafe.Pointer(&raw)).status)
	if raw.Code == childExited {
		return Status{Code: &status}
	}
	return killedBy(unix.Signal(status))
}
