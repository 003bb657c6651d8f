package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/platform"
)

// stateDir is the engine's files beside the log.
type stateDir struct {
	path string
	// limit is how long the creation of a run's lock or of the key may take.
	limit time.Duration
}

const (
	locksFolder = "locks"
	boxPrefix   = "box-"
	keySize     = 32
	historyFile = "history.size"
	// staleAfter is the age from which a lock that the log does not mention is litter,
	// rather than that of a run about to record its start.
	staleAfter = time.Minute
	// minDiskLimit keeps a short LockTimeout from failing a disk that is only busy.
	minDiskLimit = 2 * time.Second
)

// lockPath escapes the name, which comes from the log, so that it stays a file name.
func (d stateDir) lockPath(name string) string {
	return filepath.Join(d.path, locksFolder, url.QueryEscape(name))
}

// withTimeout gives up on a change to the directory that takes too long, as on a frozen file
// system. The change may still happen later.
func withTimeout(limit time.Duration, change func() error) error {
	result := make(chan error, 1)
	go func() { result <- change() }()
	select {
	case err := <-result:
		return err
	case <-time.After(limit):
		return fmt.Errorf("the disk has not answered for %s: %w", limit, os.ErrDeadlineExceeded)
	}
}

func (d stateDir) lock(ctx context.Context, name string) (func(remove bool), error) {
	path, limit := d.lockPath(name), d.limit
	if strings.HasPrefix(name, reapPrefix) {
		limit = diskWait
	}
	taken := make(chan *statedir.Lock, 1)
	err := withTimeout(limit, func() error {
		lock, err := statedir.TryLock(path)
		if errors.Is(err, fs.ErrNotExist) {
			err = os.Mkdir(filepath.Dir(path), 0o700)
			if err == nil || errors.Is(err, fs.ErrExist) {
				lock, err = statedir.TryLock(path)
			}
		}
		if err == nil && strings.HasPrefix(name, runPrefix) {
			_ = lock.Stamp() // on a full disk it still locks
		}
		taken <- lock
		return err
	})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		go func() {
			late := <-taken
			if late != nil { // a run's lock that is free would pass for its death
				_, _ = os.Remove(path), late.Unlock()
			}
		}()
	}
	var lock *statedir.Lock
	if err == nil {
		lock = <-taken
	} else if errors.Is(err, statedir.ErrLockHeld) {
		lock, err = statedir.AcquireLock(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	return func(remove bool) {
		_ = lock.Unlock() // closing releases it in any case
		if remove {
			d.removeLock(name)
		}
	}, nil
}

func (d stateDir) noteTry(name string) {
	_ = withTimeout(diskWait, func() error { return os.WriteFile(d.lockPath(name), nil, 0o600) }) // then it is tried sooner
}

func (d stateDir) lastTry(name string) time.Time {
	if info, err := os.Stat(d.lockPath(name)); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

func (d stateDir) listen(run events.RunID, rung func()) (func(), error) {
	return statedir.ListenBell(d.path, run, rung)
}

func (d stateDir) ring(run events.RunID) bool { return statedir.RingBell(d.path, run) }

// held takes a lock that was copied or restored with its directory for missing.
func (d stateDir) held(name string) (bool, error) {
	held, err := statedir.LockHeld(d.lockPath(name))
	if err == nil && !held && statedir.LockCopied(d.lockPath(name)) {
		return false, fs.ErrNotExist
	}
	return held, err
}

func (d stateDir) removeLock(name string) {
	_ = withTimeout(diskWait, func() error { return os.Remove(d.lockPath(name)) }) // tidy tries again
}

func (d stateDir) key(ctx context.Context) ([]byte, error) {
	path := filepath.Join(d.path, statedir.KeyFile)
	if key, _ := os.ReadFile(path); len(key) >= keySize {
		return key, nil
	}
	if _, err := os.Stat(d.path); errors.Is(err, fs.ErrNotExist) { // it was deleted since the run began
		if err := withTimeout(d.limit, func() error { return statedir.Create(d.path, false) }); err != nil {
			return nil, err
		}
	}
	unlock, err := d.lock(ctx, statedir.KeyFile)
	if err != nil {
		return nil, err
	}
	defer unlock(false)
	if key, _ := os.ReadFile(path); len(key) >= keySize {
		return key, nil
	}
	key := make([]byte, keySize)
	rand.Read(key)
	return key, withTimeout(d.limit, func() error { return statedir.WriteFile(path, key) })
}

func (d stateDir) keepBox(id events.InstanceID, box string) {
	// At worst an empty cgroup stays.
	_ = withTimeout(diskWait, func() error { return os.WriteFile(d.lockPath(boxPrefix+string(id)), []byte(box), 0o600) })
}

func (d stateDir) tidy(inUse map[string]bool) {
	entries, _ := os.ReadDir(filepath.Join(d.path, locksFolder)) // nothing to tidy
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, boxPrefix) {
			d.tidyBox(name)
		} else if run, ok := strings.CutPrefix(name, statedir.BellPrefix); ok {
			heard := d.ring(events.RunID(run))
			if !heard {
				d.removeLock(name)
			}
		} else if !inUse[name] && (strings.HasPrefix(name, runPrefix) || strings.HasPrefix(name, reapPrefix)) {
			info, err := entry.Info()
			if err != nil || time.Since(info.ModTime()) < staleAfter {
				continue
			}
			if held, err := statedir.LockHeld(d.lockPath(name)); err == nil && !held {
				d.removeLock(name)
			}
		}
	}
}

func (d stateDir) tidyBox(note string) {
	name, err := os.ReadFile(d.lockPath(note))
	if err != nil || len(name) == 0 {
		return
	}
	if box := platform.Local().Box(string(name)); box != nil {
		box.Release()
	}
	if platform.Local().Box(string(name)) == nil {
		d.removeLock(note)
	}
}

// history returns the size of log to keep, or 0 for the default. A chosen size is
// remembered, or the next process with no opinion would trim the log to its own.
func (d stateDir) history(chosen int64) (int64, error) {
	if text := os.Getenv("MCPLC_HISTORY"); chosen == 0 && text != "" {
		size, err := humanize.ParseBytes(text)
		if err != nil || size == 0 || size > math.MaxInt64 {
			return 0, fmt.Errorf("%w: MCPLC_HISTORY is %q; give a size such as 64MiB", ErrInvalid, text)
		}
		chosen = int64(size)
	}
	path := filepath.Join(d.path, historyFile)
	text, _ := os.ReadFile(path) // none was ever chosen
	remembered, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if chosen == 0 {
		return max(0, remembered), nil
	}
	if chosen != remembered { // this process heeds it in any case
		_ = withTimeout(diskWait, func() error { return statedir.WriteFile(path, fmt.Appendln(nil, chosen)) })
	}
	return chosen, nil
}
