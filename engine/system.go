package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// system is all that an engine does outside its own memory and the log. It is an
// interface so that tests can crash an engine between any two effects, or give it a
// simulated machine.
type system interface {
	table() platform.Table
	place() events.Place
	// ownsDir reports whether the state directory was declared this machine's alone.
	ownsDir() bool
	uptime() time.Duration
	newID() string

	// resolve checks a working directory, which is absolute, and finds a command.
	resolve(command, dir string) (path string, err error)
	prepare(platform.Plan) (platform.Child, error)
	// watch reports the end of a process that somebody else waits for.
	watch(context.Context, events.Identity) <-chan platform.Status
	collect(events.Identity)
	removeContainers(ctx context.Context, c events.Cleanup, id events.InstanceID, cutOff bool) ([]string, error)

	// lock takes a named lock of the state directory, which dies with its process.
	// Unlocking removes it, or leaves it behind, free.
	lock(ctx context.Context, name string) (unlock func(remove bool), err error)
	// held fails with fs.ErrNotExist if there is no such lock.
	held(name string) (bool, error)
	removeLock(name string)
	// noteTry notes the present time under a name, and lastTry returns that or the zero time.
	noteTry(name string)
	lastTry(name string) time.Time
	// listen calls rung whenever another process rings the run's bell, until stop.
	listen(run events.RunID, rung func()) (stop func(), err error)
	// ring reports whether the run's owner listens.
	ring(events.RunID) bool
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
	Pause(limit time.Duration, do func())
	Close() error
}

const runPrefix, reapPrefix = "run-", "reap-"

// runLock is held by a run's owner for as long as the run lives.
func runLock(id events.RunID) string { return runPrefix + string(id) }

// retryNote says when a stuck instance was last tried. It is tidied away like a lock.
func retryNote(id events.InstanceID) string { return reapLock(id) + ".retry" }

// reapLock is held by an instance's one reaper, and by one who stops it while the log fails.
func reapLock(id events.InstanceID) string { return reapPrefix + string(id) }

// local is the real machine.
type local struct {
	stateDir
	here   events.Place
	ownDir bool
}

func newLocal(dir string) (*local, error) {
	here, err := platform.Place()
	return &local{stateDir: stateDir{dir, defaultLockTimeout}, here: here}, err
}

// localAt is the machine with a state directory, and with what was declared about that.
func localAt(dir string, ownDir bool) (*local, error) {
	ownDir, err := statedir.Declared(ownDir, statedir.OwnDirVariable)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	l, err := newLocal(dir)
	l.ownDir = ownDir
	return l, err
}

func (*local) table() platform.Table      { return platform.Local() }
func (l *local) place() events.Place      { return l.here }
func (l *local) ownsDir() bool            { return l.ownDir }
func (*local) uptime() time.Duration      { return platform.Uptime() }
func (*local) newID() string              { return uuid.NewString() }
func (*local) collect(id events.Identity) { platform.Collect(id) }

func (*local) prepare(plan platform.Plan) (platform.Child, error) { return platform.Prepare(plan) }

func (*local) watch(ctx context.Context, id events.Identity) <-chan platform.Status {
	return platform.Watch(ctx, id)
}

func (*local) removeContainers(ctx context.Context, c events.Cleanup, id events.InstanceID, cutOff bool) ([]string, error) {
	if cutOff {
		if err := platform.AwaitContainer(ctx, *c.Containers, id); err != nil {
			return nil, err
		}
	}
	return platform.RemoveContainers(ctx, *c.Containers, id, c.Grace)
}

func (*local) resolve(command, dir string) (string, error) {
	// Looking through the directory shows that it is one, and that it can be entered.
	info, err := os.Stat(dir + string(os.PathSeparator) + ".")
	if err == nil && !info.IsDir() { // Windows drops the dot without looking
		err = errors.New("not a directory")
	}
	if dir != "" && err != nil {
		return "", fmt.Errorf("%w %s: %w; create it or name another", ErrBadDir, dir, rootCause(err))
	}
	path, err := platform.Resolve(command, dir)
	if err != nil {
		return "", startError(command, err)
	}
	return path, nil
}

// startError says why a command did not start, and what to do about it.
func startError(command string, err error) error {
	err = rootCause(err)
	fix := ""
	switch {
	case errors.Is(err, exec.ErrNotFound):
		fix = "; install it or give its full path"
	case errors.Is(err, fs.ErrNotExist):
		fix = "; check its path, and that of its interpreter"
	case errors.Is(err, fs.ErrPermission):
		fix = "; make it executable"
	case errors.Is(err, syscall.EISDIR):
		fix = "; name the program inside it"
	case errors.Is(err, syscall.ENOEXEC):
		fix = "; give it a #! line, or use a build for this system"
	}
	return fmt.Errorf("%w %q: %w%s", ErrStart, command, err, fix)
}

// rootCause strips the wrappers that would repeat the path.
func rootCause(err error) error {
	var lookup *exec.Error
	if errors.As(err, &lookup) {
		err = lookup.Err
	}
	var path *fs.PathError
	if errors.As(err, &path) {
		err = path.Err
	}
	return err
}

// noDir is the real machine for an engine with [Options.NoLog].
type noDir struct{ *local }

func (noDir) lock(context.Context, string) (func(bool), error) { return func(bool) {}, nil }
func (noDir) key(context.Context) ([]byte, error)              { return make([]byte, keySize), nil }

// noLog is a journal that folds events and keeps none.
type noLog struct {
	ledgers   *projector.Ledgers
	committed func(events.Event)

	mu  sync.Mutex
	seq uint64
}

func (l *noLog) Update(_ context.Context, decide func(store.Emit) error) (err error) {
	l.Peek(func() {
		err = decide(func(e events.Event) {
			l.seq++
			e.Seq, e.Time = l.seq, cmp.Or(e.Time, time.Now())
			l.ledgers.Apply(&e)
			l.committed(e)
		})
	})
	return err
}

func (l *noLog) Post(decide func(store.Emit)) <-chan error {
	result := make(chan error, 1)
	result <- l.Update(context.Background(), func(emit store.Emit) error { decide(emit); return nil })
	return result
}

func (l *noLog) Peek(read func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	read()
}

func (l *noLog) View(_ context.Context, read func()) error { l.Peek(read); return nil }
func (*noLog) Check()                                      {}
func (*noLog) Pause(_ time.Duration, do func())            { do() }
func (*noLog) Close() error                                { return nil }
