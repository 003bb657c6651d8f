package proc

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Table is this machine's processes.
var Table tree.Table = withStreams{newBare(darwin{&listCache{}}, &kqueue{})}

// From sys/proc.h and sys/proc_info_private.h.
const (
	stateZombie     = 5      // SZOMB
	flagExiting     = 0x2000 // P_WEXIT
	callPIDInfo     = 2      // PROC_INFO_CALL_PIDINFO
	callUsage       = 9      // PROC_INFO_CALL_PIDRUSAGE
	flavorVersions  = 17     // PROC_PIDUNIQIDENTIFIERINFO
	flavorCoalition = 20     // PROC_PIDCOALITIONINFO
)

// darwin reads sysctl by hand: without cgo, gopsutil would run ps.
type darwin struct{ cache *listCache }

func (darwin) Read(pid int) (tree.Info, error) {
	k, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return tree.Info{}, err
	}
	p := infoOf(k)
	var usage [usageSize]byte
	if procInfo(callUsage, pid, 0, usage[:]) { // not for another user's process
		p.Memory, p.CPU = parseUsage(usage, tickRate())
	}
	var coalition [coalitionSize]byte
	if procInfo(callPIDInfo, pid, flavorCoalition, coalition[:]) { // not for a zombie
		p.Coalition = parseCoalition(coalition)
	}
	p.Version, p.ParentVersion = versions(pid)
	// A successor's version would prove a stranger's children.
	if again, err := unix.SysctlKinfoProc("kern.proc.pid", pid); err != nil || again.Proc.P_starttime != k.Proc.P_starttime {
		return tree.Info{}, errors.New("it ended while it was being read")
	}
	return p, nil
}

// Footprint is what Activity Monitor shows: private pages, the compressed ones included.
func (darwin) Footprint(pid int) uint64 {
	var usage [usageSize]byte
	procInfo(callUsage, pid, 0, usage[:]) // which leaves zeros if it fails
	footprint, _ := parseUsage(usage, 0)
	return footprint
}

func procInfo(call, pid, flavor int, into []byte) (ok bool) {
	_, err := sys.ProcInfo(call, pid, flavor, 0, into)
	return err == nil
}

// versions returns zeros for a process that is gone.
func versions(pid int) (own, parent uint32) {
	var raw [versionsSize]byte
	procInfo(callPIDInfo, pid, flavorVersions, raw[:])
	return parseVersions(raw)
}

var tickRate = sync.OnceValue(func() uint64 {
	hertz, _ := unix.SysctlUint64("hw.tbfrequency") // 0 leaves processor time out
	return hertz
})

func (d darwin) List() ([]tree.Info, error) {
	procs, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]tree.Info, 0, len(procs))
	for i := range procs {
		if procs[i].Proc.P_pid > 0 {
			all = append(all, infoOf(&procs[i]))
		}
	}
	d.cache.fill(all, func(pid int) uint32 {
		_, parent := versions(pid)
		return parent
	})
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
func (d darwin) Environ(pid int) []string {
	version, _ := versions(pid)
	return d.cache.environ(pid, version, func() []string {
		_, env := readProcArgs(pid)
		return env
	})
}

func readProcArgs(pid int) (tree.Program, []string) {
	raw, _ := unix.SysctlRaw("kern.procargs2", pid) // another user's is unreadable
	return parseProcArgs(raw)
}
