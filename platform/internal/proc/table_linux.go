package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Table is this machine's processes.
var Table tree.Table = newLinux()

// linux reads /proc by hand, which is several times faster than through a library
// and gives start times that no clock step moves.
type linux struct {
	scanner tree.Scanner

	mu sync.Mutex
	// recent is the last scan, and probes counts the pids tried one by one, both
	// within the window that ends at until.
	recent *tree.Census
	probes int
	until  time.Time
}

func newLinux() *linux {
	t := &linux{}
	t.scanner.Read = t.readAll
	return t
}

// hasSubreapers is false in old versions of gVisor. A keeper then watches, as on macOS.
var hasSubreapers = sync.OnceValue(func() bool {
	var set int32
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&set)), 0)
	return errno == 0
})

func (*linux) Adopts() bool             { return hasSubreapers() }
func (*linux) Lineage() []tree.Info     { return lineage() }
func (*linux) KillGroup(pgid int) error { return killGroup(pgid) }

func (*linux) Newest() int {
	var buf [128]byte
	line, _ := readOnce("/proc/loadavg", buf[:]) // 0 is the answer if it cannot be read
	line = bytes.TrimSpace(line)
	pid, _ := strconv.Atoi(string(line[bytes.LastIndexByte(line, ' ')+1:]))
	return pid
}

func (*linux) Variable(pid int, name string) string {
	prefix := []byte(name + "=")
	for entry := range bytes.SplitSeq(readWhole(procPath(pid, "environ")), []byte{0}) {
		if value, ok := bytes.CutPrefix(entry, prefix); ok {
			return string(value)
		}
	}
	return ""
}

func (*linux) Program(pid int) (p tree.Program) {
	path, _ := os.Readlink(procPath(pid, "exe")) // another user's is unreadable
	p.Path = strings.TrimSuffix(path, " (deleted)")
	if args := readWhole(procPath(pid, "cmdline")); len(args) > 0 {
		p.Args = strings.Split(strings.TrimRight(string(args), "\x00"), "\x00")
	}
	return p
}

// Footprint is the proportional set size: each page, divided among all that map it.
func (*linux) Footprint(pid int) uint64 {
	_, rest, _ := bytes.Cut(readWhole(procPath(pid, "smaps_rollup")), []byte("\nPss:"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.ParseUint(string(bytes.TrimSpace(number)), 10, 64) // another user's is unreadable
	return kib << 10
}
