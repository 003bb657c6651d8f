package platform

import (
	"context"
	"os"

	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

type child struct {
	// ours and theirs are the two ends of stdin, stdout and stderr.
	ours    []*os.File
	theirs  []windows.Handle
	box     string
	started *proc.Started
}

// Prepare makes the pipes. A Job Object does the work of both keeper and cgroup, and is
// used whatever the plan says of those.
func Prepare(plan Plan) (Child, error) {
	c := &child{box: proc.BoxName(plan.Instance)}
	for fd := range 3 {
		if err := c.addStream(fd, plan.Attached); err != nil {
			c.Release()
			return nil, err
		}
	}
	return c, nil
}

// addStream makes a pipe, or copies the caller's own handle. NUL stands in for one that it lacks.
func (c *child) addStream(fd int, own bool) error {
	if !own {
		ours, theirs, err := pipe(fd == 0)
		if err == nil {
			c.ours, c.theirs = append(c.ours, ours), append(c.theirs, theirs)
		}
		return err
	}
	var copied windows.Handle
	self, stream := windows.CurrentProcess(), []windows.Handle{windows.Stdin, windows.Stdout, windows.Stderr}[fd]
	var err error = windows.ERROR_INVALID_HANDLE
	if stream != windows.InvalidHandle {
		err = windows.DuplicateHandle(self, stream, self, &copied, 0, false, windows.DUPLICATE_SAME_ACCESS)
	}
	if err != nil {
		copied, err = windows.Open(os.DevNull, windows.O_RDWR|windows.O_CLOEXEC, 0)
		if err != nil {
			return &os.PathError{Op: "open", Path: os.DevNull, Err: err}
		}
	}
	c.theirs = append(c.theirs, copied)
	return nil
}

func (c *child) Holders() (keeper events.Identity, box string) { return keeper, c.box }

func (c *child) Start(ctx context.Context, order Order) (*Leader, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	started, err := proc.Start(order.Command, [3]windows.Handle(c.theirs), c.box)
	c.closeTheirs()
	if err != nil {
		return nil, err
	}
	exited := make(chan Status, 1)
	go func() { exited <- started.Wait() }()
	leader := &Leader{Info: started.Info, Containment: events.ContainedByJob, Exited: exited}
	if c.ours != nil {
		leader.Stdin, leader.Stdout, leader.Stderr = c.ours[0], &output{pipe: sys.WrapStdout(c.ours[1])}, &output{pipe: sys.WrapPipe(c.ours[2])}
	}
	c.started, c.ours = started, nil
	return leader, nil
}

func (c *child) Release() {
	for _, f := range c.ours {
		_ = f.Close() // nothing was written
	}
	c.closeTheirs()
	if c.started != nil {
		c.started.Close()
	}
}

func (c *child) closeTheirs() {
	for _, h := range c.theirs {
		_ = windows.CloseHandle(h) // nothing was written
	}
	c.theirs = nil
}
