package doctor

import (
	"os"
	"strings"

	"github.com/mcplc/mcplc/internal/sys"
)

// kernelLacks are those of a sandbox such as gVisor.
func kernelLacks() []lack {
	_, err := os.Stat("/proc/self/smaps_rollup")
	return []lack{
		{!sys.SeesPeers(), "a socket's other end cannot be seen, so a daemon stays while it has any connection, and a leak whose stdin is a socket is not found"},
		{!countsFaults(), "a kill for lack of memory is not told from any other"}, // a kernel without the one count has not the other
		{err != nil, "shared pages count for each process, so --max-memory is reached sooner"},
		{!countsFaults(), "a process that forks and exits again and again can be missed if its keeper is stopped, or something is spared"},
	}
}

// countsFaults reports whether /proc counts page faults, by which a scan notices that a keeper
// has collected a child.
func countsFaults() bool {
	const minorFaults = 7                     // after the name
	stat, _ := os.ReadFile("/proc/self/stat") // a missing /proc is a finding
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	return len(fields) <= minorFaults || fields[minorFaults] != "0"
}
