// Package caller is a wrapper's view of whoever started it: who the client is,
// when it ends, which signals it sends, and a stderr that it may never read.
package caller

import (
	"cmp"
	"context"
	"os"
	"strconv"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/naming"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/relay"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

const maxLaunchers = 8

// Lineage is the processes above this one, from its parent up to the client.
type Lineage []ancestor

type ancestor struct {
	events.Process
	end relay.Departure // what its end means
}

// Find returns the lineage. A process whose stdin is the very pipe or socket
// that we read only handed it down, so it is a launcher and the client is above
// it. Where that cannot be seen, the parent might be either. The lineage is
// empty in a container whose client is outside.
func Find() Lineage {
	var lineage Lineage
	process, err := platform.Parent()
	for err == nil && process.PID > 0 && len(lineage) < maxLaunchers {
		shares, known := sharesStdin(process.PID)
		if known && !shares {
			return append(lineage, ancestor{process, relay.ClientEnded})
		}
		if process.PID == 1 && shares {
			return nil
		}
		lineage = append(lineage, ancestor{process, relay.LauncherEnded})
		if !known {
			break
		}
		process, err = parentOf(process)
	}
	return lineage
}

func parentOf(child events.Process) (events.Process, error) {
	info, err := platform.Reread(platform.Local(), child.Identity)
	if err != nil {
		return events.Process{}, err
	}
	parent, err := platform.Lookup(platform.Local(), info.PPID)
	return parent.Process(), err
}

func sharesStdin(pid int) (shares, known bool) {
	ours, err := os.Stdin.Stat()
	if err != nil {
		return false, false
	}
	if ours.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return false, true // with a terminal or a file, the parent is all the client there is
	}
	theirs, err := os.Stat("/proc/" + strconv.Itoa(pid) + "/fd/0")
	return err == nil && os.SameFile(ours, theirs), err == nil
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

// Departures reports the end of each of the processes, until ctx ends.
func (l Lineage) Departures(ctx context.Context) <-chan relay.Departure {
	departures := make(chan relay.Departure, len(l))
	for _, a := range l {
		go func() {
			if platform.Await(ctx, a.Identity) == nil {
				departures <- a.end
			}
		}()
	}
	return departures
}
