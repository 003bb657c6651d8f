//go:build unix

package statedir

import (
	"errors"
	"os"
	"syscall"
)

// Rename is durable once [SyncDir] has returned.
func Rename(from, to string) error { return os.Rename(from, to) }

// SyncDir makes renames durable, on the file systems that need and allow it.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
