package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// lastCounter saves the search, since nearly all processes asked about share their cgroups.
var lastCounter struct {
	sync.Mutex
	groups, file string
}

// OOMCounter returns the path of a file.
func (*linux) OOMCounter(pid int) string {
	groups := string(readWhole(procPath(pid, "cgroup")))
	lastCounter.Lock()
	defer lastCounter.Unlock()
	if groups == "" {
		return ""
	} else if groups != lastCounter.groups {
		lastCounter.groups, lastCounter.file = groups, findOOMCounter(groups, mountinfo())
	}
	return lastCounter.file
}

// findOOMCounter prefers v1, where the memory controller is if it is listed at all. Under
// v2, a cgroup without that controller counts toward the nearest ancestor that has it.
func findOOMCounter(groups, mounts string) string {
	memory := func(list string) bool { return slices.Contains(strings.Split(list, ","), "memory") }
	for line := range strings.Lines(groups) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 && memory(fields[1]) {
			if dir := cgroupDir(fields[2], mounts, func(kind, options string) bool { return kind == "cgroup" && memory(options) }); dir != "" {
				return dir + "/memory.oom_control"
			}
			return ""
		}
	}
	for dir := findCgroup(groups, mounts); len(dir) > 1; dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir + "/memory.events"); err == nil {
			return dir + "/memory.events"
		}
	}
	return ""
}

// OOMKills needs Linux 4.13.
func (*linux) OOMKills(file string) (kills int, ok bool) {
	kills = numberAfter(file, "\noom_kill ", -1)
	return kills, kills >= 0
}
