package proc

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// systemPID is the kernel's own process.
const systemPID = 4

// Place says where the caller's pids are valid.
func Place() (events.Place, error) {
	host, err := os.Hostname()
	if err != nil {
		return events.Place{}, err
	}
	boot, err := bootStamp()
	if err != nil {
		return events.Place{}, err
	}
	// Clones share a machine id and strangers may share a name, so it takes both.
	id := machineID()
	return events.Place{Host: host, Machine: digest(id + host), Boot: digest(fmt.Sprint(id, boot))}, nil
}

func digest(s string) string {
	sum := sha256.Sum256([]byte("mcplc " + s))
	return hex.EncodeToString(sum[:8])
}

// machineID returns "" if it cannot be read.
func machineID() string {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `SOFTWARE\Microsoft\Cryptography`, registry.QUERY_VALUE|registry.WOW64_64KEY)
	if err != nil {
		return ""
	}
	defer key.Close()
	id, _, _ := key.GetStringValue("MachineGuid")
	return id
}

// bootStamp is the creation time of the kernel's process. The boot time that Windows
// reports moves with the clock, and serves only where there is no such process.
func bootStamp() (uint64, error) {
	if system, err := listed(systemPID); !errors.Is(err, tree.ErrGone) {
		return system.Start, err
	}
	var day struct { // SYSTEM_TIMEOFDAY_INFORMATION
		boot, _, _, _, moved, _ uint64
	}
	err := windows.NtQuerySystemInformation(windows.SystemTimeOfDayInformation, unsafe.Pointer(&day), uint32(unsafe.Sizeof(day)), nil)
	return day.boot - day.moved, os.NewSyscallError("NtQuerySystemInformation", err)
}

// Uptime is the time since boot, sleep included.
func Uptime() time.Duration { return windows.DurationSinceBoot() }
