// Package safefile replaces a file that another program owns, and loses nothing.
package safefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mcplc/mcplc/internal/statedir"
)

// ErrChanged means that someone else wrote to the file since it was read.
var ErrChanged = errors.New("another program wrote to it meanwhile; close the client and try again")

// Content is a file's bytes. It can be read more than once.
type Content interface{ Reader() io.Reader }

// Replace puts after in the place of before, atomically, and returns the
// path of a copy of before in the folder backups. A symlink stays, and so do the
// file's owner and permissions.
func Replace(path string, before, after Content, backups string) (backup string, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file; name the client's own file")
	}
	target, err := Resolve(path)
	if err != nil {
		return "", err
	}
	err = statedir.WriteFileFunc(target, func(temp *os.File) error {
		if err := copyAccess(target, temp); err != nil {
			return err
		}
		if _, err := io.Copy(temp, after.Reader()); err != nil {
			return err
		}
		backup, err = backUp(backups, target, before.Reader())
		if err != nil {
			return fmt.Errorf("cannot keep a backup: %w", err)
		}
		// Clients take no lock, so compare the file last, once the slow sync is done.
		return errors.Join(temp.Sync(), checkUnchanged(path, target, before.Reader()))
	})
	if err != nil {
		_ = os.Remove(backup) // if there is one, it is only a spare copy
		return "", err
	}
	prune(backups, target)
	return backup, nil
}

// Resolve returns the full path of the file that path leads to.
func Resolve(path string) (string, error) {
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

func checkUnchanged(path, target string, want io.Reader) error {
	if now, err := Resolve(path); err != nil || now != target {
		return ErrChanged
	}
	file, err := os.Open(target)
	if err != nil {
		return err
	}
	defer file.Close()
	const chunk = 64 << 10
	for got, wanted := make([]byte, chunk), make([]byte, chunk); ; {
		n, err := io.ReadFull(file, got)
		m, _ := io.ReadFull(want, wanted) // it is in memory, and ends where it is short
		switch {
		case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
			return err
		case !bytes.Equal(got[:n], wanted[:m]):
			return ErrChanged
		case n < chunk:
			return nil
		}
	}
}
