package statedir

import (
	"errors"
	"os"
	"path/filepath"
)

// A file is replaced so that a reader, even after a power cut, finds the old one or the whole
// new one.

// WriteFile replaces path with a file that holds data and has mode 0600.
func WriteFile(path string, data []byte) error {
	return WriteFileFunc(path, func(temp *os.File) error {
		_, err := temp.Write(data)
		return err
	})
}

// WriteFileFunc is Write with a function that fills a temporary file, and may change its
// mode. After an error, path is as it was.
func WriteFileFunc(path string, fill func(temp *os.File) error) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, ".mcplc-*.tmp")
	if err != nil {
		return &os.PathError{Op: "cannot write in", Path: dir, Err: errors.Unwrap(err)}
	}
	err = fill(temp)
	if err == nil {
		err = temp.Sync()
	}
	err = errors.Join(err, temp.Close())
	if err == nil {
		err = Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	_ = SyncDir(dir) // the file is replaced; at worst a power cut brings back the old one
	return nil
}
