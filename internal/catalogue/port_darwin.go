package catalogue

import "github.com/mcplc/mcplc/internal/sys"

// SeesPorts is whether [Port] can tell anything on this system.
const SeesPorts = true

// portOf asks the kernel itself, since gopsutil would run lsof.
func portOf(pid int) int {
	held, _ := sys.DescriptorsOf(pid) // another user's are unreadable
	for _, d := range held {
		if d.Port != 0 {
			return d.Port
		}
	}
	return 0
}
