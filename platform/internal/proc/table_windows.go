package proc

import (
	"errors"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Table is this machine's processes.
var Table tree.Table = &nt{scanner: tree.Scanner{Read: readCensus}}

// nt has no groups and no sessions, so both are 0 in every reading. Start is the
// creation time in ticks, which is stamped once and never adjusted.
type nt struct{ scanner tree.Scanner }

// tick is the unit of all times.
const tick = 100 * time.Nanosecond

func (t *nt) Scan() (*tree.Census, error)                   { return t.scanner.Scan() }
func (t *nt) Glance([]int, bool, int) (*tree.Census, error) { return t.Scan() }

func (*nt) Adopts() bool         { return false }
func (*nt) Lineage() []tree.Info { return lineage() }
func (*nt) KillGroup(int) error  { return errors.ErrUnsupported }
func (*nt) Newest() int          { return 0 }

// Variable is not read: the marker is proof only together with a session or an adopting parent,
// and Windows has neither.
func (*nt) Variable(int, string) string { return "" }

// consoleHost serves a console and ends with its last user. It is no member of a tree:
// it would pass for an orphan after every exit, and a spared process may need it.
const consoleHost = "conhost"

func readCensus() (*tree.Census, error) {
	var all []tree.Info
	err := list(func(p tree.Info) {
		if !strings.EqualFold(p.Name, consoleHost) {
			all = append(all, p)
		}
	})
	if err != nil {
		return nil, err
	}
	return tree.NewCensus(0, all), nil
}

// list reads every process in one call, also those that the caller may not open.
func list(visit func(tree.Info)) error {
	var buf []uint64 // for its alignment
	for size := uint32(512 << 10); ; size += size / 4 {
		buf = make([]uint64, size/8)
		err := windows.NtQuerySystemInformation(windows.SystemProcessInformation, unsafe.Pointer(&buf[0]), uint32(8*len(buf)), &size)
		if err == nil {
			break
		}
		if !errors.Is(err, windows.STATUS_INFO_LENGTH_MISMATCH) {
			return os.NewSyscallError("NtQuerySystemInformation", err)
		}
		size = max(size, uint32(8*len(buf)))
	}
	for at := unsafe.Pointer(&buf[0]); ; {
		p := (*windows.SYSTEM_PROCESS_INFORMATION)(at)
		visit(tree.Info{
			Identity: events.Identity{PID: int(p.UniqueProcessID), Start: uint64(p.CreateTime)},
			PPID:     int(p.InheritedFromUniqueProcessID),
			Name:     shortName(text(&p.ImageName)),
			Ended:    p.NumberOfThreads == 0,
			Memory:   uint64(p.WorkingSetSize),
			CPU:      time.Duration(p.UserTime+p.KernelTime) * tick,
		})
		if p.NextEntryOffset == 0 {
			return nil
		}
		at = unsafe.Add(at, p.NextEntryOffset)
	}
}

// listed finds one process in the listing.
func listed(pid int) (found tree.Info, err error) {
	err = list(func(p tree.Info) {
		if p.PID == pid {
			found = p
		}
	})
	if err == nil && found.PID == 0 {
		err = tree.ErrGone
	}
	return found, err
}

func text(s *windows.NTUnicodeString) string {
	return windows.UTF16ToString(unsafe.Slice(s.Buffer, s.Length/2))
}

// shortName drops the folder and ".exe", so that a program has one name on all systems.
func shortName(path string) string {
	name := path[strings.LastIndexByte(path, '\\')+1:]
	if stem := len(name) - len(".exe"); stem > 0 && strings.EqualFold(name[stem:], ".exe") {
		return name[:stem]
	}
	return name
}
