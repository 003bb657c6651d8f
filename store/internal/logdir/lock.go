package logdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/store/internal/segment"
)

var (
	// ErrLocked says that the lock's holder makes no progress.
	ErrLocked = errors.New("the log is locked")
	// ErrUnwanted says that the caller no longer wants the lock.
	ErrUnwanted = errors.New("the lock is no longer wanted")
)

const (
	// stuckTimeout is how long to wait for a holder that was found stuck before.
	stuckTimeout = 100 * time.Millisecond
	// The kernel's lock is not fair: a writer that has been retaking it for maxStreak
	// pauses for a moment, or no waiter would wake in time to get it.
	maxStreak  = 50 * time.Millisecond
	yieldPause = time.Millisecond
)

// Locker takes the directory's lock for one goroutine, again and again. A wait in
// the kernel cannot be cancelled, so one that was given up serves the next call.
type Locker struct {
	// Writing is called before each change to the disk, and its result afterwards.
	Writing func() (done func())

	dir     Dir
	timeout time.Duration
	grants  chan statedir.LockGrant
	closed  chan struct{}
	waiting bool
	stuck   *LockInfo // what the lock file said when its holder was found stuck

	streak, released time.Time

	held *statedir.Lock
	info LockInfo
}

// NewLocker returns a Locker that gives up on a holder after timeout.
func NewLocker(dir Dir, timeout time.Duration) *Locker {
	return &Locker{
		Writing: func() func() { return func() {} },
		dir:     dir, timeout: timeout, grants: make(chan statedir.LockGrant), closed: make(chan struct{}),
	}
}

// Lock waits for as long as the lock keeps changing hands. Whenever ask fires, it
// gives up unless the lock is still wanted.
func (l *Locker) Lock(ask <-chan struct{}, wanted func() bool) error {
	l.yield()
	path := l.dir.path(lockName)
	done := l.Writing()
	lock, err := statedir.TryLock(path)
	if errors.Is(err, fs.ErrNotExist) { // the directory was deleted under us
		if mkdirErr := os.Mkdir(string(l.dir), 0o700); mkdirErr == nil {
			lock, err = statedir.TryLock(path)
		}
	}
	done()
	if errors.Is(err, statedir.ErrLockHeld) {
		lock, err = l.wait(ask, wanted)
		if errors.Is(err, fs.ErrNotExist) { // it was deleted meanwhile
			return l.Lock(ask, wanted)
		}
	}
	if err != nil {
		return err
	}
	defer l.Writing()()
	l.held, l.stuck, l.info = lock, nil, readLockInfo(lock.File())
	l.info.PID, l.info.Count = uint32(os.Getpid()), l.info.Count+1
	l.info.write(lock.File())
	return nil
}

func (l *Locker) yield() {
	if time.Since(l.released) > yieldPause {
		l.streak = time.Now()
	} else if time.Since(l.streak) > maxStreak {
		time.Sleep(yieldPause)
		l.streak = time.Now()
	}
}

func (l *Locker) wait(ask <-chan struct{}, wanted func() bool) (*statedir.Lock, error) {
	if !l.waiting {
		l.waiting = true
		go statedir.DeliverLock(l.dir.path(lockName), l.grants, l.closed)
	}
	info, since, timeout := l.dir.LockInfo(), time.Now(), l.timeout
	if l.stuck != nil && *l.stuck == info {
		timeout = min(timeout, stuckTimeout)
	}
	poll := time.NewTicker(max(min(timeout, l.timeout/8), time.Millisecond))
	defer poll.Stop()
	for {
		select {
		case g := <-l.grants:
			l.waiting = false
			return g.Lock, g.Err
		case <-ask:
			if !wanted() {
				return nil, ErrUnwanted
			}
		case <-poll.C:
			if now := l.dir.LockInfo(); now != info {
				info, since, timeout = now, time.Now(), l.timeout
			} else if time.Since(since) >= timeout {
				l.stuck = &info
				return nil, l.stuckError(info)
			}
		}
	}
}

func (l *Locker) stuckError(info LockInfo) error {
	holder := "another process"
	if info.PID != 0 {
		holder += fmt.Sprintf(" (last taken by pid %d)", info.PID)
	}
	return fmt.Errorf("%w: %s has held %s for over %v; resume or end that process",
		ErrLocked, holder, l.dir.path(lockName), l.timeout)
}

// LateGrants yields the end of a wait that was given up. The Locker's goroutine must
// listen to it whenever it is idle, and pass what comes to [Locker.Decline].
func (l *Locker) LateGrants() <-chan statedir.LockGrant { return l.grants }

// Decline releases a lock that came too late.
func (l *Locker) Decline(g statedir.LockGrant) {
	l.waiting, l.stuck = false, nil
	g.Release()
}

// Span returns what the current file held after the latest commit, for the holder.
func (l *Locker) Span() segment.Span { return l.info.Span }

// Unlock records what the current file holds now, and releases the lock.
func (l *Locker) Unlock(span segment.Span) {
	if span != l.info.Span {
		l.info.Span = span
		l.info.write(l.held.File())
	}
	_ = l.held.Unlock() // the file is closed in any case, which releases it too
	l.held, l.released = nil, time.Now()
}

// Close leaves a wait that is still under way to release the lock by itself.
func (l *Locker) Close() { close(l.closed) }

// LockInfo is the content of the lock file. It is never synced and nothing depends on
// it, but it names a stuck holder and tells how much a destroyed file held.
type LockInfo struct {
	PID   uint32 // of the latest holder
	Count uint64 // counts the times that the lock was taken
	// Span is what the current file held after the latest commit.
	Span segment.Span
}

// LockInfo reads the lock file without the lock. It is zero if it cannot be read.
func (d Dir) LockInfo() LockInfo {
	f, err := os.Open(d.path(lockName))
	if err != nil {
		return LockInfo{}
	}
	defer f.Close()
	return readLockInfo(f)
}

const lockInfoSize = 32

func readLockInfo(r io.ReaderAt) LockInfo {
	value := make([]byte, lockInfoSize)
	n, _ := r.ReadAt(value, 0) // a short read fails the CRC
	info, _, _ := segment.Unseal[LockInfo]([]byte(lockName), value[:n])
	return info
}

func (n LockInfo) write(w io.WriterAt) {
	_, _ = w.WriteAt(segment.Seal([]byte(lockName), n, nil), 0) // a full disk must not cost the lock
}
