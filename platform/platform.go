// Package platform is all that touches the operating system: the identity of
// processes, starting them, finding an instance's tree, and signalling it.
//
// Deprecated: This package is exported only for the engine. It keeps working, but a
// gateway should import package engine.
package platform

import (
	"context"
	"errors"
	"os"
	"runtime"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/proc"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

type (
	// Table is an operating system's processes, real or simulated.
	Table = tree.Table
	// Handle is a process that a [Table] holds on to.
	Handle = tree.Handle
	// Box is a cgroup or a Job Object.
	Box = tree.Box
	// Census is a listing of a [Table].
	Census = tree.Census
	// Info is one reading of a process.
	Info = tree.Info
	// Program is what a process is running.
	Program = tree.Program
	// Claim is what is on record about an instance's processes.
	Claim = tree.Claim
	// Tree is the processes that a [Claim] proves, and the ladder that ends them.
	Tree = tree.Tree
	// Members is a [Tree]'s processes.
	Members = tree.Members
	// Member is one of them.
	Member = tree.Member
)

// The errors of a [Table].
var (
	ErrGone   = tree.ErrGone
	ErrDenied = tree.ErrDenied
	ErrHidden = tree.ErrHidden
)

const (
	// MarkerVariable carries the instance's id in its leader's environment.
	MarkerVariable = tree.MarkerVariable
	// SpareVariable carries the globs that the instance spares there.
	SpareVariable = tree.SpareVariable
	// KillLimit is how long a [Tree] keeps sending SIGKILL before it gives up.
	KillLimit = tree.KillLimit
	// HasSignals is false where a process can only be asked to end by closing its stdin.
	HasSignals = runtime.GOOS != "windows"
)

// Local returns this machine's processes.
func Local() Table { return proc.Table }

// NewCensus indexes a listing for a [Table] to return.
func NewCensus(newest int, all []Info) *Census { return tree.NewCensus(newest, all) }

// NewTree returns the tree that a claim describes. Its owner passes [Leader.Emptied],
// and all others nil.
func NewTree(table Table, claim Claim, emptied <-chan struct{}) *Tree {
	return tree.New(table, claim, emptied)
}

// PartOfBrowser reports whether a program's short name is that of a browser or its helper.
func PartOfBrowser(name string) bool { return tree.PartOfBrowser(name) }

// Lookup reads whichever process has a pid now.
func Lookup(table Table, pid int) (Info, error) { return tree.Lookup(table, pid) }

// Reread reads the process that id names, or fails with [ErrGone].
func Reread(table Table, id events.Identity) (Info, error) { return tree.Reread(table, id) }

// Await returns nil once a process has ended. It need not be the caller's child.
func Await(ctx context.Context, id events.Identity) error { return tree.Await(ctx, proc.Table, id) }

// Collect removes the zombie of a process, if it is the caller's child.
func Collect(id events.Identity) { proc.Collect(id) }

// Place says where the caller's pids are valid.
func Place() (events.Place, error) { return proc.Place() }

// Uptime is the time since boot, which no clock step moves.
func Uptime() time.Duration { return proc.Uptime() }

// Parent returns the caller's parent.
func Parent() (events.Process, error) {
	self, err := tree.Lookup(proc.Table, os.Getpid())
	if err != nil {
		return events.Process{}, err
	}
	parent, err := tree.Lookup(proc.Table, self.PPID)
	if err == nil && parent.Start > self.Start {
		return events.Process{}, ErrGone // Windows keeps a dead parent's pid on record
	}
	return parent.Process(), err
}

// CommandLine returns the arguments of a process, its name first.
func CommandLine(pid int) ([]string, error) {
	if args := proc.Table.Program(pid).Args; len(args) > 0 {
		return args, nil
	}
	return nil, errors.New("cannot read the command line")
}

// awaitWithRetry waits for a process through temporary errors, such as running out of
// descriptors, and reports whether it ended before ctx did.
func awaitWithRetry(ctx context.Context, id events.Identity) bool {
	for {
		if err := Await(ctx, id); err == nil {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Watch returns a channel that gets an unknown status once a process has ended, for
// one that somebody else waits for. It gives up when ctx ends.
func Watch(ctx context.Context, id events.Identity) <-chan Status {
	exited := make(chan Status, 1)
	go func() {
		ended := awaitWithRetry(ctx, id)
		if ended {
			exited <- Status{}
		}
	}()
	return exited
}
