package sys

import "golang.org/x/sys/unix"

// SecureExec reports whether this executable gained rights when it was started, also by file capabilities.
func SecureExec() bool {
	const atSecure = 23
	vector, _ := unix.Auxv() // without one, the ids decide
	for _, entry := range vector {
		if entry[0] == atSecure {
			return entry[1] != 0
		}
	}
	return unix.Getuid() != unix.Geteuid() || unix.Getgid() != unix.Getegid()
}
