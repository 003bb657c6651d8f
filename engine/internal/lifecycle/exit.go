package lifecycle

import (
	"cmp"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// RecordExit is the effect that appends the leader's exit, with what [RecordExit.Judge]
// makes of it, and then tells the waiters and the ladder.
type RecordExit struct {
	LeaderExited
	// Replied is set if the first reply is on record, and Signalled if a stop had come
	// as far as a signal.
	Replied, Signalled bool
	At                 time.Time
	// The engine sets these once it has read the leader's output: Served if it has answered
	// a call, and Overlapped if it never replied while an earlier copy was ending.
	Served, Overlapped bool
	// LostFile is set if it never replied, and its package is to be installed again.
	LostFile bool
	// Host is set for a gateway or client, which may finish when it likes. AskedToEnd says
	// how it was asked to, if neither the loop nor the log knows.
	Host       bool
	AskedToEnd string

	stop                             Stop
	stopped, stdinClosed, clientLeft bool
	stable                           time.Duration
}

// Verdict says why a leader ended.
type Verdict struct {
	// Cause is empty if it ended unasked.
	Cause  events.Cause
	Reason string
	// Unrecorded, if not empty, is the reason of a stop request that the log still lacks.
	Unrecorded string
	// Failure, if not empty, is the reason for a cooldown.
	Failure string
	// Retry is set if an earlier copy may have been in its way, or its package was damaged.
	Retry bool
}

// HandedOver reports whether the leader ended as a launcher does: unasked and content.
func (x RecordExit) HandedOver() bool {
	return x.Code != nil && *x.Code == 0 && !x.stopped && !x.stdinClosed && !x.clientLeft && !x.Used
}

// cutDown reports whether a SIGKILL struck at work, which a parting client is not presumed to do.
func (x RecordExit) cutDown(exited events.Event) bool {
	killed := x.Signal == events.SIGKILL || x.Code != nil && *x.Code == 128+9
	return killed && (exited.OOM || len(exited.Requests) > 0)
}

// Judge decides whether an exit was a failure. It is asked within a transaction, with
// the cause that the log has by then, since another process may have asked for the stop.
func (x RecordExit) Judge(exited events.Event, logged events.Cause) Verdict {
	v := Verdict{Cause: logged}
	if x.stopped || x.stop.Logged {
		v.Cause, v.Reason = x.stop.Cause, x.stop.Reason
	}
	switch {
	case v.Cause.Failure():
		v.Failure = cmp.Or(x.stop.Reason, string(v.Cause))
	case v.Cause != "":
	case x.AskedToEnd != "":
		v.Cause, v.Unrecorded = events.CauseRequested, x.AskedToEnd
	case x.Host && x.Code != nil && *x.Code == 0:
	case x.stdinClosed && x.Code != nil && *x.Code == 0:
		v.Cause, v.Unrecorded = events.CauseClientClosed, "stdin was closed"
	case x.clientLeft && killedByClient(x.LeaderExited, x.Replied) && !x.cutDown(exited):
		v.Cause, v.Unrecorded = events.CauseClientClosed, "it was ended as the client left"
	case x.Served && x.Code != nil && *x.Code == 0 && !x.stop.Cause.Failure():
	case x.Overlapped, x.LostFile:
		v.Retry = true
	case x.stop.Cause.Failure() || exited.Duration < x.stable:
		v.Failure = text.DescribeExit(x.Code, x.Signal) + " after " + text.Duration(exited.Duration)
		if said := text.LastLine(exited.Stderr); said != "" {
			v.Failure += ": " + said
		}
	}
	return v
}
