package proc

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/portable"
)

// Table is this machine's processes.
var Table = Bare(freebsd{portable.Source{Start: startOf}}, &kqueue{})

type freebsd struct{ portable.Source }

// Environ fills a gap in gopsutil.
func (freebsd) Environ(pid int) []string {
	raw, _ := unix.SysctlRaw("kern.proc.env", pid) // another user's is unreadable
	return strings.Split(string(raw), "\x00")
}

// startOf returns the microseconds from boot to a process's start. The kernel adds the
// boot time to them, which every clock step moves, so it is taken off again.
func startOf(pid int) (uint64, error) {
	boot, err := unix.SysctlTimeval("kern.boottime")
	if err != nil {
		return 0, err
	}
	raw, err := unix.SysctlRaw("kern.proc.pid", pid)
	if err != nil {
		return 0, err
	}
	var k process.KinfoProc
	err = binary.Read(bytes.NewReader(raw), binary.NativeEndian, &k)
	if err != nil || len(raw) != binary.Size(k) {
		return 0, errors.New("kern.proc.pid has an unknown layout")
	}
	if again, err := unix.SysctlTimeval("kern.boottime"); err != nil || *again != *boot {
		return 0, errors.New("the clock is being set")
	}
	return uint64(int64(k.Start.Sec)*1e6 + int64(k.Start.Usec) - boot.Nano()/1000), nil
}

// Place says where the caller's pids are valid.
func Place() (events.Place, error) {
	boot, err := unix.SysctlRaw("kern.boot_id")
	if err != nil {
		return events.Place{}, fmt.Errorf("read kern.boot_id, which needs FreeBSD 13: %w", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return events.Place{}, err
	}
	id, _ := unix.Sysctl("kern.hostuuid") // jails often have none, hence the name too
	place := events.Place{Host: host, Machine: machineID(id + host), Boot: hex.EncodeToString(boot)}
	return place, nil
}

// Uptime is the time since boot.
func Uptime() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_UPTIME, &ts) // every FreeBSD that Go supports has it
	return time.Duration(ts.Nano())
}
