package keeper

import (
	"errors"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/platform/internal/portable"
	"github.com/mcplc/mcplc/platform/internal/proc"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// LacksVariable takes features away from every process of the test binary that
// inherits it. A variable's initialiser runs before the keeper's init.
const LacksVariable = "TEST_LACKS"

// The values of [LacksVariable].
const (
	LacksPidfd = "pidfd"
	LacksLinux = "linux"
)

var _ = func() bool {
	switch os.Getenv(LacksVariable) {
	case LacksPidfd:
		forbidPidfds()
	case LacksLinux:
		proc.Table = proc.Bare(newLikeMac(proc.Table), silent{})
	}
	return true
}()

// forbidPidfds makes the calls fail as on a kernel before 5.1. A test that needs this
// checks that it worked.
func forbidPidfds() {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PIDFD_OPEN, Jt: 3},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PIDFD_SEND_SIGNAL, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_CLONE3, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	_, _, _ = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
}

// likeMac is the portable source, with zombies as macOS shows them: only once all
// threads have ended, and in no session.
type likeMac struct {
	portable.Source
	linux tree.Table
}

func newLikeMac(linux tree.Table) likeMac {
	return likeMac{linux: linux, Source: portable.Source{Start: func(pid int) (uint64, error) {
		p, err := tree.Lookup(linux, pid)
		return p.Start, err
	}}}
}

func (m likeMac) Read(pid int) (tree.Info, error) {
	p, err := m.Source.Read(pid)
	if err != nil || !p.Ended {
		return p, err
	}
	now, err := tree.Lookup(m.linux, pid)
	p.Ended, p.SID = now.Ended, 0
	return p, err
}

type silent struct{}

func (silent) Notify(int, proc.Note, chan<- struct{}) (func(), error) {
	return nil, errors.ErrUnsupported
}
