//go:build unix

// Package portable reads processes through gopsutil, on a Unix that has no reader of
// its own. It stands apart so that no other system pays for gopsutil's start-up.
package portable

import (
	"errors"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Source reads processes.
type Source struct {
	// Start returns a process's start time in a form that never changes. The one from
	// gopsutil will not do as identity: it is rounded, and moves with the clock.
	Start func(pid int) (uint64, error)
}

// Read takes several calls, and fails unless they were all about one process.
func (s Source) Read(pid int) (tree.Info, error) {
	start, err := s.Start(pid)
	if err != nil {
		return tree.Info{}, err
	}
	info, err := readParentGroupSession(pid)
	if err != nil {
		return tree.Info{}, err
	}
	p := &process.Process{Pid: int32(pid)}
	status, err := p.Status()
	if err != nil {
		return tree.Info{}, err
	}
	info.Start, info.Ended = start, slices.Contains(status, process.Zombie)
	info.Exiting = info.Ended
	info.Name, _ = p.Name() // it is only shown and matched
	if memory, err := p.MemoryInfo(); err == nil {
		info.Memory = memory.RSS
	}
	if times, err := p.Times(); err == nil {
		info.CPU = time.Duration((times.User + times.System) * float64(time.Second))
	}
	if again, err := s.Start(pid); err != nil || again != start {
		return tree.Info{}, errors.New("it ended while it was being read")
	}
	return info, nil
}

// readParentGroupSession reads a process's parent, group and session. A zombie may have only the first.
func readParentGroupSession(pid int) (tree.Info, error) {
	ppid, err := (&process.Process{Pid: int32(pid)}).Ppid()
	pgid, _ := unix.Getpgid(pid)
	sid, _ := unix.Getsid(pid)
	return tree.Info{Identity: events.Identity{PID: pid}, PPID: int(ppid), PGID: max(pgid, 0), SID: max(sid, 0)}, err
}

// List reads every process's identity, parent, group and session.
func (s Source) List() ([]tree.Info, error) {
	pids, err := process.Pids()
	if err != nil {
		return nil, err
	}
	// gopsutil hides some failures behind an empty list, which would pass for an empty tree.
	if !slices.Contains(pids, int32(unix.Getpid())) {
		return nil, errors.New("the list of processes is incomplete")
	}
	var all []tree.Info
	for _, pid := range pids {
		info, err := readParentGroupSession(int(pid))
		if err == nil {
			info.Start, err = s.Start(int(pid))
		}
		if err == nil && pid > 0 {
			all = append(all, info)
		}
	}
	return all, nil
}

// Program returns as much as can be read.
func (Source) Program(pid int) (program tree.Program) {
	p := &process.Process{Pid: int32(pid)}
	program.Path, _ = p.Exe()
	program.Args, _ = p.CmdlineSlice()
	return program
}

// Environ returns nothing if the environment cannot be read.
func (Source) Environ(pid int) []string {
	env, _ := (&process.Process{Pid: int32(pid)}).Environ()
	return env
}
