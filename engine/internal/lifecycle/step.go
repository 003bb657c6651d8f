package lifecycle

import (
	"cmp"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	// exitWait is how long a leader that has closed its stdout, or begun to exit, has to
	// finish that. A client sees the output end before the engine hears of the exit, and
	// must not turn a crash into a stop by reacting quickly.
	exitWait = time.Second
	// statusWait is how long the status of a leader may lag behind the end of its tree.
	statusWait = 5 * time.Second
)

// Step returns the state after an input, and what is to be done about it.
func Step(s State, in Input, now time.Time) (State, []Effect) {
	if s.Phase == Done {
		return s, nil
	}
	m := machine{State: s, now: now}
	switch in := in.(type) {
	case Started:
		m.start(in.At)
	case StartFailed:
		if m.Phase == Starting {
			m.Phase = Done
		}
	case Stop:
		m.ask(in)
	case Kill:
		m.shortenDrain(0)
		m.do(KillNow)
	}
	if s.Phase != Starting {
		m.observe(in)
	}
	return m.State, m.effects
}

// machine is a step under way.
type machine struct {
	State
	now     time.Time
	effects []Effect
}

func (m *machine) do(effects ...Effect) { m.effects = append(m.effects, effects...) }

// observe takes the inputs that only an instance with a leader can have.
func (m *machine) observe(in Input) {
	switch in := in.(type) {
	case Replied:
		if m.replied.IsZero() && !m.exited {
			m.replied, m.readyBy = m.now, time.Time{}
			m.do(Record{events.Event{Kind: events.Ready, Time: m.now, Duration: m.now.Sub(m.started)}}, SetTimer{m.now})
		}
	case SetIdle:
		m.Limits.Idle = in.Limit
		m.do(SetTimer{m.now})
	case SetProbes:
		m.liveness = liveness{SetProbes: in}
		m.do(SetTimer{m.now})
	case MaySleep:
		m.maySleep = true
		m.do(SetTimer{m.now})
	case Suspended:
		m.postpone(in.For)
	case Tick:
		m.tick(in)
	case Measured:
		m.measured(in.Memory)
	case StdinClosed:
		well := !in.Exiting && !m.exited && m.stdoutClosed.IsZero() && !m.Stop.Cause.Failure()
		m.stdinClosed = m.stdinClosed || well && m.client.held == nil
		m.noteAsked()
		m.clientLeft()
	case StdoutClosed:
		if m.Phase == Running && m.stdoutClosed.IsZero() {
			m.do(SetTimer{m.now})
		}
		if m.stdoutClosed.IsZero() {
			m.stdoutClosed = m.now
		}
	case LeaderChecked:
		m.checked(in.Exiting)
	case LeaderExited:
		held := m.hold(in)
		if !held {
			m.exit(in)
		}
	case GraceOver:
		m.signalled = m.signalled || m.Phase == Stopping
	case TreeEnded:
		m.treeEnded(in.Closing)
	}
}

func (m *machine) start(at time.Time) {
	if m.Phase != Starting {
		return
	}
	m.Phase, m.started = Running, at
	if m.Limits.Ready > 0 {
		m.readyBy = at.Add(m.Limits.Ready)
	}
	m.do(Watch)
	if m.Stop.Cause != "" {
		m.check()
	} else {
		m.do(SetTimer{m.now})
	}
}

// ask takes a stop request. Only the first counts, but a later one can shorten its drain,
// and SIGTERM hurries its ladder.
func (m *machine) ask(stop Stop) {
	first := m.Stop.Cause == "" && m.Phase <= Running
	if first {
		m.Stop = stop
		m.do(RefuseInput{stop.Cause, stop.Drain > 0})
		if m.Phase == Running {
			m.check()
		}
	} else {
		m.shortenDrain(stop.Drain)
	}
	// To whoever called Spawn, a stop from outside is a server that started and was stopped.
	if m.Phase == Starting && !stop.Logged && stop.Cause != events.CauseRestart {
		m.do(CancelStart)
	}
	if stop.Signal == events.SIGTERM {
		m.do(Terminate)
	}
	m.follow(stop, first)
	if stop.Cause == events.CauseClientClosed || stop.Cause == events.CauseClientDied {
		m.clientLeft()
	}
}

func (m *machine) shortenDrain(left time.Duration) {
	switch {
	case m.Phase < Draining && left < m.Stop.Drain:
		m.Stop.Drain = left
		m.do(RefuseInput{m.Stop.Cause, left > 0})
	case m.Phase == Draining && left == 0:
		m.climb()
	case m.Phase == Draining && left < m.deadline.Sub(m.now):
		m.deadline = m.now.Add(left)
		m.do(SetTimer{m.deadline})
	}
}

func (m *machine) check() {
	m.Phase = Checking
	m.do(EndOutput, CheckLeader)
}

// checked goes on with the stop, unless the leader's own exit may still come first.
func (m *machine) checked(exiting bool) {
	if m.Phase != Checking || m.client.held != nil {
		return
	}
	m.deadline = m.stdoutClosed.Add(exitWait)
	if exiting {
		m.deadline = m.now.Add(exitWait)
	}
	if m.now.Before(m.deadline) {
		m.do(SetTimer{m.deadline})
	} else {
		m.stop()
	}
}

// stop takes up the request. A young server that had closed its stdout was broken,
// whatever its caller says.
func (m *machine) stop() {
	if cause := m.Stop.Cause; !m.stdoutClosed.IsZero() && !m.stdinClosed && !m.Stop.Logged &&
		!cause.Failure() && cause != events.CauseShutdown && m.now.Sub(m.started) < m.Limits.Stable {
		m.Stop.Cause, m.Stop.Reason = events.CauseFailed, "it closed its stdout"
	}
	m.stopped = true
	if !m.Stop.Logged {
		m.do(Record{events.Event{
			Kind: events.StopRequested, Time: m.now, Actor: events.ActorOwner,
			Cause: m.Stop.Cause, Signal: m.Stop.Signal, Reason: m.Stop.Reason, Drain: m.Stop.Drain,
		}})
	}
	if m.Stop.Drain == 0 {
		m.climb()
		return
	}
	m.Phase, m.deadline = Draining, m.now.Add(m.Stop.Drain)
	m.do(AwaitQuiet, SetTimer{m.deadline})
}

func (m *machine) climb() {
	if m.Phase == Draining {
		m.do(RefuseInput{Cause: m.Stop.Cause})
	}
	m.Phase, m.signalled = Stopping, m.Stop.Signal != ""
	m.do(Climb{Signal: m.Stop.Signal, Shared: m.Stop.Logged, Patience: m.patience()})
	m.noteAsked()
	m.cut()
}

func (m *machine) tick(use Tick) {
	switch m.Phase {
	case Running:
		m.enforce(use)
	case Draining:
		hung, next := m.hung(use)
		switch {
		case hung || !use.Busy || !m.now.Before(m.deadline):
			m.climb()
		case !next.IsZero() && next.Before(m.deadline):
			m.do(AwaitQuiet, SetTimer{next})
		default:
			m.do(AwaitQuiet, SetTimer{m.deadline})
		}
	case Stopping:
		m.cut()
	case Checking, Closing:
		switch {
		case m.now.Before(m.deadline):
			m.do(SetTimer{m.deadline})
		case m.Phase == Closing:
			m.finish()
		default:
			released := m.release()
			if !released {
				m.stop()
			}
		}
	}
}

// exit always ends the instance: what the leader leaves behind goes down the ladder.
func (m *machine) exit(status LeaderExited) {
	if m.exited {
		return
	}
	m.exited = true
	if m.Phase == Running {
		m.do(RefuseInput{}, EndOutput)
	} else if m.Phase <= Draining && m.Stop.Drain > 0 {
		m.do(RefuseInput{Cause: m.Stop.Cause})
	}
	m.do(RecordExit{
		LeaderExited: status, Replied: !m.replied.IsZero(), Signalled: m.signalled,
		At: cmp.Or(m.client.heldAt, m.now), clientLeft: m.client.left,
		stop: m.Stop, stopped: m.stopped, stdinClosed: m.stdinClosed, stable: m.Limits.Stable,
	})
	switch m.Phase {
	case Running, Checking, Draining:
		m.Phase = Stopping
		m.do(Climb{Shared: !m.stdinClosed})
	case Closing:
		m.finish()
	}
}

// treeEnded finishes the instance, but records the leader's exit first.
func (m *machine) treeEnded(closing events.Event) {
	if m.Phase != Stopping {
		return
	}
	m.closing = closing
	if m.exited || closing.Kind != events.Reaped {
		m.finish()
		return
	}
	m.Phase, m.deadline = Closing, m.now.Add(statusWait)
	m.do(SetTimer{m.deadline})
}

func (m *machine) finish() {
	m.Phase = Done
	if m.closing.Kind == events.Reaped {
		m.closing.Time = m.now
	}
	m.do(Finish{m.closing})
}
