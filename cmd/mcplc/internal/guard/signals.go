package guard

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/wrapper"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
)

// obeyLimit is how long after a signal that may mean something else, such as "reload" or
// "cancel this line", the host's exit is taken for its answer.
const obeyLimit = 5 * time.Second

// ending are the signals with which people end a program.
var ending = []events.Signal{events.SIGTERM, events.SIGINT, events.SIGHUP, "SIGQUIT"}

// signals receives guard's signals, in one goroutine.
type signals struct {
	// forward has those that the host is yet to get.
	forward chan events.Signal
	caught  chan os.Signal
	calls   chan func()

	// The rest is that goroutine's.
	job  *job
	host int  // its pid, or 0
	idle bool // guard only waits for a cooldown
	// heard has when each ending signal last came, since the last host's end.
	heard map[events.Signal]time.Time
	// obeyed is the signal that the last host's end was the answer to, if any.
	obeyed events.Signal
	// callOff ends the latest start.
	callOff context.CancelFunc
}

// catchSignals catches them for the rest of the process's life, but for those that it was
// started to ignore, as under nohup: the host inherits that.
func catchSignals() *signals {
	s := &signals{
		forward: make(chan events.Signal, 16), caught: make(chan os.Signal, 64), calls: make(chan func()),
		heard: map[events.Signal]time.Time{}, callOff: func() {},
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a warning may meet a closed stderr
	for sig := range passedOn {
		if !sys.SignalIgnored(sig) {
			signal.Notify(s.caught, sig)
		}
	}
	s.job = joinJob()
	go func() {
		for {
			select {
			case sig := <-s.caught:
				s.handle(sig)
			case call := <-s.calls:
				call()
			}
		}
	}()
	return s
}

// do runs a function in the signals' goroutine, after those that are waiting there.
func (s *signals) do(call func()) {
	done := make(chan struct{})
	s.calls <- func() {
		defer close(done)
		for len(s.caught) > 0 {
			s.handle(<-s.caught)
		}
		call()
	}
	<-done
}

func (s *signals) handle(sig os.Signal) {
	name := passedOn[sig]
	if slices.Contains(ending, name) {
		s.heard[name] = time.Now()
		s.callOff()
	}
	due := s.job.pass(sig, s.host, s.idle)
	if due {
		select {
		case s.forward <- name:
		default: // the kernel merges signals too
		}
	}
}

// attach says that a host runs.
func (s *signals) attach(pid int) { s.do(func() { s.host = pid }) }

// waiting says that nothing happens until the next start.
func (s *signals) waiting() { s.do(func() { s.idle = true }) }

// untilEnded returns the context for the next start, which an ending signal calls off.
func (s *signals) untilEnded() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	s.do(func() {
		s.callOff()
		s.callOff = cancel
		if len(s.heard) > 0 {
			cancel()
		}
	})
	return ctx
}

// starting says that a start begins. Signals that came while there was no host are not for the next.
func (s *signals) starting() {
	s.do(func() {
		s.idle = false
		for more := true; more; {
			select {
			case <-s.forward:
			default:
				more = false
			}
		}
	})
}

// interruption returns an ending signal that has come since the last host's end, or "".
func (s *signals) interruption() (sig events.Signal) {
	s.do(func() {
		if i := slices.IndexFunc(ending, func(sig events.Signal) bool { return !s.heard[sig].IsZero() }); i >= 0 {
			sig = ending[i]
		}
	})
	return sig
}

// dismissed takes the host's exit, and says how it was asked for, or returns "" if it was not.
func (s *signals) dismissed(code *int, died events.Signal) (reason string) {
	status := wrapper.ExitStatus(code, died)
	s.do(func() {
		defer clear(s.heard)
		s.host, s.obeyed = 0, ""
		if died == "SIGPIPE" {
			reason = "the reader of its output was gone"
		}
		// One sent to the whole job may have ended the host before it came through here.
		for _, sig := range s.job.recent(status) {
			if name := passedOn[sig]; slices.Contains(ending, name) {
				s.heard[name] = time.Now()
			}
		}
		for _, sig := range ending {
			at, heard := s.heard[sig]
			obeyed := sig == events.SIGTERM || status == wrapper.ExitStatus(nil, sig) || died == "" && time.Since(at) < obeyLimit
			if heard && obeyed {
				reason, s.obeyed = "its guard got "+string(sig), sig
				return
			}
		}
	})
	return reason
}

// choseToEnd reports whether no signal asked for the last host's end but Ctrl-C, with which a
// person quits many a client.
func (s *signals) choseToEnd() (chose bool) {
	s.do(func() { chose = s.obeyed == "" || s.obeyed == events.SIGINT })
	return chose
}

func (s *signals) close() { s.do(s.job.leave) }
