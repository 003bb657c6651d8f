// Package lifecycle decides what becomes of an instance, and what follows it. It has no clock,
// goroutine, lock or I/O. The engine feeds [Step] one input at a time, and carries out the
// effects that it returns, in their order. When the instance is over, it asks [Next].
package lifecycle

import (
	"time"

	"github.com/mcplc/mcplc/events"
)

// Phase is how far an instance has come. It never goes back.
type Phase uint8

// The phases.
const (
	Starting Phase = iota // it has no leader yet
	Running
	Checking // a stop or the leader's exit has come, and the other may be about to
	Draining // it takes no new request, and those in flight may finish
	Stopping // the tree is on the ladder
	Closing  // the tree is gone, and the leader's status is still to come
	Done
)

// State is all that is remembered of an instance. It begins with only Limits set.
type State struct {
	Phase  Phase
	Limits Limits
	// Stop is the first that was asked for. Its Cause is empty if there was none.
	Stop Stop

	started, replied, stdoutClosed time.Time
	// deadline ends the wait of Checking, Draining or Closing.
	deadline time.Time
	closing  events.Event
	client   client
	// readyBy is when the first reply is due. probed is when the hang timeout last asked for a
	// probe, and answerBy when its answer is due. Each is zero if nothing is due.
	readyBy, probed, answerBy time.Time
	liveness                  liveness
	// over is what the tree used when it was first found over its limit.
	over uint64

	maySleep    bool // a catalogue can answer for it
	stable      bool // it has run for Limits.Stable
	outputEnded bool // the reader of stdout may have the end
	stdinClosed bool // the caller closed stdin while the server was well
	stopped     bool // the leader still ran when Stop was taken up
	signalled   bool // the stop has come to a signal
	exited      bool
}

// Input is something that happened to an instance.
type Input interface{ input() }

type (
	// Started says that the leader runs, and since when.
	Started struct{ At time.Time }
	// StartFailed says that there will be no leader.
	StartFailed struct{}
	// Stop asks for the end.
	Stop struct {
		Cause  events.Cause
		Signal events.Signal
		Reason string
		// Drain is how long the requests in flight may take first. A later Stop can shorten it.
		Drain time.Duration
		// Logged is set if another process asked, by an event that is on record.
		Logged bool
	}
	// SetIdle changes Limits.Idle.
	SetIdle struct{ Limit time.Duration }
	// SetProbes has the server probed once an interval from now on. Method names the probe.
	SetProbes struct {
		Interval time.Duration
		Method   string
	}
	// MaySleep says that a catalogue can answer for the server until it is needed.
	MaySleep struct{}
	// Suspended says that the engine did not run for so long, as when its whole job was stopped.
	Suspended struct{ For time.Duration }
	// Kill says that whoever asked for the end will not wait for the grace.
	Kill struct{}
	// Replied is the server's first reply.
	Replied struct{}
	// Tick follows a [SetTimer] or an [AwaitQuiet], and tells how the server is used, as a
	// frames.Usage does.
	// No request reaches the server between that reading and a [RefuseInput] it causes.
	Tick struct {
		Busy, Waiting                  bool
		LastUse, LastRequest, LastWork time.Time
		// UnansweredSince is since when it has both owed an answer and been silent, or zero.
		UnansweredSince       time.Time
		LastHeard, OldestCall time.Time
		AnswersProbes, Needed bool
	}
	// Measured says how much memory the tree uses.
	Measured struct{ Memory uint64 }
	// StdinClosed comes just before the caller closes the server's stdin.
	StdinClosed struct{ Exiting bool }
	// StdoutClosed says that the caller has read the server's stdout to its end.
	StdoutClosed struct{}
	// LeaderChecked answers [CheckLeader].
	LeaderChecked struct{ Exiting bool }
	// LeaderExited is the leader's end. Without Code and Signal, nobody saw its status.
	LeaderExited struct {
		Code   *int
		Signal events.Signal
		// Used is set if it has had a call.
		Used bool
	}
	// GraceOver says that the leader has outlasted the ladder's first rung.
	GraceOver struct{}
	// TreeEnded is the ladder's result: Reaped or ReapFailed.
	TreeEnded struct{ Closing events.Event }
)

func (Started) input()       {}
func (StartFailed) input()   {}
func (Stop) input()          {}
func (SetIdle) input()       {}
func (SetProbes) input()     {}
func (MaySleep) input()      {}
func (Suspended) input()     {}
func (Kill) input()          {}
func (Replied) input()       {}
func (Tick) input()          {}
func (Measured) input()      {}
func (StdinClosed) input()   {}
func (StdoutClosed) input()  {}
func (LeaderChecked) input() {}
func (LeaderExited) input()  {}
func (GraceOver) input()     {}
func (TreeEnded) input()     {}

// Effect is something for the engine to do.
type Effect interface{ effect() }

// Action is an effect that needs no details.
type Action uint8

// The actions.
const (
	CancelStart   Action = iota // make the Spawn fail
	Watch                       // begin to follow the leader and sample its tree
	CheckLeader                 // send a LeaderChecked
	AwaitQuiet                  // send a Tick once no request is in flight
	Probe                       // ask the server whether it is there
	ResetFailures               // lift the cooldown that came before this instance
	EndOutput                   // let the reader of stdout have its end
	Terminate                   // move the ladder on to SIGTERM
	KillNow                     // move the ladder on to SIGKILL
)

type (
	// RefuseInput fails all further writes, and tells the waiters that the end has begun.
	// It takes effect before the others of its step. Cause is empty for the leader's own exit.
	RefuseInput struct {
		Cause events.Cause
		// OnlyRequests lets all else through, until the next RefuseInput.
		OnlyRequests bool
	}
	// SetTimer asks for a Tick, in place of any asked for before.
	SetTimer struct{ At time.Time }
	// Record appends an event to the log.
	Record struct{ Event events.Event }
	// Climb starts the ladder, which answers with GraceOver if it comes to that, and TreeEnded.
	Climb struct {
		// Signal is sent in place of closing stdin.
		Signal events.Signal
		// Shared is set if another process may be on the ladder too.
		Shared bool
		// Patience, if set, is what the leader gets at each rung in place of the grace.
		Patience time.Duration
	}
	// Finish records the closing event, and lets go of the instance.
	Finish struct{ Closing events.Event }
)

func (Action) effect()      {}
func (RefuseInput) effect() {}
func (SetTimer) effect()    {}
func (Record) effect()      {}
func (Climb) effect()       {}
func (RecordExit) effect()  {}
func (Finish) effect()      {}
