//go:build unix

package segment

import (
	"os"

	"golang.org/x/sys/unix"
)

// openShared does not block if the path is a named pipe.
func openShared(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// abandon releases bbolt's lock, which a leaked memory map would keep for good.
func abandon(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // fails if bbolt has closed the file itself
	file.Close()
}
