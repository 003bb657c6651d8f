// Package safefile replaces a file that another program owns, and loses nothing.
package safefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mcplc/mcplc/internal/atomicfile"
)

// ErrChanged means that someone else wrote to the file since it was read.
var ErrChanged = errors.New("another program wrote to it meanwhile; close the client and try again")

// Replace puts after in the place of before, atomically, and returns the
// path of a copy of before in the folder backups. A symlink stays, and so do the
// file's owner and permissions.
func Replace(path string, before, after []byte, backups string) (backup string, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file; name the client's own file")
	}
	target, err := resolve(path)
	if err != nil {
		return "", err
	}
	err = atomicfile.WriteFunc(target, func(temp *os.File) error {
		if err := copyAccess(target, temp); err != nil {
			return err
		}
		if _, err := temp.Write(after); err != nil {
			return err
		}
		if backup, err = backUp(backups, target, before); err != nil {
			return fmt.Errorf("cannot keep a backup: %w", err)
		}
		// Clients take no lock, so compare the file last, once the slow sync is done.
		return errors.Join(temp.Sync(), checkUnchanged(path, target, before))
	})
	if err != nil {
		_ = os.Remove(backup) // if there is one, it is only a spare copy
		return "", err
	}
	prune(backups, target)
	return backup, nil
}

func resolve(path string) (string, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(target) {
		return target, err
	}
	// Not filepath.Abs, which would take a leading ".." from a $PWD that has symlinks.
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if os.IsPathSeparator(target[0]) || filepath.VolumeName(target) != "" { // half a Windows path
		return filepath.Abs(target)
	}
	return filepath.Join(dir, target), err
}

func checkUnchanged(path, target string, want []byte) error {
	if now, err := resolve(path); err != nil || now != target {
		return ErrChanged
	}
	file, err := os.Open(target)
	if err != nil {
		return err
	}
	defer file.Close()
	got, err := io.ReadAll(io.LimitReader(file, int64(len(want))+1))
	if err == nil && !bytes.Equal(got, want) {
		return ErrChanged
	}
	return err
}
