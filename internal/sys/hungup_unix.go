//go:build unix

package sys

import (
	"os"

	"golang.org/x/sys/unix"
)

// HungUp reports whether the writer of a pipe or socket has closed it, however much is unread.
func HungUp(f *os.File) (closed bool) {
	_ = control(f, func(fd int) { // it is not open, then
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN | halfClosed}}
		_, err := unix.Poll(fds, 0)
		closed = err == nil && fds[0].Revents&(unix.POLLHUP|halfClosed) != 0
	})
	return closed
}

func control(f *os.File, use func(fd int)) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Control(func(fd uintptr) { use(int(fd)) })
}
