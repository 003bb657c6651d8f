package proc

import (
	"cmp"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
)

// Place says where the caller's pids are valid.
func Place() (events.Place, error) {
	// Not kern.boottime, which moves with the clock.
	boot, err := unix.Sysctl("kern.bootsessionuuid")
	if err != nil {
		return events.Place{}, fmt.Errorf("read kern.bootsessionuuid: %w", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return events.Place{}, err
	}
	// A Mac's name changes with the network it is on, so it serves only in a sandbox
	// that withholds the hardware's id.
	return events.Place{Host: host, Machine: machineID(cmp.Or(hostUUID(), host)), Boot: boot}, nil
}

func hostUUID() string {
	var id [16]byte
	wait := unix.Timespec{Sec: 1}
	//nolint:staticcheck // without cgo, gethostuuid has no other way in
	_, _, errno := unix.Syscall(unix.SYS_GETHOSTUUID, uintptr(unsafe.Pointer(&id)), uintptr(unsafe.Pointer(&wait)), 0)
	if errno != 0 {
		return ""
	}
	return string(id[:])
}

// Uptime is the time since boot, sleep included.
func Uptime() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &ts) // every macOS that Go supports has it
	return time.Duration(ts.Nano())
}
