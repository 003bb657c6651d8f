//go:build unix

package statedir

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpenShared opens a file for reading, and does not block if it is a named pipe.
func OpenShared(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
}

func open(path string, m mode) (*os.File, error) {
	flags := [...]int{tryShared: os.O_RDONLY, tryExclusive: os.O_RDWR | os.O_CREATE, waitExclusive: os.O_RDWR}
	return os.OpenFile(path, flags[m], 0o600)
}

func lock(f *os.File, m mode) error {
	how := [...]int{
		tryShared:     unix.LOCK_SH | unix.LOCK_NB,
		tryExclusive:  unix.LOCK_EX | unix.LOCK_NB,
		waitExclusive: unix.LOCK_EX,
	}[m]
	for {
		switch err := unix.Flock(int(f.Fd()), how); {
		case errors.Is(err, unix.EWOULDBLOCK):
			return ErrLockHeld
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
}

func unlock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_UN) }

func fileID(f *os.File) (string, error) {
	var st unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &st)
	return fmt.Sprint(st.Dev, st.Ino), err
}

// openBehind opens what a [BehindMark] locks.
func openBehind(dir string, _ mode) (*os.File, error) { return OpenShared(dir) }
