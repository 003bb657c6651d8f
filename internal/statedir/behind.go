package statedir

import (
	"errors"
	"sync"
	"time"
)

// BehindMark tells other processes that this one has records which it cannot write. It is a shared
// lock, on Unix of the directory itself, so it needs no space and ends with its process.
type BehindMark struct {
	Dir string

	mu   sync.Mutex
	lock *Lock
}

// Set sets or removes the mark. If it cannot be set now, the next call tries again.
func (m *BehindMark) Set(behind bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case behind && m.lock == nil:
		m.lock, _ = lockBehind(m.Dir, tryShared)
	case !behind && m.lock != nil:
		_ = m.lock.Unlock() // closing releases it in any case
		m.lock = nil
	}
}

// Behind reports whether any process has set its [BehindMark]. It asks several times, since
// another who asks looks like a mark for an instant.
func Behind(dir string) bool {
	for range 5 {
		probe, err := lockBehind(dir, tryExclusive)
		if err == nil {
			_ = probe.Unlock() // closing releases it in any case
		}
		if !errors.Is(err, ErrLockHeld) {
			return false
		}
		time.Sleep(5 * time.Millisecond)
	}
	return true
}

func lockBehind(dir string, m mode) (*Lock, error) {
	f, err := openBehind(dir, m)
	if err != nil {
		return nil, err
	}
	if err := lock(f, m); err != nil {
		f.Close()
		return nil, err
	}
	return &Lock{f}, nil
}
