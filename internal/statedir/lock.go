package statedir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The system releases a lock on a file when its holder ends or execs, however that happens. Two
// locks on one path exclude each other also within a process.

// ErrLockHeld says that somebody else has the lock.
var ErrLockHeld = errors.New("the lock is held")

type mode int

const (
	tryShared mode = iota
	tryExclusive
	waitExclusive
)

// Lock is an exclusive lock. Keep it reachable: the collector would release it.
type Lock struct{ file *os.File }

// TryLock takes the lock or returns [ErrLockHeld]. It creates the file if need be. A
// [LockHeld] probe counts as a holder for the instant that it takes.
func TryLock(path string) (*Lock, error) { return take(path, tryExclusive) }

// WaitLock takes the lock, however long that takes. It fails with [fs.ErrNotExist] rather
// than create the file: its caller may have given up, and the directory be on its way out.
func WaitLock(path string) (*Lock, error) { return take(path, waitExclusive) }

// LockGrant is the end of a wait in the kernel.
type LockGrant struct {
	Lock *Lock
	Err  error
}

// Release drops the lock, if the wait got one.
func (g LockGrant) Release() {
	if g.Lock != nil {
		_ = g.Lock.Unlock() // the file is closed in any case, which releases it too
	}
}

// DeliverLock sends the outcome of [WaitLock]. The kernel's wait cannot be cancelled, so after
// gaveUp is closed it still stays until the lock is free, and drops it at once.
func DeliverLock(path string, to chan<- LockGrant, gaveUp <-chan struct{}) {
	var g LockGrant
	g.Lock, g.Err = WaitLock(path)
	select {
	case to <- g:
	case <-gaveUp:
		g.Release()
	}
}

// AcquireLock waits for the lock until ctx ends. A goroutine may stay, in [DeliverLock].
func AcquireLock(ctx context.Context, path string) (*Lock, error) {
	if l, err := TryLock(path); !errors.Is(err, ErrLockHeld) {
		return l, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	grants := make(chan LockGrant)
	go DeliverLock(path, grants, ctx.Done())
	select {
	case g := <-grants:
		if errors.Is(g.Err, fs.ErrNotExist) { // its holder removed it
			return AcquireLock(ctx, path)
		}
		return g.Lock, g.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// take starts over if the file was removed meanwhile: a lock on a file without a
// name excludes nobody.
func take(path string, m mode) (*Lock, error) {
	for {
		l, err := openLocked(path, m)
		if err != nil {
			return nil, err
		}
		named, err := StillNamed(l.file)
		if named {
			return l, nil
		}
		err = errors.Join(err, l.Unlock())
		if err != nil {
			return nil, err
		}
	}
}

func openLocked(path string, m mode) (*Lock, error) {
	f, err := open(path, m)
	if err != nil {
		return nil, err
	}
	if err := lock(f, m); err != nil {
		f.Close()
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return &Lock{f}, nil
}

// StillNamed reports whether the path by which f was opened still leads to it.
func StillNamed(f *os.File) (bool, error) {
	ours, err := f.Stat()
	if err != nil {
		return false, err
	}
	current, err := os.Stat(f.Name())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(ours, current), err
}

// LockHeld reports whether somebody has the lock. It creates nothing, and probes do not
// see each other. A missing file gives an error that matches [fs.ErrNotExist].
func LockHeld(path string) (bool, error) {
	l, err := openLocked(path, tryShared)
	if errors.Is(err, ErrLockHeld) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return false, l.Unlock()
}

// File returns the locked file, whose content others can read meanwhile.
func (l *Lock) File() *os.File { return l.file }

// Unlock releases the lock.
func (l *Lock) Unlock() error { return ReleaseLock(l.file) }

// ReleaseLock unlocks and closes a file. Closing alone would leave it held for a moment by
// a child that another goroutine is just forking.
func ReleaseLock(f *os.File) error { return errors.Join(unlock(f), f.Close()) }

// Stamp writes into the locked file which file it is, so that [LockCopied] can tell it
// from a copy. A copy of a held lock is free, and says nothing about the holder.
func (l *Lock) Stamp() error {
	id, err := fileID(l.file)
	if err == nil {
		_, err = l.file.WriteAt([]byte(id), 0)
	}
	return err
}

// LockCopied reports whether the file was stamped as another. One without a stamp is not.
func LockCopied(path string) bool {
	f, err := open(path, tryShared)
	if err != nil {
		return false
	}
	defer f.Close()
	stamp, _ := io.ReadAll(io.LimitReader(f, 128))
	id, err := fileID(f)
	return len(stamp) > 0 && (err != nil || id != string(stamp))
}

// RunLives takes the lock of a run that is held for proof of its life. One that is free
// proves nothing: the directory may be a copy.
func RunLives(dir, run string) bool {
	held, _ := LockHeld(filepath.Join(dir, "locks", filepath.Base("run-"+run)))
	return held
}
