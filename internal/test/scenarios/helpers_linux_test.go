package scenarios

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// stateOf returns the letter by which /proc tells a process's state, or "" if it is gone.
func stateOf(pid int) string {
	if fields := statOf(pid); len(fields) > 0 {
		return fields[0]
	}
	return ""
}

// parentOf returns 0 for a process that is gone.
func parentOf(pid int) (parent int) {
	if fields := statOf(pid); len(fields) > 1 {
		parent, _ = strconv.Atoi(fields[1])
	}
	return parent
}

// statOf returns the fields of /proc/PID/stat that follow the name.
func statOf(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

// everyProcess includes zombies.
func everyProcess() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// ourChildren includes zombies.
func ourChildren() []int {
	return slices.DeleteFunc(everyProcess(), func(pid int) bool { return parentOf(pid) != os.Getpid() })
}

// aloneInNamespace reports whether there is nothing but the test and its pid 1.
func aloneInNamespace() bool { return len(everyProcess()) == 2 }
