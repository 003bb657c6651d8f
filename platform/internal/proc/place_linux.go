package proc

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
)

// Place says where the caller's pids are valid.
func Place() (events.Place, error) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return events.Place{}, errors.New("/proc is missing or belongs to another PID namespace; mount this one's there")
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return events.Place{}, explainMissing(err)
	}
	place := events.Place{Boot: strings.TrimSpace(string(boot))}
	place.Host, err = os.Hostname()
	if err != nil {
		return events.Place{}, err
	}
	// Clones share a machine id and strangers may share a name, so it takes both. The
	// id is confidential, hence the hash.
	id, _ := os.ReadFile("/etc/machine-id") // containers often have none
	sum := sha256.Sum256(append(id, "mcplc "+place.Host...))
	place.Machine = hex.EncodeToString(sum[:8])
	var ns unix.Stat_t
	if unix.Stat("/proc/self/ns/pid", &ns) == nil {
		place.Namespace = ns.Ino
	}
	if first, err := readStat(1); err == nil {
		place.Init = first.Start
	}
	return place, nil
}

// Uptime is the time since boot, sleep included.
func Uptime() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts) // every kernel that Go supports has it
	return time.Duration(ts.Nano())
}
