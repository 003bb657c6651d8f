package engine

import (
	"context"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/store"
)

// system is all that an engine does outside its own memory and the log. It is an
// interface so that tests can crash an engine between any two effects, or give it a
// simulated machine.
type system interface {
	table() platform.Table
	place() events.Place
	uptime() time.Duration
	newID() string

	// resolve checks a working directory, which is absolute, and finds a command.
	resolve(command, dir string) (path string, err error)
	prepare(platform.Plan) (platform.Child, error)
	// watch reports the end of a process that somebody else waits for.
	watch(context.Context, events.Identity) <-chan platform.Status
	collect(events.Identity)
	removeContainers(context.Context, events.Cleanup, events.InstanceID) ([]string, error)

	// lock takes a named lock of the state directory, which dies with its process.
	// Unlocking removes it, or leaves it behind, free.
	lock(ctx context.Context, name string) (unlock func(remove bool), err error)
	// held fails with fs.ErrNotExist if there is no such lock.
	held(name string) (bool, error)
	removeLock(name string)
	// key is the state directory's secret for fingerprints.
	key(context.Context) ([]byte, error)
	// keepBox notes a box that spared processes still live in, for tidy to remove.
	keepBox(id events.InstanceID, box string)
	// tidy removes noted boxes that are empty, and old locks that are not in use.
	tidy(inUse map[string]bool)
}

// journal is a [store.Log], as an interface for the same reason.
type journal interface {
	Update(ctx context.Context, decide func(store.Emit) error) error
	Post(decide func(store.Emit)) <-chan error
	View(ctx context.Context, read func()) error
	Peek(read func())
	Check()
	Close() error
}

const runPrefix, reapPrefix = "run-", "reap-"

// runLock is held by a run's owner for as long as the run lives.
func runLock(id events.RunID) string { return runPrefix + string(id) }

// reapLock is held by an instance's one reaper.
func reapLock(id events.InstanceID) string { return reapPrefix + string(id) }
