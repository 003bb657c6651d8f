package wrapper

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/naming"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

const maxLaunchers = 8

// Lineage is the processes above this one, from its parent up to the client.
type Lineage []ancestor

type ancestor struct {
	events.Process
	end Departure // what its end means
}

// FindLineage returns the lineage: the launchers that only handed their stdin down, and
// the process above them. It is empty in a container whose client is outside.
func FindLineage() Lineage {
	var lineage Lineage
	process, err := platform.Parent()
	if found := upTo(stdinPeer(), process, parentOf); err == nil && found != nil {
		return found
	}
	for err == nil && process.PID > 0 && len(lineage) < maxLaunchers {
		switch tieOf(process.PID) {
		case feeds:
			return append(lineage, ancestor{process, ClientEnded})
		case unclear:
			return append(lineage, ancestor{process, LauncherEnded})
		case handsDown:
			if process.PID == 1 {
				return nil
			}
			lineage = append(lineage, ancestor{process, LauncherEnded})
		}
		process, err = parentOf(process)
	}
	return lineage
}

// upTo returns the lineage that ends with the client of that pid, or nil if none does.
func upTo(client int, process events.Process, parentOf func(events.Process) (events.Process, error)) (lineage Lineage) {
	for err := error(nil); client > 0 && err == nil && len(lineage) < maxLaunchers; process, err = parentOf(process) {
		if process.PID == client {
			return append(lineage, ancestor{process, ClientEnded})
		}
		lineage = append(lineage, ancestor{process, LauncherEnded})
	}
	return nil
}

func parentOf(child events.Process) (events.Process, error) {
	info, err := platform.Reread(platform.Local(), child.Identity)
	if err != nil {
		return events.Process{}, err
	}
	parent, err := platform.Lookup(platform.Local(), info.PPID)
	return parent.Process(), err
}

// Dying reports whether the client has begun to exit. Its pipes close before its end is announced.
func (l Lineage) Dying() bool {
	if len(l) == 0 || l[len(l)-1].end != ClientEnded {
		return false
	}
	info, err := platform.Reread(platform.Local(), l[len(l)-1].Identity)
	return errors.Is(err, platform.ErrGone) || info.Ended || info.Exiting || lostMainThread(info.PID)
}

// lostMainThread covers the moment when only the last of a dying process's other
// threads is left, which is the one that closes its files.
func lostMainThread(pid int) bool {
	if runtime.GOOS != "linux" || pid == 0 {
		return false
	}
	_, err := os.Readlink("/proc/" + strconv.Itoa(pid) + "/exe")
	return errors.Is(err, fs.ErrNotExist)
}

// Name is what a person would call the client, or "" if there is none to see.
func (l Lineage) Name() string {
	if len(l) == 0 {
		return ""
	}
	client := l[len(l)-1]
	words, _ := platform.CommandLine(client.PID) // its short name will do instead
	return cmp.Or(naming.Program(words), client.Name)
}

// PID is the client's, or 0 if there is none to see.
func (l Lineage) PID() int {
	if len(l) == 0 {
		return 0
	}
	return l[len(l)-1].PID
}

// Departures reports the end of each of the processes, until ctx ends.
func (l Lineage) Departures(ctx context.Context) <-chan Departure {
	departures := make(chan Departure, len(l))
	for _, a := range l {
		go func() {
			err := platform.Await(ctx, a.Identity)
			if err == nil {
				departures <- a.end
			}
		}()
	}
	return departures
}

// tie is what a process above this one has to do with our stdin.
type tie uint8

const (
	unclear   tie = iota // nothing that can be seen, which is the rule outside Linux
	handsDown            // it is that process's stdin too
	feeds                // it is the client
)

func tieOf(pid int) tie {
	ours, err := os.Stdin.Stat()
	if err != nil {
		return unclear
	}
	if ours.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return feeds // with a terminal or a file, the parent is all the client there is
	}
	descriptors := "/proc/" + strconv.Itoa(pid) + "/fd/"
	// Reading the links, unlike a stat, cannot hang on somebody's network file.
	name, _ := os.Readlink("/proc/self/fd/0")
	theirs, err := os.Readlink(descriptors + "0")
	switch {
	case err != nil:
		return unclear
	case theirs == name:
		return handsDown
	case ours.Mode()&os.ModeSocket != 0, holds(descriptors, name):
		return feeds // a socket's other end is another file, but no shell sets one up
	}
	return unclear // as the shell of a pipeline
}

// holds reports whether a process has either end of a pipe open.
func holds(descriptors, pipe string) bool {
	dir, err := os.Open(descriptors)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // what was read will do
	// A client may have thousands, and ours is among its newest.
	for _, name := range slices.Backward(names) {
		if file, err := os.Readlink(descriptors + name); err == nil && file == pipe {
			return true
		}
	}
	return false
}
