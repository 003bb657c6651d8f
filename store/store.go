// Package store is the event log: bbolt files in a state directory that many
// processes append to and read at once, with no daemon.
//
// Programs read it with a [Reader] and check it with [Verify]. Writing is for package
// engine, whose [Log] appends and keeps a [Projection] up to date.
// docs/internals/log-format.md describes the files and what happens to damaged ones.
package store

import (
	"time"

	"github.com/mcplc/mcplc/events"
)

// Projection is a state that is folded from events.
type Projection interface {
	// Apply folds the next event in. It may keep what the event points to, but not
	// the event itself.
	Apply(*events.Event)
	// Revision names the rules of the fold. Only a snapshot of the same revision is used.
	Revision() uint32
	// Snapshot encodes the state. Equal states must give equal bytes.
	Snapshot() ([]byte, error)
	// Restore replaces the state with a snapshot, or empties it if that is nil. The
	// checkpoint at the start of a file may be a snapshot of any revision.
	Restore([]byte) error
}

// Emit gives an event its Seq, and its Time if that is zero, folds it into the
// projection at once and queues it for the commit. It is valid only within the
// decision that received it.
//
// Deprecated: Emit is exported only for the engine. It keeps working.
type Emit = func(events.Event)

// Options configure a [Log]. The zero value works.
//
// Deprecated: Options is exported only for the engine. It keeps working.
type Options struct {
	// LockTimeout is how long one holder of the lock may make no progress before a
	// write fails with [ErrLocked]. It also bounds the wait for a disk that does not
	// answer. The default is 5 s.
	LockTimeout time.Duration
	// History is how many bytes the log's files may take. The default is 256 MiB and
	// the least is 256 KiB.
	History int64
	// Committed receives each event that is committed after Open, by this Log or
	// another, in order. It must not block, and of the Log's methods it may call only
	// Post, Peek and Check.
	Committed func(events.Event)
	// Restate runs before any other decision once the log may have lost events that
	// this Log had seen: after damage, or when the file was deleted or replaced.
	Restate func(Emit)
}

const (
	defaultLockTimeout = 5 * time.Second
	// minDiskTimeout keeps a short LockTimeout from failing a disk that is only busy.
	minDiskTimeout = 2 * time.Second
	defaultHistory = 256 << 20
	minHistory     = 256 << 10
)

func (o Options) withDefaults() Options {
	if o.LockTimeout <= 0 {
		o.LockTimeout = defaultLockTimeout
	}
	if o.History <= 0 {
		o.History = defaultHistory
	}
	o.History = max(o.History, minHistory)
	if o.Restate == nil {
		o.Restate = func(Emit) {}
	}
	return o
}
