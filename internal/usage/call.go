// Package usage is the arithmetic of what servers do and cost: a call, the bounded totals
// that an owner keeps for the log, and their sums for those who read it. It does no I/O.
package usage

import (
	"cmp"
	"time"
)

// NpxSuffix follows a server's name in that of the npx which installs or updates it. That is no
// server, and has no usage.
const NpxSuffix = " (npx)"

// Outcome is how a call ended.
type Outcome string

// The outcomes. Of those that end a call, all but OK are failures.
const (
	OK            Outcome = "ok"
	ToolError     Outcome = "tool_error"     // a result with isError
	ProtocolError Outcome = "protocol_error" // a JSON-RPC error, or mcplc's own where no server took the call
	Cancelled     Outcome = "cancelled"      // the client gave it up
	Unanswered    Outcome = "unanswered"     // the server or its owner ended first
	Waiting       Outcome = "waiting"        // it has not ended, and is in no total
	WaitOver      Outcome = "wait_over"      // it no longer waits for a server, and its end has a line of its own
)

// Ended reports whether the outcome is a call's last, and so counts.
func (o Outcome) Ended() bool { return o != Waiting && o != WaitOver }

// Failed reports whether the client went without what it had asked for.
func (o Outcome) Failed() bool { return o != OK && o.Ended() }

// Words names the outcome for people.
func (o Outcome) Words() string {
	switch o {
	case ToolError:
		return "tool error"
	case ProtocolError:
		return "protocol error"
	case Unanswered:
		return "never answered"
	}
	return string(o)
}

// Call is one request of a client for work. It has neither the arguments nor the result.
type Call struct {
	// Time is when the client made it.
	Time time.Time `json:"time,omitzero"`
	// N counts an instance's calls from 1, in the order in which they ended.
	N      uint64 `json:"n,omitempty"`
	Method string `json:"method"`
	Tool   string `json:"tool,omitempty"`
	// Duration is how long the client waited, and Wake how much of that passed before a
	// server took the call.
	Duration     time.Duration `json:"duration_ns"`
	Wake         time.Duration `json:"wake_ns"`
	RequestBytes int64         `json:"request_bytes"`
	ReplyBytes   int64         `json:"reply_bytes"`
	Outcome      Outcome       `json:"outcome"`
	// Message is the start of a failure's message.
	Message string `json:"message,omitempty"`
}

// Name returns the call's tool, or else its method.
func (c Call) Name() string { return cmp.Or(c.Tool, c.Method) }
