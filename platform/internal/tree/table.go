// Package tree decides which processes belong to an instance, and ends them. It
// sees the operating system only through a [Table], so the same rules hold on every
// system, in the keeper, and in a simulation.
package tree

import (
	"context"
	"errors"
	"time"

	"github.com/mcplc/mcplc/events"
)

// The errors of a [Table]. Any other means that it could not tell, which is never
// taken to mean that a process is gone.
var (
	ErrGone   = errors.New("no such process")
	ErrDenied = errors.New("not permitted to signal the process")
)

// Info is one reading of a process.
type Info struct {
	events.Identity
	PPID, PGID, SID int
	Name            string
	// Ended is true of a zombie: it holds its pid, group and sid, but never runs again.
	Ended bool
	// Exiting is true from the moment the process began to exit, where that shows.
	Exiting bool
	Memory  uint64
	CPU     time.Duration
	// ChildCPU is the time of the children that it has collected, where that shows.
	ChildCPU time.Duration
	// Waited grows whenever the process collects a child that has ended, where that shows.
	Waited uint64
	// Coalition is that of [events.Process]. Version names the process until its next exec,
	// and ParentVersion is what the Version of its first parent was at the fork. Only macOS has them.
	Coalition              uint64
	Version, ParentVersion uint32
}

// Process returns the reading as events list it.
func (i Info) Process() events.Process {
	return events.Process{Identity: i.Identity, Name: i.Name, SID: i.SID, Coalition: i.Coalition}
}

// Program is what a process is running. Either part is empty if it cannot be read.
type Program struct {
	Path string
	Args []string
}

// Table is an operating system's processes.
type Table interface {
	// Pin reads a process afresh and holds on to it, so that what is done through
	// the handle cannot reach a successor to its pid.
	Pin(pid int) (Handle, error)
	// Scan lists every process, in a reading that began after the call.
	Scan() (*Census, error)
	// Glance is a cheap Scan for sampling: it need only list processes that descend
	// from roots or were born after the given pid, and may be slightly out of date.
	// Rooted says that everything of interest descends from roots.
	Glance(roots []int, rooted bool, after int) (*Census, error)
	// Newest returns the pid that was handed out last, or 0 if that is not known.
	Newest() int
	// Variable returns a value from a process's environment, or "".
	Variable(pid int, name string) string
	// Program reads the path before the arguments, so that an exec in between never
	// pairs a new program with old arguments.
	Program(pid int) Program
	// KillGroup sends SIGKILL to a process group.
	KillGroup(pgid int) error
	// Lineage lists the caller and then its ancestors. It is never empty.
	Lineage() []Info
	// Adopts reports whether a keeper inherits its descendants' orphans.
	Adopts() bool
	// Box opens a cgroup or Job Object by name, and returns nil if there is none.
	Box(name string) Box
}

// Handle is a pinned process.
type Handle interface {
	Info() Info
	// Signal returns [errors.ErrUnsupported] for a signal that the system lacks.
	Signal(events.Signal) error
	// Await returns nil once the process has ended.
	Await(context.Context) error
	Close()
}

// Box is a cgroup or a Job Object: the kernel's own list of a tree.
type Box interface {
	// Terms returns what being inside proves, and what being empty shows.
	Terms() (events.Proof, events.Evidence)
	Members() ([]int, error)
	// Kill ends everything inside at once.
	Kill() error
	// OOM reports whether the kernel is known to have killed inside it for memory.
	OOM() bool
	// Release removes the box once the instance is over. What is left inside lives on.
	Release()
}

// MarkerVariable carries the instance's id in the leader's environment.
const MarkerVariable = "MCPLC_INSTANCE"

// Lookup reads a process afresh.
func Lookup(table Table, pid int) (Info, error) {
	h, err := table.Pin(pid)
	if err != nil {
		return Info{}, err
	}
	defer h.Close()
	return h.Info(), nil
}

// errReused is ErrGone where a stranger has the pid now.
var errReused = errors.Join(ErrGone, errors.New("its pid was reused"))

// pinSame pins the process that id names and no other. Every signal and every proof
// passes through here.
func pinSame(table Table, id events.Identity) (Handle, error) {
	if id.PID <= 0 {
		return nil, ErrGone
	}
	h, err := table.Pin(id.PID)
	if err != nil {
		return nil, err
	}
	if !h.Info().Same(id) {
		h.Close()
		return nil, errReused
	}
	return h, nil
}

// Reread reads the process that id names, or fails with [ErrGone].
func Reread(table Table, id events.Identity) (Info, error) {
	h, err := pinSame(table, id)
	if err != nil {
		return Info{}, err
	}
	defer h.Close()
	return h.Info(), nil
}

// Await returns nil once the process that id names has ended.
func Await(ctx context.Context, table Table, id events.Identity) error {
	h, err := pinSame(table, id)
	if errors.Is(err, ErrHidden) {
		h, err = pinHidden(table, id)
	}
	if errors.Is(err, ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer h.Close()
	if h.Info().Ended {
		return nil
	}
	return h.Await(ctx)
}
