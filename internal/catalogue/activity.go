package catalogue

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/shirou/gopsutil/v3/net"

	"github.com/mcplc/mcplc/events"
)

// Port returns a TCP port on which one of the processes listens, or 0 if none is seen.
func Port(processes []events.Process) int {
	for _, p := range processes {
		connections, _ := net.ConnectionsPidWithoutUids("tcp", int32(p.PID)) // it may have ended
		for _, c := range connections {
			if c.Status == "LISTEN" {
				return int(c.Laddr.Port)
			}
		}
	}
	return 0
}

// SeesThreads is whether [Working] can tell anything on this system.
const SeesThreads = runtime.GOOS == "linux"

// Working reports whether a thread of the processes can run, or waits for a disk.
func Working(processes []events.Process) bool {
	for _, p := range processes {
		threads, _ := filepath.Glob("/proc/" + strconv.Itoa(p.PID) + "/task/*/stat") // the pattern is valid
		for _, thread := range threads {
			stat, _ := os.ReadFile(thread) // it may have ended
			if state := stat[bytes.LastIndexByte(stat, ')')+1:]; len(state) > 1 && (state[1] == 'R' || state[1] == 'D') {
				return true
			}
		}
	}
	return false
}
