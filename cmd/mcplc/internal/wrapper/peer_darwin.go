package wrapper

import "golang.org/x/sys/unix"

// stdinPeer returns the process that last used the other end of stdin, or 0 unless that
// is a connected socket.
func stdinPeer() int {
	pid, err := unix.GetsockoptInt(0, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	if err != nil {
		return 0
	}
	return pid
}
