//go:build unix

package safefile

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// copyAccess gives temp the owner, mode and extended attributes of target.
func copyAccess(target string, temp *os.File) error {
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		if stat.Nlink > 1 {
			return errors.New("it has a second hard link, which an atomic write would cut; make that a symlink")
		}
		var now unix.Stat_t
		if err := unix.Fstat(int(temp.Fd()), &now); err != nil || now.Uid != stat.Uid || now.Gid != stat.Gid {
			if err := temp.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
				return fmt.Errorf("cannot keep its owner and group: %w; run this as its owner", errors.Unwrap(err))
			}
		}
	}
	copyAttributes(target, temp)
	return temp.Chmod(info.Mode())
}

// copyAttributes carries over what it may, a Linux ACL included. Many file systems have
// no attributes, and some attributes are the system's alone to set.
func copyAttributes(target string, temp *os.File) {
	buffer := make([]byte, 64<<10)
	size, err := unix.Listxattr(target, buffer)
	if err != nil || size <= 0 {
		return
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if size, err := unix.Getxattr(target, name, buffer); err == nil {
			_ = unix.Fsetxattr(int(temp.Fd()), name, buffer[:size], 0)
		}
	}
}
