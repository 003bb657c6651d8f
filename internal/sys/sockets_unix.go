//go:build unix

package sys

import "golang.org/x/sys/unix"

// IsSocket reports whether a descriptor is open, and is a socket.
func IsSocket(fd int) bool {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return err == nil && st.Mode&unix.S_IFMT == unix.S_IFSOCK
}
