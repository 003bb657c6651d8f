package lifecycle

import (
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

// leaveWait is how long a client that may have signalled the server itself, past the
// wrapper, has to close the connection too.
const leaveWait = 500 * time.Millisecond

// client is what is known of a wrapper's client.
type client struct {
	// left is set if it left before it could know of the server's end.
	left bool
	// asked is when the server's stdin was closed, or the first rung began.
	asked time.Time
	// cutAt, if set, ends the first rung early.
	cutAt time.Time
	// held is the leader's exit while it waits to be judged, and heldAt its time.
	held   *LeaderExited
	heldAt time.Time
}

// killedByClient reports whether a status is one that a client's signal leads to.
func killedByClient(status LeaderExited, replied bool) bool {
	if status.Code == nil {
		return slices.Contains([]events.Signal{events.SIGHUP, events.SIGINT, events.SIGTERM, events.SIGKILL}, status.Signal)
	}
	return *status.Code == 0 && replied || slices.Contains([]int{128 + 1, 128 + 2, 128 + 9, 128 + 15}, *status.Code)
}

// hold puts off an exit that the client may have caused, until it has had the time to leave.
// A clean exit after a call is no failure either way, and its successor should not wait.
func (m *machine) hold(status LeaderExited) bool {
	if !m.Limits.Wrapped || m.Phase != Running || m.client.left || m.outputEnded ||
		!killedByClient(status, !m.replied.IsZero()) || status.Used && status.Code != nil && *status.Code == 0 {
		return false
	}
	m.Phase, m.deadline, m.client.held, m.client.heldAt = Checking, m.now.Add(leaveWait), &status, m.now
	m.do(RefuseInput{}, EndOutput, SetTimer{m.deadline})
	return true
}

// release goes on with an exit that was held, and reports whether there was one.
func (m *machine) release() bool {
	held := m.client.held
	m.client.held = nil
	if held != nil {
		m.exit(*held)
	}
	return held != nil
}

// clientLeft takes the client's close, signal or death.
func (m *machine) clientLeft() {
	m.client.left = m.client.left || m.Limits.Wrapped && !m.outputEnded
	m.release()
}

// noteAsked takes the close of stdin, or the beginning of the first rung.
func (m *machine) noteAsked() {
	if m.client.asked.IsZero() {
		m.client.asked = m.now
	}
}

// patience is the leader's at each rung. Somebody waits for the successor of a broken one.
func (m *machine) patience() time.Duration {
	if m.Stop.Cause.Failure() {
		return 0
	}
	return m.Limits.Patience
}

// follow keeps the first rung as patient as the client: its next signal ends it, and its
// death leaves the ordinary grace.
func (m *machine) follow(stop Stop, first bool) {
	switch {
	case m.Limits.Patience == 0:
	case stop.Cause == events.CauseClientDied:
		m.noteAsked()
		m.client.cutAt = m.client.asked.Add(m.Limits.Grace)
		if m.Phase == Stopping {
			m.cut()
		}
	case !first && stop.Signal != "" && stop.Signal != events.SIGTERM:
		m.do(Terminate)
	}
}

// cut ends the first rung if that is due.
func (m *machine) cut() {
	if at := m.client.cutAt; m.now.Before(at) {
		m.do(SetTimer{at})
	} else if !at.IsZero() {
		m.do(Terminate)
	}
}
