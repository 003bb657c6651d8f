package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// local is the real machine.
type local struct {
	stateDir
	here events.Place
}

func newLocal(dir string) (*local, error) {
	here, err := platform.Place()
	return &local{stateDir(dir), here}, err
}

func (*local) table() platform.Table      { return platform.Local() }
func (l *local) place() events.Place      { return l.here }
func (*local) uptime() time.Duration      { return platform.Uptime() }
func (*local) newID() string              { return uuid.NewString() }
func (*local) collect(id events.Identity) { platform.Collect(id) }

func (*local) prepare(plan platform.Plan) (platform.Child, error) { return platform.Prepare(plan) }

func (*local) watch(ctx context.Context, id events.Identity) <-chan platform.Status {
	return platform.Watch(ctx, id)
}

func (*local) removeContainers(ctx context.Context, c events.Cleanup, id events.InstanceID) ([]string, error) {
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
	if e, ok := errors.AsType[*exec.Error](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return err
}
