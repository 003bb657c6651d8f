//go:build unix

package platform

import "golang.org/x/sys/unix"

// maxLeftover is the most that a pipe holds by default, and so all that a tree can
// have left in it. It keeps a spared writer from holding Finish up.
const maxLeftover = 1 << 20

// drain moves what is in the pipe to memory, without waiting, and closes it.
func (o *output) drain() {
	o.finished = true
	if conn, err := o.pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { // fails if the reader has closed it
			var buf [4096]byte
			for o.leftover.Len() < maxLeftover {
				n, _ := unix.Read(int(fd), buf[:])
				if n <= 0 {
					return
				}
				o.leftover.Write(buf[:n])
			}
		})
	}
	_ = o.Close()
}
