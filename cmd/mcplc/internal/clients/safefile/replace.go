// Package safefile replaces a file that another program owns, and loses nothing.
package safefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// ErrChanged means that someone else wrote to the file since it was read.
var ErrChanged = errors.New("another program wrote to it meanwhile; close the client and try again")

// Replace puts after in the place of before, at once or not at all, and returns the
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
	draft, err := writeNew(filepath.Dir(target), ".mcplc-*.tmp", after, func(draft *os.File) error { return copyAccess(target, draft) })
	if err != nil {
		return "", err
	}
	defer os.Remove(draft)
	if backup, err = backUp(backups, target, before); err != nil {
		return "", fmt.Errorf("cannot keep a backup: %w", err)
	}
	// Clients take no lock, so all that can be done is to look at the last moment.
	if err = stillHolds(path, target, before); err == nil {
		err = os.Rename(draft, target)
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(backup))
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

func stillHolds(path, target string, want []byte) error {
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

// writeNew makes a durable file that is private unless prepare says otherwise.
func writeNew(dir, pattern string, data []byte, prepare func(*os.File) error) (string, error) {
	file, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return "", fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	if prepare != nil {
		err = prepare(file)
	}
	if err == nil {
		_, err = file.Write(data)
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}
