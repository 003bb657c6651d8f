package catalogue

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/mcplc/mcplc/events"
)

// Port returns a TCP port on which one of the processes listens, or 0 if none is seen.
func Port(processes []events.Process) int {
	for _, p := range processes {
		if port := portOf(p.PID); port != 0 {
			return port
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
