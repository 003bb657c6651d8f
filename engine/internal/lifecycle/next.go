package lifecycle

import (
	"time"

	"github.com/mcplc/mcplc/events"
)

// Policy says what a server's holder wants to follow each process.
type Policy struct {
	// Lasting is set if there may be more processes than one.
	Lasting bool
	// AfterFailure says what follows a process that failed, if Lasting is set.
	AfterFailure Recourse
	// Host is set for a gateway or client. No request ever asks for its next process.
	Host bool
	// CooldownWait is the longest cooldown that is waited out.
	CooldownWait time.Duration
}

// Recourse is what a holder wants done about a failure.
type Recourse uint8

// The recourses.
const (
	GiveUp      Recourse = iota // a crash is the end, but a failed wake is not
	RetryOnUse                  // the next use starts another process
	RetryAtOnce                 // another starts without waiting for a use
)

// End is how a server's last process, or the last attempt at one, ended.
type End uint8

// The ends.
const (
	Rested     End = iota // there has been none yet, or it was idle, evicted or too old
	Restarted             // somebody asked for a new one
	Overlapped            // it died at its start, of what is gone by the next: an earlier copy, or a damaged package
	NotStarted            // the command could not start, or a limit refused it
	DiedEarly             // it failed before it could take a call
	Crashed               // it failed later
	Finished              // it exited with 0 after its work, unasked
	Stopped               // somebody asked for its end
	Survived              // its tree could not be emptied
)

// Ending is all that [Next] knows of the past.
type Ending struct {
	End End
	// First is set before the first attempt and for its failure, unless the server began dormant.
	First bool
	// Mended is set if the holder has since removed the cause of that failure.
	Mended bool
	// Unused counts the processes in a row that have ended without a call.
	Unused int
	// Cooling is what is left of a cooldown that has just refused a start, and Waited how long
	// cooldowns have held that start up.
	Cooling, Waited time.Duration
}

// NextIsFirst reports whether the attempt that follows counts as the first. A second try after
// an overlap or a mend does.
func (e Ending) NextIsFirst() bool {
	return e.First && (e.End == Rested || e.End == Overlapped || e.Mended)
}

// Sequel is what is to happen next.
type Sequel uint8

// The sequels.
const (
	StartNow        Sequel = iota
	WaitForUse             // the server is dormant until a request needs it
	WaitForCooldown        // and then ask again
	Refuse                 // the start fails with its cooldown, and has ended as NotStarted
	NoMore                 // the server is over for good
)

const (
	// MaxUnused ends a crash loop that no request is waiting on. The next request resumes it.
	MaxUnused = 5
	// maxCooldowns bounds the wait while other copies' failures keep renewing a cooldown.
	maxCooldowns = 12
)

// Next decides what follows an end. Wanted says whether a request is waiting for the server.
func Next(p Policy, last Ending, wanted bool) Sequel {
	sequel := follows(p, last)
	if sequel == WaitForUse && wanted {
		sequel = StartNow
	}
	switch {
	case sequel != StartNow || last.Cooling == 0:
		return sequel
	case p.Host || last.Cooling <= p.CooldownWait && last.Waited/maxCooldowns < p.CooldownWait:
		return WaitForCooldown
	}
	return Refuse
}

// follows is the table. The first row that fits decides.
func follows(p Policy, last Ending) Sequel {
	switch end := last.End; {
	case end == Stopped, end == Survived:
		return NoMore
	case end == Overlapped, last.Mended:
		return StartNow
	case end == Rested && (p.Lasting || last.First):
		return WaitForUse
	case !p.Lasting:
		return NoMore
	case end == Restarted:
		return StartNow
	case end == NotStarted && (last.First || p.Host), end == Finished && p.Host:
		return NoMore
	case end == NotStarted:
		return WaitForUse
	case p.AfterFailure == RetryAtOnce && (p.Host || last.Unused < MaxUnused):
		return StartNow
	case p.AfterFailure != GiveUp, end == DiedEarly && !last.First:
		return WaitForUse
	}
	return NoMore
}

// Outcome is what the engine has seen of a process whose end has begun.
type Outcome struct {
	Verdict
	// Code is its exit status, if it had one. Signalled is set if a signal ended it.
	Code      *int
	Signalled bool
	// Called is set if it had replied and had been sent a call, and Served if it had answered one.
	Called, Served  bool
	Host, Survivors bool
}

// End classifies an outcome. Retried is set if the process was itself the second try after an overlap.
func (o Outcome) End(retried bool) End {
	clean := o.Code != nil && *o.Code == 0
	switch cause := o.Cause; {
	case o.Survivors:
		return Survived
	case cause == events.CauseRestart:
		return Restarted
	case cause == events.CauseIdle, cause == events.CauseEvicted, cause == events.CauseLifetime:
		return Rested
	case cause != "" && !cause.Failure():
		return Stopped
	case o.Retry && !retried:
		return Overlapped
	case cause == "" && (clean && (o.Served || o.Host) || o.Host && o.Code == nil && !o.Signalled):
		return Finished // a host whose status nobody saw may as well have
	case !o.Called && !o.Host:
		return DiedEarly
	}
	return Crashed
}

// Dormancy returns the cause that the log gives for a server that waits after such an end.
func (e End) Dormancy() events.Cause {
	switch e {
	case Rested, Finished:
		return events.CauseIdle
	case Restarted:
		return events.CauseRestart
	}
	return events.CauseCooldown
}
