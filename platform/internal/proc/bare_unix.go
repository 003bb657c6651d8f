//go:build unix

package proc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// rereads is how often a process that exists but cannot be read is tried, a
// millisecond apart. A kernel may list it nowhere while it becomes a zombie.
const rereads = 20

// Source reads the processes of a Unix.
type Source interface {
	// Read may fail in any way for a process that is gone.
	Read(pid int) (tree.Info, error)
	// List need not fill in memory and processor time.
	List() ([]tree.Info, error)
	Program(pid int) tree.Program
	Environ(pid int) []string
}

// Notifier announces what processes do.
type Notifier interface {
	// Notify sends on c, without blocking, when the process does as the note says. It
	// may send for no reason too.
	Notify(pid int, note Note, c chan<- struct{}) (stop func(), err error)
}

// Note is something that a [Notifier] announces.
type Note uint8

// The notes.
const (
	NoteExit Note = iota
	NoteFork
)

// bare is the table of a Unix that has only pids: no pidfd, subreaper or cgroup.
type bare struct {
	source   Source
	notifier Notifier
	scanner  tree.Scanner
}

// Bare returns the table of a Unix that has only pids.
func Bare(source Source, notifier Notifier) tree.Table { return newBare(source, notifier) }

func newBare(source Source, notifier Notifier) *bare {
	t := &bare{source: source, notifier: notifier}
	t.scanner.Read = func() (*tree.Census, error) {
		all, err := source.List()
		return tree.NewCensus(0, all), err
	}
	return t
}

func (*bare) Adopts() bool                   { return false }
func (*bare) Box(string) tree.Box            { return nil }
func (*bare) Newest() int                    { return 0 }
func (*bare) Lineage() []tree.Info           { return lineage() }
func (t *bare) Program(pid int) tree.Program { return t.source.Program(pid) }
func (t *bare) Scan() (*tree.Census, error)  { return t.scanner.Scan() }

func (t *bare) Glance([]int, bool, int) (*tree.Census, error) { return t.Scan() }

func (t *bare) Footprint(pid int) uint64 {
	if reader, ok := t.source.(tree.Footprinter); ok {
		return reader.Footprint(pid)
	}
	return 0
}

func (t *bare) Variable(pid int, name string) string {
	for _, entry := range t.source.Environ(pid) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// KillGroup fails with [tree.ErrDenied] on macOS if only zombies are left in the
// group. The ladder then goes on by pid, where a zombie is no target.
func (*bare) KillGroup(pgid int) error { return killGroup(pgid) }

// Pin takes only the kernel's refusal of a signal as proof that a process is gone.
func (t *bare) Pin(pid int) (tree.Handle, error) {
	if pid <= 0 {
		return nil, tree.ErrGone
	}
	for try := 1; ; try++ {
		info, err := t.source.Read(pid)
		switch {
		case err == nil:
			return bareHandle{t, info}, nil
		case errors.Is(unix.Kill(pid, 0), unix.ESRCH):
			return nil, tree.ErrGone
		case try == rereads:
			return nil, fmt.Errorf("pid %d exists, but cannot be read: %s", pid, err.Error())
		}
		time.Sleep(time.Millisecond)
	}
}

func (t *bare) NotifyForks(pid int, c chan<- struct{}) (stop func()) {
	stop, err := t.notifier.Notify(pid, NoteFork, c)
	if err != nil {
		return func() {} // the regular samples remain
	}
	return stop
}

type bareHandle struct {
	table *bare
	info  tree.Info
}

func (h bareHandle) Info() tree.Info                { return h.info }
func (h bareHandle) Signal(sig events.Signal) error { return kill(h.info.PID, sig) }
func (bareHandle) Close()                           {}

// Await reads the process after any announcement, which comes before it is a zombie.
func (h bareHandle) Await(ctx context.Context) error {
	exiting := make(chan struct{}, 1)
	if stop, err := h.table.notifier.Notify(h.info.PID, NoteExit, exiting); err == nil {
		defer stop()
		// The pid may have changed hands before the notifier took hold of it.
		if p, err := tree.Reread(h.table, h.info.Identity); err == nil && !p.Ended && !p.Exiting {
			select {
			case <-exiting:
			case <-ctx.Done():
			}
		}
	}
	return pollUntilEnded(ctx, h.table, h.info.Identity)
}
