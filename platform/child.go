package platform

import (
	"context"
	"errors"
	"io"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/keeper"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

type (
	// Command is a program to start.
	Command = proc.Command
	// Status is how a process ended. It is zero if nobody saw that.
	Status = proc.Status
	// Order is a command, and what its keeper needs if the owner dies.
	Order = keeper.Order
	// Filing says where a keeper is to record its [Account].
	Filing = keeper.Filing
	// Account is what a keeper did after its owner died.
	Account = keeper.Account
)

// ErrMaybeStarted is a failure of [Child.Start] after which the command may be running.
var ErrMaybeStarted = errors.New("the keeper fell silent while starting the command")

// Plan says what is to hold an instance's tree, as far as the system allows.
type Plan struct {
	Instance   events.InstanceID
	NoKeeper   bool
	KeeperPath string
	NoCgroup   bool
	// Attached is for a command that is so too. It gets the caller's own streams, and its
	// [Leader] has no pipes.
	Attached bool
}

// Child is a command about to be started. It comes in two steps, so that what will
// hold the tree can be recorded before anything runs in it.
type Child interface {
	// Holders names the keeper and the box. Either may be zero.
	Holders() (keeper events.Identity, box string)
	Start(context.Context, Order) (*Leader, error)
	// Release dismisses the keeper and frees all but the leader's pipes. It is called
	// once, when the tree is gone or if nothing was started.
	Release()
}

// Leader is a command that has started.
type Leader struct {
	Info
	Containment events.Containment
	// NoKeeper says why there is none, if one was wanted.
	NoKeeper error

	Stdin          io.WriteCloser
	Stdout, Stderr Output

	// Exited gets the leader's status once it has ended.
	Exited <-chan Status
	// Emptied is closed when the keeper has no child left. It is nil unless the
	// keeper inherits orphans.
	Emptied <-chan struct{}
	// Stopped gets a function whenever an attached leader is stopped, as by Ctrl-Z. Calling
	// it stops the caller too, and it returns when the leader has gone on or ended.
	Stopped <-chan func()
	// KeeperLost is closed if the keeper dies before it is released.
	KeeperLost <-chan struct{}
	// Delegate has the keeper do what [Tree.End] does, which takes no new descriptor of
	// the caller's. It returns the encoded steps, the closing event last, or nothing if
	// the keeper does not answer. It is nil without a keeper.
	Delegate func(hurry bool) [][]byte
	// Entrust, just before [Child.Release], has the keeper stay and end the shared back ends
	// among the spared once their users have left. It is nil without a keeper that can.
	Entrust func(spared []events.Process)
}

// Output is the reading end of a leader's pipe.
type Output interface {
	io.ReadCloser
	// Finish frees the pipe. Reading goes on through what was in it and then ends,
	// even if a spared process still holds the other end.
	Finish()
}

// KeeperAccount reports whether this process is a keeper that has come to record what
// it did. If so, the caller must record the account and exit.
func KeeperAccount() (Account, bool) { return keeper.Recording() }
