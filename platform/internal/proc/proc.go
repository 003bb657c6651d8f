// Package proc is each operating system's process table, and the plain way to start
// a process on it.
package proc

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Status is how a process ended. It is zero if nobody saw that.
type Status struct {
	Code   *int
	Signal events.Signal
}

// Command is a program to start.
type Command struct {
	Path string
	// Args begins with the program's name.
	Args []string
	Env  []string
	Dir  string
	// Attached leaves it in the caller's session and process group, or on its console.
	Attached bool `cbor:",omitempty"`
}

// lineage is read once: a process that loses its parent gains no new ancestor.
var lineage = sync.OnceValue(func() []tree.Info { return ancestry(Table) })

func ancestry(table tree.Table) []tree.Info {
	self, err := tree.Lookup(table, os.Getpid())
	if err != nil {
		return []tree.Info{{Identity: events.Identity{PID: os.Getpid()}}}
	}
	all := []tree.Info{self}
	seen := map[int]bool{0: true, self.PID: true}
	for p := self; !seen[p.PPID]; all = append(all, p) {
		seen[p.PPID] = true
		parent, err := tree.Lookup(table, p.PPID)
		if err != nil || parent.Start > p.Start {
			break
		}
		p = parent
	}
	return all
}

// pollUntilEnded waits where the system cannot announce an exit.
func pollUntilEnded(ctx context.Context, table tree.Table, id events.Identity) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if p, err := tree.Reread(table, id); errors.Is(err, tree.ErrGone) || err == nil && p.Ended {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
