package sys

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// SeesPeers reports whether [ListSockets] works here. gVisor, for one, does not answer it.
var SeesPeers = sync.OnceValue(func() bool {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true // so is every usual kernel, and ListSockets will tell what is wrong
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	var st unix.Stat_t
	_ = unix.Fstat(pair[0], &st) // it is open
	all, err := ListSockets()
	return err != nil || all[SocketInode(st.Ino)].Peer != 0
})

// AcceptedSockets is what /proc/net tells where [SeesPeers] is false: which sockets came from
// accept, but not who has their other ends.
func AcceptedSockets() map[SocketInode]bool {
	type end struct {
		address string
		inode   SocketInode
	}
	var connected []end
	listens := map[string]bool{}
	note := func(address, number string, listening bool) {
		inode, _ := strconv.ParseUint(number, 10, 32) // the kernel wrote it
		if listening {
			listens[address] = true
		} else {
			connected = append(connected, end{address, SocketInode(inode)})
		}
	}
	const established, listen, acceptsConnections = "01", "0A", "00010000"
	for _, row := range netRows(10, "tcp", "tcp6") {
		if state := row[3]; state == established || state == listen {
			note("port "+row[1][strings.IndexByte(row[1], ':')+1:], row[9], state == listen)
		}
	}
	for _, row := range netRows(8, "unix") { // one without a name has a column less
		note(strings.Join(row[7:], " "), row[6], row[3] == acceptsConnections)
	}
	accepted := map[SocketInode]bool{}
	for _, e := range connected {
		accepted[e.inode] = listens[e.address]
	}
	return accepted
}

// netRows returns the rows of tables in /proc/net that have at least so many columns.
func netRows(columns int, tables ...string) (rows [][]string) {
	for _, table := range tables {
		data, _ := os.ReadFile("/proc/net/" + table) // a family may be missing
		_, body, _ := strings.Cut(string(data), "\n")
		for line := range strings.Lines(body) {
			if row := strings.Fields(line); len(row) >= columns {
				rows = append(rows, row)
			}
		}
	}
	return rows
}
