package proc

import (
	"os"
	"strconv"
	"strings"

	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// socketBit keeps the inode of a socket from meeting that of a pipe.
const socketBit tree.StreamID = 1 << 63

// streamAt reads a link of /proc/PID/fd. Both ends of a pipe have one inode.
func streamAt(link string) tree.StreamID {
	target, _ := os.Readlink(link) // it may be closed, or another user's
	kind, number, _ := strings.Cut(strings.TrimSuffix(target, "]"), ":[")
	inode, _ := strconv.ParseUint(number, 10, 63)
	switch kind {
	case "pipe":
		return tree.StreamID(inode)
	case "socket":
		return tree.StreamID(inode) | socketBit
	}
	return 0
}

func (*linux) Streams(pid int) (stdin, stdout tree.StreamID) {
	return streamAt(procPath(pid, "fd/0")), streamAt(procPath(pid, "fd/1"))
}

func (*linux) Writers(pids []int) map[tree.StreamID][]int {
	writers := map[tree.StreamID][]int{}
	sockets, _ := sys.ListSockets() // without them a socket has no writer, and its reader goes with its parent
	for _, pid := range pids {
		entries, _ := os.ReadDir(procPath(pid, "fd")) // it may have ended
		for _, entry := range entries {
			link := procPath(pid, "fd/"+entry.Name())
			stream := streamAt(link)
			if stream&socketBit != 0 {
				peer := tree.StreamID(sockets[sys.SocketInode(stream)].Peer) | socketBit
				writers[peer] = append(writers[peer], pid)
			} else if stream != 0 && openForWriting(link) {
				writers[stream] = append(writers[stream], pid)
			}
		}
	}
	return writers
}

// openForWriting shows in the mode of a descriptor's link.
func openForWriting(link string) bool {
	info, err := os.Lstat(link)
	return err == nil && info.Mode()&0o200 != 0
}
