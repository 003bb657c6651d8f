//go:build !darwin

package catalogue

import (
	"runtime"

	"github.com/shirou/gopsutil/v3/net"
)

// SeesPorts is whether [Port] can tell anything on this system.
const SeesPorts = runtime.GOOS == "linux" || runtime.GOOS == "windows"

func portOf(pid int) int {
	connectionsOf := net.ConnectionsPidWithoutUids // which only Linux has
	if runtime.GOOS == "windows" {
		connectionsOf = net.ConnectionsPid
	}
	connections, _ := connectionsOf("tcp", int32(pid)) // it may have ended
	for _, c := range connections {
		if c.Status == "LISTEN" {
			return int(c.Laddr.Port)
		}
	}
	return 0
}
