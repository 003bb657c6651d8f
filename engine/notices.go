package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
)

// notices feeds the host's logger from a goroutine of its own, so that a handler that
// blocks holds up neither a kill nor the log's lock.
type notices struct {
	logger *slog.Logger
	queue  *wait.Queue[slog.Record]
	// lastFailure is when a failing log was last mentioned.
	lastFailure atomic.Int64
}

func newNotices(logger *slog.Logger) *notices {
	n := &notices{logger: logger}
	if logger != nil {
		n.queue = wait.NewQueue(64, func(r slog.Record) {
			_ = logger.Handler().Handle(context.Background(), r) // as slog itself does
		})
	}
	return n
}

func (n *notices) close() {
	if n.logger != nil {
		n.queue.Close()
		wait.Within(time.Second, n.queue.Done())
	}
}

func (n *notices) say(level slog.Level, message string, attrs ...slog.Attr) {
	if n.logger == nil || !n.logger.Enabled(context.Background(), level) {
		return
	}
	r := slog.NewRecord(time.Now(), level, message, 0)
	r.AddAttrs(attrs...)
	n.queue.Offer(r, 0) // if there is no room, the log has it
}

func (n *notices) warn(about subject, message string) {
	n.say(slog.LevelWarn, about.label()+" "+message, slog.String("instance", string(about.id)))
}

// step warns of the steps in an instance's end that a person should hear about.
func (n *notices) step(e events.Event) {
	about := subject{e.Run, e.Instance, e.Scope, e.Server}
	switch {
	case e.Kind == events.KillSent && e.Signal == events.SIGKILL:
		n.warn(about, killed(e))
	case e.Kind == events.ReapFailed:
		n.warn(about, "is not fully ended: "+e.Reason)
	case e.Kind == events.KeeperLost:
		n.warn(about, "lost its keeper and runs on without")
	}
}

func killed(e events.Event) string {
	return fmt.Sprintf("did not end when asked; killed pid %d (%s)%s", e.PID, e.Processes[0].Name, andMore(len(e.Processes)-1))
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", n)
}

func (n *notices) committed(e events.Event) {
	if e.Kind == events.LogDamaged {
		message := "the log was repaired"
		if e.Lost > 0 {
			message += fmt.Sprintf(" and lost %d of its events", e.Lost)
		}
		n.say(slog.LevelWarn, message+": "+e.Reason, slog.String("set_aside", e.File))
	}
	if n.logger != nil && n.logger.Enabled(context.Background(), slog.LevelDebug) {
		n.say(slog.LevelDebug, string(e.Kind), slog.Uint64("seq", e.Seq),
			slog.String("scope", e.Scope), slog.String("server", e.Server), slog.String("instance", string(e.Instance)))
	}
}

// logFailed warns at most once a minute.
func (n *notices) logFailed(err error) {
	now, last := time.Now().Unix(), n.lastFailure.Load()
	if now-last < 60 {
		return
	}
	first := n.lastFailure.CompareAndSwap(last, now)
	if first {
		n.say(slog.LevelWarn, "the log is behind and will catch up when it can: "+err.Error())
	}
}

// Subscription delivers an engine's events once they are durable: those about its
// run and those that it wrote about others.
type Subscription struct {
	eng  *Engine
	only events.InstanceID // if set, it gets the events of that instance instead
	// collect, if set, gets every event of the log instead, under the engine's mutex.
	collect *[]events.Event
	events  chan events.Event
	dropped atomic.Uint64
}

// Subscribe begins a subscription. It holds 1,024 events for a slow reader and drops
// what comes beyond that, so it never blocks the engine.
func (e *Engine) Subscribe() *Subscription { return e.subscribe(&Subscription{}, 1024) }

func (e *Engine) subscribe(s *Subscription, size int) *Subscription {
	s.eng, s.events = e, make(chan events.Event, size)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.subs == nil {
		close(s.events)
	} else {
		e.subs[s] = true
	}
	return s
}

// Events is closed after the engine's last event, or by [Subscription.Close]. The
// slices in an event are shared, and must not be written to.
func (s *Subscription) Events() <-chan events.Event { return s.events }

// Dropped counts the events that the reader was too slow for. The log has them all.
func (s *Subscription) Dropped() uint64 { return s.dropped.Load() }

// Close ends the subscription. It is safe to repeat.
func (s *Subscription) Close() {
	s.eng.mu.Lock()
	defer s.eng.mu.Unlock()
	if s.eng.subs[s] {
		delete(s.eng.subs, s)
		close(s.events)
	}
}

// publish gets each event of the log, whoever wrote it.
func (e *Engine) publish(event events.Event) {
	e.steer(event)
	own := event.Run == e.Run() || event.By == e.Run() || event.Kind == events.LogDamaged
	if own {
		e.notices.committed(event)
		e.pending.forget(func(projector.Cooldown) bool { return true }) // the log works again
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for s := range e.subs {
		if s.collect != nil {
			*s.collect = append(*s.collect, event)
			continue
		}
		if s.only == "" && !own || s.only != "" && s.only != event.Instance {
			continue
		}
		select {
		case s.events <- event:
		default:
			s.dropped.Add(1)
		}
	}
}

func (e *Engine) closeSubscriptions() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for s := range e.subs {
		close(s.events)
	}
	e.subs = nil
}

// noteDetached remembers the members that have lost their parent while the leader lives, as
// a job does that a shell put in the background.
func (s *Server) noteDetached(members platform.Members) {
	if !s.eng.wraps() {
		return
	}
	alive := map[int]bool{}
	for _, m := range members {
		alive[m.PID] = true
	}
	if !alive[s.leader.PID] {
		return
	}
	var detached []events.Identity
	for _, m := range members {
		if m.PID != s.leader.PID && !alive[m.PPID] {
			detached = append(detached, m.Identity)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.detached = detached
}

// warnOfDetached tells a wrapper's user, once, when a signal goes to what was meant to run on:
// a detached job, or what a launcher left its pipes to. A browser that the server drives is
// detached as a matter of course. A SIGKILL gets its remedy too. It reports whether the
// event was its to tell of.
func (s *Server) warnOfDetached(e events.Event) (handled bool) {
	if e.Kind != events.KillSent || !s.eng.wraps() || s.leader == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	browsers := map[int]bool{}
	for _, p := range e.Processes {
		browsers[p.SID] = browsers[p.SID] || platform.PartOfBrowser(p.Name)
	}
	handedOver := s.handedOver.Load()
	jobs := slices.DeleteFunc(slices.Clone(e.Processes), func(p events.Process) bool {
		if p.SID != s.leader.SID {
			return browsers[p.SID]
		}
		return p.PID == s.leader.PID || platform.PartOfBrowser(p.Name) || !handedOver && !slices.ContainsFunc(s.detached, p.Same)
	})
	if len(s.named) == 0 && len(jobs) > 0 {
		what, name := fmt.Sprintf("pid %d (%s)%s", jobs[0].PID, jobs[0].Name, andMore(len(jobs)-1)), text.Command(jobs[0].Name)
		message := fmt.Sprintf("had detached %s, which ends with it; to keep that running, use --spare %s", what, name)
		if handedOver {
			message = fmt.Sprintf("exited and left %s, which ends with it; a launcher must exec its server or wait for it, and --spare %s keeps a job running", what, name)
		}
		s.eng.notices.say(slog.LevelWarn, s.label()+" "+s.redactor.Text(message))
		for _, p := range jobs {
			s.named = append(s.named, p.Identity)
		}
	}
	unnamed := func(p events.Process) bool { return !slices.ContainsFunc(s.named, p.Same) }
	// No grace would have helped a server that hung or kept growing.
	cause := s.frames.StopCause()
	if e.Signal == events.SIGKILL && slices.ContainsFunc(e.Processes, unnamed) && cause != events.CauseMemory && cause != events.CauseHung {
		s.eng.notices.say(slog.LevelWarn, s.label()+" "+killed(e)+"; if it needs more time, raise --grace")
	}
	return true
}
