package platform

import (
	"context"
	"os"

	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/pipes"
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
		ours, theirs, err := pipe(fd == 0)
		if err != nil {
			c.Release()
			return nil, err
		}
		c.ours, c.theirs = append(c.ours, ours), append(c.theirs, theirs)
	}
	return c, nil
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
	leader := &Leader{
		Info: started.Info, Containment: events.ContainedByJob, Exited: exited,
		Stdin: c.ours[0], Stdout: &output{pipe: pipes.Stdout(c.ours[1])}, Stderr: &output{pipe: pipes.Wrap(c.ours[2])},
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
