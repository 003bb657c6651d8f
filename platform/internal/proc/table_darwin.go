package proc

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Table is this machine's processes.
var Table = Bare(darwin{}, &kqueue{})

// From sys/proc.h and sys/proc_info.h.
const (
	stateZombie    = 5      // SZOMB
	flagExiting    = 0x2000 // P_WEXIT
	callPIDInfo    = 2      // PROC_INFO_CALL_PIDINFO
	callPIDRusage  = 9      // PROC_INFO_CALL_PIDRUSAGE
	flavorTaskInfo = 4      // PROC_PIDTASKINFO
)

// darwin reads sysctl by hand: without cgo, gopsutil would run ps.
type darwin struct{}

func (darwin) Read(pid int) (tree.Info, error) {
	k, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return tree.Info{}, err
	}
	p := infoOf(k)
	var task [taskInfoSize]byte
	//nolint:staticcheck // without cgo, libproc's only call has no other way in
	n, _, errno := unix.Syscall6(unix.SYS_PROC_INFO, callPIDInfo, uintptr(pid), flavorTaskInfo, 0, uintptr(unsafe.Pointer(&task)), taskInfoSize)
	if errno == 0 && n == taskInfoSize { // not for a zombie or another user's process
		p.Memory, p.CPU = parseTaskInfo(task, tickRate())
	}
	return p, nil
}

// Footprint is what Activity Monitor shows: private pages, the compressed ones included.
func (darwin) Footprint(pid int) uint64 {
	var usage struct { // rusage_info_v0, which is flavor 0
		_         [9]uint64
		footprint uint64
		_         [2]uint64
	}
	//nolint:staticcheck // as in Read
	_, _, _ = unix.Syscall6(unix.SYS_PROC_INFO, callPIDRusage, uintptr(pid), 0, 0, uintptr(unsafe.Pointer(&usage)), 0)
	return usage.footprint
}

var tickRate = sync.OnceValue(func() uint64 {
	hertz, _ := unix.SysctlUint64("hw.tbfrequency") // 0 leaves processor time out
	return hertz
})

func (darwin) List() ([]tree.Info, error) {
	procs, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]tree.Info, 0, len(procs))
	for i := range procs {
		if procs[i].Proc.P_pid > 0 {
			all = append(all, infoOf(&procs[i]))
		}
	}
	return all, err
}

// infoOf takes the start time as the kernel noted it at the fork, in microseconds of
// the wall clock. Neither a clock step nor an exec changes it afterwards.
func infoOf(k *unix.KinfoProc) tree.Info {
	pid, ended := int(k.Proc.P_pid), k.Proc.P_stat == stateZombie
	sid, _ := unix.Getsid(pid) // a zombie has none
	return tree.Info{
		Identity: events.Identity{PID: pid, Start: uint64(k.Proc.P_starttime.Nano() / 1000)},
		PPID:     int(k.Eproc.Ppid),
		PGID:     int(k.Eproc.Pgid),
		SID:      max(sid, 0),
		Name:     unix.ByteSliceToString(k.Proc.P_comm[:]),
		Ended:    ended,
		Exiting:  ended || k.Proc.P_flag&flagExiting != 0,
	}
}

func (darwin) Program(pid int) tree.Program {
	program, _ := readProcArgs(pid)
	return program
}

// Environ is empty for Apple's own restricted programs, such as /bin/sh.
func (darwin) Environ(pid int) []string {
	_, env := readProcArgs(pid)
	return env
}

func readProcArgs(pid int) (tree.Program, []string) {
	raw, _ := unix.SysctlRaw("kern.procargs2", pid) // another user's is unreadable
	return parseProcArgs(raw)
}
