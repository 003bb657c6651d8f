// Package filelock takes locks on files. The system releases one when its holder
// ends or execs, however that happens. Two locks on one path exclude each other
// also within a process.
package filelock

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
)

// ErrHeld says that somebody else has the lock.
var ErrHeld = errors.New("the lock is held")

type mode int

const (
	tryShared mode = iota
	tryExclusive
	waitExclusive
)

// Lock is an exclusive lock. Keep it reachable: the collector would release it.
type Lock struct{ file *os.File }

// TryLock takes the lock or returns [ErrHeld]. It creates the file if need be. A
// [Held] probe counts as a holder for the instant that it takes.
func TryLock(path string) (*Lock, error) { return take(path, tryExclusive) }

// Wait takes the lock, however long that takes. It fails with [fs.ErrNotExist] rather
// than create the file: its caller may have given up, and the directory be on its way out.
func Wait(path string) (*Lock, error) { return take(path, waitExclusive) }

// Acquire waits for the lock until ctx ends. The kernel's wait cannot be cancelled,
// so after that a goroutine stays until the lock is free, and drops it at once.
func Acquire(ctx context.Context, path string) (*Lock, error) {
	if l, err := TryLock(path); !errors.Is(err, ErrHeld) {
		return l, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	type result struct {
		lock *Lock
		err  error
	}
	taken := make(chan result)
	go func() {
		l, err := Wait(path)
		select {
		case taken <- result{l, err}:
		case <-ctx.Done():
			if err == nil {
				_ = l.Unlock() // nobody is left to tell
			}
		}
	}()
	select {
	case r := <-taken:
		if errors.Is(r.err, fs.ErrNotExist) { // its holder removed it
			return Acquire(ctx, path)
		}
		return r.lock, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// take starts over if the file was removed meanwhile: a lock on a file without a
// name excludes nobody.
func take(path string, m mode) (*Lock, error) {
	for {
		f, err := open(path, m)
		if err != nil {
			return nil, err
		}
		if err := lock(f, m); err != nil {
			f.Close()
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		l := &Lock{f}
		named, err := l.named(path)
		if named {
			return l, nil
		}
		if err = errors.Join(err, l.Unlock()); err != nil {
			return nil, err
		}
	}
}

func (l *Lock) named(path string) (bool, error) {
	ours, err := l.file.Stat()
	if err != nil {
		return false, err
	}
	current, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(ours, current), err
}

// Held reports whether somebody has the lock. It creates nothing, and probes do not
// see each other. A missing file gives an error that matches [fs.ErrNotExist].
func Held(path string) (bool, error) {
	f, err := open(path, tryShared)
	if err != nil {
		return false, err
	}
	if err := lock(f, tryShared); err != nil {
		f.Close()
		if errors.Is(err, ErrHeld) {
			return true, nil
		}
		return false, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return false, (&Lock{f}).Unlock()
}

// File returns the locked file, whose content others can read meanwhile.
func (l *Lock) File() *os.File { return l.file }

// Unlock releases the lock. Closing alone would leave it held for a moment by a
// child that another goroutine is just forking.
func (l *Lock) Unlock() error { return errors.Join(unlock(l.file), l.file.Close()) }

// Stamp writes into the locked file which file it is, so that [Copied] can tell it
// from a copy. A copy of a held lock is free, and says nothing about the holder.
func (l *Lock) Stamp() error {
	id, err := fileID(l.file)
	if err == nil {
		_, err = l.file.WriteAt([]byte(id), 0)
	}
	return err
}

// Copied reports whether the file was stamped as another. One without a stamp is not.
func Copied(path string) bool {
	f, err := open(path, tryShared)
	if err != nil {
		return false
	}
	defer f.Close()
	stamp, _ := io.ReadAll(io.LimitReader(f, 128))
	id, err := fileID(f)
	return len(stamp) > 0 && (err != nil || id != string(stamp))
}
