//go:build unix

package platform

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

type child struct {
	// ours and theirs are the two ends of stdin, stdout and stderr.
	ours, theirs []*os.File
	box          string
	keeper       *keeperLink
	noKeeper     error
	// leader is set if it is our own child, and ended is closed once it has ended.
	leader   events.Identity
	ended    chan struct{}
	released chan struct{}
}

// Prepare makes the pipes and starts the keeper, which runs nothing until it is told.
func Prepare(plan Plan) (Child, error) {
	c := &child{released: make(chan struct{})}
	for fd := range 3 {
		if err := c.addStream(fd, plan.Attached); err != nil {
			c.Release()
			return nil, err
		}
	}
	if !plan.NoCgroup {
		c.box = proc.BoxName(plan.Instance)
	}
	if !plan.NoKeeper {
		c.keeper, c.noKeeper = startKeeper(plan)
	}
	return c, nil
}

// addStream makes a pipe, or copies the caller's own descriptor.
func (c *child) addStream(fd int, own bool) error {
	if own {
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			c.theirs = append(c.theirs, os.NewFile(uintptr(copied), "stream"))
		}
		return os.NewSyscallError("fcntl", err)
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	if fd == 0 {
		ours, theirs = theirs, ours
	}
	c.ours, c.theirs = append(c.ours, ours), append(c.theirs, theirs)
	return nil
}

func (c *child) Holders() (keeper events.Identity, box string) {
	if c.keeper != nil {
		keeper = c.keeper.id
	}
	return keeper, c.box
}

func (c *child) Start(ctx context.Context, order Order) (*Leader, error) {
	if c.keeper != nil {
		c.noKeeper = c.keeper.greet(ctx, c.theirs)
		if c.noKeeper != nil {
			c.keeper.abort()
			c.keeper = nil
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, context.Cause(ctx)
	}
	start := c.startDirectly
	if c.keeper != nil {
		start = c.keeper.start
	}
	leader, err := start(order)
	if err != nil {
		return nil, err
	}
	if c.ours != nil {
		leader.Stdin = sys.WrapPipe(c.ours[0])
		leader.Stdout, leader.Stderr = &output{pipe: sys.WrapStdout(c.ours[1])}, &output{pipe: sys.WrapPipe(c.ours[2])}
	}
	c.ours = nil
	closeAll(&c.theirs)
	return leader, nil
}

func (c *child) startDirectly(order Order) (*Leader, error) {
	p, boxed, err := proc.Start(order.Command, c.theirs, c.box)
	if err != nil {
		return nil, err
	}
	exited := make(chan Status, 1)
	c.leader, c.ended = p.Identity, make(chan struct{})
	go func() {
		awaitWithRetry(context.Background(), p.Identity)
		status := proc.ChildStatus(p.Identity)
		close(c.ended)
		exited <- status
		select {
		case <-c.released: // it outlived the attempt to end it
			proc.Collect(p.Identity)
		default:
		}
	}()
	leader := &Leader{Info: p, Containment: events.ContainedByNothing, NoKeeper: c.noKeeper, Exited: exited}
	if boxed {
		leader.Containment = events.ContainedByCgroup
	}
	return leader, nil
}

func (c *child) Release() {
	close(c.released)
	closeAll(&c.ours)
	closeAll(&c.theirs)
	if c.keeper != nil {
		c.keeper.release()
	}
	select {
	case <-c.ended:
		proc.Collect(c.leader)
	default:
	}
}

func closeAll(files *[]*os.File) {
	for _, f := range *files {
		_ = f.Close() // nothing was written
	}
	*files = nil
}
