// Package keeper is the small process that stands between an owner and a server. It
// starts the leader, inherits the tree's strays, and ends the tree if the owner dies.
//
// A keeper is the owner's own executable started again, and is entered from this
// package's init. Go initialises packages in the order of their import paths, as far
// as their imports allow, so the fewer imports there are here, the less of the host
// runs first.
package keeper

import (
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/proc"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Protocol is raised when a keeper and an owner of different versions could
// misunderstand each other. The owner then goes on without a keeper.
const Protocol = 2

// Name is a keeper's argv[0]. Its only argument is a flag, so that a program with no
// keeper in it stops with a complaint.
const (
	Name       = tree.KeeperName
	KeepFlag   = "--mcplc-keep"
	recordFlag = "--mcplc-record"
)

// Order tells a keeper what to start. It follows the leader's descriptors. Each later
// message is an [Instruction], and the end of the stream means that the owner is dead.
type Order struct {
	Command proc.Command
	Claim   tree.Claim
	Filing  Filing
}

// Filing says where, and under which names, to record what follows the owner's death.
type Filing struct {
	StateDir      string
	Run           events.RunID
	Scope, Server string
}

// Instruction is a message to a keeper that has started its command. Each is one byte
// of CBOR.
type Instruction byte

// The instructions.
const (
	Release Instruction = iota // exit, and leave the tree as it is
	End                        // climb the ladder from SIGTERM, and report the Steps
	Kill                       // the same without the grace
	// Stay is followed by the processes that the owner has spared. The keeper outlives the
	// socket, to end the shared ones when their users have left.
	Stay
)

// The answers to [Report.Stopped]. They are ignored once the leader has gone on.
const (
	Suspend      Instruction = 16 + iota // stop the owner with SIGSTOP, and continue it with the leader
	SuspendAlike                         // the same with the signal that stopped the leader
)

// Report is a keeper's message. It sends Hello; then Started, Errno or Failure; then
// Exited and Emptied, together if it can.
type Report struct {
	Hello int `cbor:",omitempty"`
	// CanStay comes with the Hello of a keeper that knows [Stay].
	CanStay     bool               `cbor:",omitempty"`
	Started     *tree.Info         `cbor:",omitempty"`
	Containment events.Containment `cbor:",omitempty"`
	Errno       int                `cbor:",omitempty"`
	Failure     string             `cbor:",omitempty"`
	Exited      *proc.Status       `cbor:",omitempty"`
	Emptied     bool               `cbor:",omitempty"`
	// Steps answer End or Kill, encoded like the events of an [Account].
	Steps [][]byte `cbor:",omitempty"`
	// Stopped and Continued come only for an attached leader.
	Stopped   events.Signal `cbor:",omitempty"`
	Continued bool          `cbor:",omitempty"`
}

// Account is what a keeper did after its owner died.
type Account struct {
	Filing   Filing
	Instance events.InstanceID
	Cleanup  events.Cleanup
	// Died is when the owner's end of the socket closed. It is zero in the account of a
	// shared back end, whose instance is closed already.
	Died time.Time
	// Events are encoded, and end with Reaped, ReapFailed or SharedEnded.
	Events [][]byte
}
