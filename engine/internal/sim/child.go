package sim

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
)

// child is a command on its way through its life, and the link to its keeper.
type child struct {
	*Instance
	box    string
	keeper *Host // nil if there is none

	orders    chan platform.Order
	answered  chan struct{}
	released  chan struct{}
	exited    chan platform.Status
	exitSent  bool // exited has had its value
	waited    chan struct{}
	emptied   chan struct{}
	lost      chan struct{}
	hungUp    bool
	startedAs platform.Info
}

// Prepare is [platform.Prepare].
func (h *Host) Prepare(plan platform.Plan) (platform.Child, error) {
	m := h.m
	c := &child{
		Instance: &Instance{ID: plan.Instance, owner: h}, orders: make(chan platform.Order, 1), exited: make(chan platform.Status, 1),
		answered: make(chan struct{}), released: make(chan struct{}), waited: make(chan struct{}),
		emptied: make(chan struct{}), lost: make(chan struct{}),
	}
	c.child = c
	alive := h.slowly(func() {
		m.instances = append(m.instances, c.Instance)
		if m.cgroups {
			c.box = string(c.ID)
		}
		if !plan.NoKeeper {
			p := m.fork(h.self, "keeper").setsid()
			p.adopts, p.stubborn, p.keeps, c.kept = true, true, c.Instance, true
			c.keeper = m.newHost(p)
			if m.chance(15) {
				c.keeper.fuse = 1 + m.rng.IntN(oneOf(m, 5, 80))
			}
			go c.keep()
		}
	})
	if !alive {
		return nil, errDead
	}
	return c, nil
}

func (c *child) Holders() (keeper events.Identity, box string) {
	if c.keeper != nil {
		keeper = c.keeper.self.Identity
	}
	return keeper, c.box
}

func (c *child) Start(ctx context.Context, order platform.Order) (*platform.Leader, error) {
	leader := &platform.Leader{Containment: events.ContainedByNothing, Stdin: stdin{c}, Stdout: silence{}, Stderr: silence{}, Exited: c.exited}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	ordered := false
	alive := c.owner.slowly(func() {
		ordered = c.keeper != nil && !c.keeper.Dead()
		if ordered {
			c.orders <- order
		} else {
			c.start(c.owner)
		}
	})
	if !alive {
		return nil, errDead
	}
	if ordered {
		await(c.answered, c.keeper.self.gone, 10*time.Second)
		if !wait.Closed(c.answered) {
			c.owner.m.locked(func() { c.doomed = true })
			return nil, platform.ErrMaybeStarted
		}
		leader.Containment, leader.Emptied, leader.KeeperLost = events.ContainedByKeeper, c.emptied, c.lost
	}
	leader.Info = c.startedAs
	if leader.PID == 0 {
		return nil, fs.ErrPermission
	}
	return leader, nil
}

func (c *child) start(parent *Host) {
	m := parent.m
	m.judgeStart(c.Instance)
	if m.chance(3) {
		return
	}
	c.leader = m.fork(parent.self, "leader").setsid()
	c.leader.marker, c.boxed, c.startedAs = c.ID, c.box != "", c.leader.info()
	c.add(c.leader)
	m.grow(c.leader)
	c.catchUp()
}

func (c *child) Release() {
	alive := c.owner.slowly(func() {
		close(c.released)
		c.catchUp()
	})
	if !alive || c.keeper == nil {
		return
	}
	await(c.keeper.self.gone, c.owner.self.gone, 2*time.Second)
	c.owner.act(func() { c.owner.m.exit(c.keeper.self, events.SIGKILL) })
}

func await(a, b <-chan struct{}, limit time.Duration) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-a:
	case <-b:
	case <-timer.C:
	}
}

// catchUp does what the kernel, the keeper and the link to it do after any exit.
func (c *child) catchUp() {
	m, leader := c.owner.m, c.leader
	if c.keeper != nil && c.keeper.Dead() && !wait.Closed(c.lost) {
		m.collect(c.keeper.self)
		if !wait.Closed(c.released) {
			close(c.lost)
		}
	}
	if leader == nil {
		return
	}
	if c.owner.Dead() {
		c.hangUp()
	}
	kept := c.keeper != nil && !c.keeper.Dead()
	if kept && c.keeper.self.running() {
		below := func(p *process) bool { return p.parent == c.keeper.self }
		for _, p := range c.members {
			if below(p) {
				m.collect(p)
			}
		}
		if !wait.Closed(c.emptied) && !slices.ContainsFunc(m.procs, below) {
			close(c.emptied)
		}
		if leader.collected && !wait.Closed(c.waited) {
			close(c.waited)
		}
	}
	ours := leader.parent == c.owner.self
	if ours && wait.Closed(c.released) {
		m.collect(leader)
	}
	switch {
	case c.exitSent:
	case wait.Closed(c.waited), leader.ended && ours:
		c.exitSent = true
		c.exited <- leader.status
	case c.owner.Dead(), leader.ended && !kept:
		c.exitSent = true
		c.exited <- platform.Status{}
	}
}

func (c *child) hangUp() {
	if m := c.owner.m; !c.hungUp && c.leader.polite {
		c.hungUp = true
		m.later(m.moment(), func() {
			if c.leader.running() {
				m.exit(c.leader, "")
			}
		})
	}
}

type stdin struct{ *child }

func (stdin) Write(p []byte) (int, error) { return len(p), nil }

func (in stdin) Close() error {
	in.owner.act(in.hangUp)
	return nil
}

// silence is the output of a server that says nothing.
type silence struct{}

func (silence) Read([]byte) (int, error) { return 0, io.EOF }
func (silence) Close() error             { return nil }
func (silence) Finish()                  {}
