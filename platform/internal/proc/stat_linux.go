package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// The fields of /proc/PID/stat, numbered as in proc_pid_stat(5).
const (
	fieldState           = 3
	fieldPPID            = 4
	fieldPGID            = 5
	fieldSID             = 6
	fieldFlags           = 9
	fieldChildFaults     = 11
	fieldUserTime        = 14
	fieldSystemTime      = 15
	fieldChildUserTime   = 16
	fieldChildSystemTime = 17
	fieldThreads         = 20
	fieldStart           = 22
	fieldResident        = 24
	fieldExitSignal      = 38
)

const (
	flagExiting = 0x4                   // PF_EXITING
	tick        = 10 * time.Millisecond // USER_HZ is 100 wherever Go runs
)

func procPath(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

// readOnce reads a small file of /proc in three system calls, where os.ReadFile takes
// twice as many.
func readOnce(path string, buf []byte) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buf)
	return buf[:max(n, 0)], err
}

// readWhole reads a file of any size, without the poller and the stat that os.ReadFile
// spends on it. Unreadable is empty.
func readWhole(path string) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	for data := make([]byte, 0, 4096); ; data = slices.Grow(data, 1024) {
		n, _ := unix.Read(fd, data[len(data):cap(data)])
		if n <= 0 {
			return data
		}
		data = data[:len(data)+n]
	}
}

// errUnseen is [tree.ErrGone] for a process that /proc does not show, and may only hide.
var errUnseen = fmt.Errorf("%w", tree.ErrGone)

// readStat reads a process, without its pidfs inode. A thread counts as gone.
func readStat(pid int) (tree.Info, error) {
	var buf [1024]byte
	line, err := readOnce(procPath(pid, "stat"), buf[:])
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EPERM) && procHidesPIDs() {
		return tree.Info{}, errUnseen
	} else if err != nil {
		return tree.Info{}, fmt.Errorf("read %s: %w", procPath(pid, "stat"), err)
	}
	return parseStat(pid, line)
}

func parseStat(pid int, line []byte) (tree.Info, error) {
	// The name is the process's own choice, parentheses and spaces included.
	begin, end := bytes.IndexByte(line, '('), bytes.LastIndexByte(line, ')')
	if begin < 0 || end < begin {
		return tree.Info{}, fmt.Errorf("%s is malformed", procPath(pid, "stat"))
	}
	var fields [fieldExitSignal + 1][]byte
	rest := bytes.TrimSpace(line[end+1:])
	for i := fieldState; i < len(fields); i++ {
		fields[i], rest, _ = bytes.Cut(rest, []byte{' '})
	}
	if len(fields[fieldExitSignal]) == 0 {
		return tree.Info{}, fmt.Errorf("%s is too short", procPath(pid, "stat"))
	}
	number := func(field int) int64 {
		n, _ := strconv.ParseInt(string(fields[field]), 10, 64) // the kernel wrote it
		return n
	}
	state := string(fields[fieldState])
	// Only a thread has no exit signal, and only a process being removed no threads.
	if number(fieldExitSignal) == -1 || state == "X" || number(fieldThreads) == 0 {
		return tree.Info{}, tree.ErrGone
	}
	// A process whose first thread has ended shows as a zombie while the others run.
	ended := state == "Z" && number(fieldThreads) == 1
	return tree.Info{
		Identity: events.Identity{PID: pid, Start: uint64(number(fieldStart))},
		PPID:     int(number(fieldPPID)),
		PGID:     int(number(fieldPGID)),
		SID:      int(number(fieldSID)),
		Name:     programName(pid, string(line[begin+1:end])),
		Ended:    ended,
		Exiting:  ended || state != "Z" && number(fieldFlags)&flagExiting != 0,
		Memory:   uint64(number(fieldResident)) * uint64(os.Getpagesize()),
		CPU:      time.Duration(number(fieldUserTime)+number(fieldSystemTime)) * tick,
		ChildCPU: time.Duration(number(fieldChildUserTime)+number(fieldChildSystemTime)) * tick,
		// Waiting adds a child's page faults to this, and no forked process runs without one.
		Waited: uint64(number(fieldChildFaults)),
	}, nil
}

// programName mends the name of a program that has named its first thread, as Node does
// since version 24: Linux takes that for the name of the process.
func programName(pid int, name string) string {
	if !strings.HasSuffix(name, "MainThread") {
		return name
	}
	path, err := os.Readlink(procPath(pid, "exe"))
	if err != nil {
		return name
	}
	return filepath.Base(strings.TrimSuffix(path, " (deleted)"))
}
