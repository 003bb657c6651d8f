package engine

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/store"
)

// quietStart is how long a server runs before its usage may get an event of its own. One
// that ends sooner has it all in the event of its exit.
const quietStart = 3 * time.Second

// recorder keeps what a server does and costs: totals for the log, and a line beside it for
// each call. None of its methods waits for the disk, but close.
type recorder struct {
	mu    sync.Mutex
	meter usage.Meter
	// lines begins with the first call, unless openLines is nil.
	lines     *stderrlog.Writer
	openLines func() *stderrlog.Writer

	// cpu is what each member of the tree had used at the last sample, and cpuSeen the sum
	// of all that was ever seen so.
	cpu     map[events.Identity]time.Duration
	cpuSeen time.Duration
}

// keepLines has calls written beside the log, unless that is turned off.
func (r *recorder) keepLines(e *Engine, about subject, off bool, secrets *redact.Redactor, unstarted bool) {
	if e.opts.Dir == "" || off {
		return
	}
	note := stderrlog.Note{Scope: about.scope, Server: about.name, Run: about.run, Unstarted: unstarted}
	r.openLines = func() *stderrlog.Writer {
		return stderrlog.CallsIn(e.opts.Dir).NewWriter(about.id, note, secrets, e.isOpen)
	}
}

func (r *recorder) addCall(c usage.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.Outcome.Ended() {
		r.meter.Count(&c)
	}
	if r.lines == nil && r.openLines != nil {
		r.lines = r.openLines()
	}
	r.lines.AddCall(&c)
}

// addSample takes a tree's memory, and the members whose CPU time is the server's own. Two
// sums are lower bounds of that time: of what each member was seen to use, and of what the
// present ones have used with the children that they waited for.
func (r *recorder) addSample(memory uint64, own platform.Members, withChildren bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var present time.Duration
	cpu := make(map[events.Identity]time.Duration, len(own))
	for _, m := range own {
		cpu[m.Identity] = m.CPU
		r.cpuSeen += max(0, m.CPU-r.cpu[m.Identity])
		if withChildren {
			present += m.CPU + m.ChildCPU
		}
	}
	r.cpu = cpu
	r.meter.Sample(time.Now(), memory, max(r.cpuSeen, present))
}

// take returns the totals that choose takes from the meter, which may be none.
func (r *recorder) take(choose func(*usage.Meter) *events.Usage) *events.Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return choose(&r.meter)
}

func ifDue(m *usage.Meter) *events.Usage { return m.TakeIfDue(time.Now()) }

func ifCalled(m *usage.Meter) *events.Usage {
	if !m.HasCalls() {
		return nil
	}
	return m.Take()
}

func (r *recorder) close() {
	r.mu.Lock()
	lines := r.lines
	r.lines, r.openLines = nil, nil
	r.mu.Unlock()
	lines.Close(diskWait)
}

// isOpen tells the files beside the log which instances to prune last.
func (e *Engine) isOpen(id events.InstanceID) (open bool) {
	e.log.Peek(func() { _, open = e.ledgers.Instance(id) })
	return open
}

// measure takes a sample of the tree, unless its leader has begun to exit: the memory of
// that moment is no part of its life. It returns the memory.
func (s *Server) measure(members platform.Members) (memory uint64, valid bool) {
	at := slices.IndexFunc(members, func(m platform.Member) bool { return m.PID == s.leader.PID })
	if at < 0 || members[at].Exiting || members[at].Memory == 0 {
		return 0, false
	}
	memory, _ = members.Usage()
	if s.host != nil {
		members = s.withoutServers(members)
	}
	s.usage.addSample(memory, members, s.host == nil)
	return memory, true
}

// withoutServers leaves out the processes that a host's wrappers account for.
func (s *Server) withoutServers(members platform.Members) platform.Members {
	theirs := map[events.Identity]bool{}
	s.eng.log.Peek(func() {
		for _, in := range s.eng.ledgers.ViewInstances().Active {
			for _, p := range in.Processes {
				theirs[p.Identity] = theirs[p.Identity] || in.Seq > s.intent.Load()
			}
		}
	})
	return slices.DeleteFunc(slices.Clone(members), func(m platform.Member) bool { return theirs[m.Identity] })
}

// measureKnown reads the members of the last sample once more, between two samples.
func (s *Server) measureKnown() {
	known := []events.Process{s.leader.Process()}
	if sampled := s.sampled.Load(); sampled != nil {
		known = *sampled
	}
	var members platform.Members
	for _, p := range known {
		if info, err := platform.Reread(s.eng.sys.table(), p.Identity); err == nil && !info.Ended {
			members = append(members, platform.Member{Info: info})
		}
	}
	s.measure(members)
}

// takeUsage is takeSampled for an event that comes between two samples. It measures first: an
// idle server adds no event after it is ready, and the last sample may be from the middle of its start.
func (s *Server) takeUsage(choose func(*usage.Meter) *events.Usage) *events.Usage {
	if !s.exiting() {
		s.measureKnown()
	}
	return s.takeSampled(choose)
}

// takeSampled returns the server's usage since it was last taken, if choose takes it.
func (s *Server) takeSampled(choose func(*usage.Meter) *events.Usage) *events.Usage {
	u := s.usage.take(choose)
	if u != nil {
		u.Version = s.frames.ServerVersion()
	}
	return u
}

// recordUsage gives the server's usage an event of its own, if choose takes it.
func (s *Server) recordUsage(choose func(*usage.Meter) *events.Usage) {
	u := s.takeSampled(choose)
	if u != nil {
		s.record(events.Event{Kind: events.UsageSeen, Usage: u})
	}
}

// unserved records a server's calls that no instance could take, or has taken yet. It has no samples
// to go by, so it has a timer, and it ends after a minute without a call.
type unserved struct {
	recorder
	about   subject
	id      events.InstanceID // of its files
	secrets *redact.Redactor
	timer   *time.Timer
	// These are under the engine's mutex. Resting is set while all its calls are in the log, and
	// waiting counts those whose wait is yet to be closed in the same file.
	resting bool
	waiting int
	// ended is set once a call has ended without a server.
	ended bool
}

// onlyWaited reports whether it has nothing but waits that are over.
func (u *unserved) onlyWaited() bool { return !u.ended && u.waiting == 0 }

// dropUnserved forgets a recorder and closes its files. It removes those that tell nothing, so that
// they push out no real calls. It needs e.mu held.
func (e *Engine) dropUnserved(u *unserved) {
	u.timer.Stop()
	delete(e.unserved, u.about)
	e.closingCalls.Go(func() {
		u.close()
		if u.onlyWaited() && e.opts.Dir != "" {
			stderrlog.CallsIn(e.opts.Dir).Remove(u.id)
		}
	})
}

// recordWait gives a call a line if it waits long for a server. Over must be called when
// a server takes the call or it ends.
func (e *Engine) recordWait(spec private.Callee, c usage.Call) (over func()) {
	record := func(outcome usage.Outcome) {
		c.Outcome, c.Duration = outcome, time.Since(c.Time)
		c.Wake = c.Duration
		e.recordUnserved(spec, c)
	}
	recorded := make(chan struct{})
	timer := time.AfterFunc(noteAfter-time.Since(c.Time), func() {
		defer close(recorded)
		record(usage.Waiting)
	})
	return sync.OnceFunc(func() {
		inTime := timer.Stop()
		if !inTime {
			<-recorded
			record(usage.WaitOver)
		}
	})
}

// recordUnserved takes a call that has no server.
func (e *Engine) recordUnserved(spec private.Callee, c usage.Call) {
	about := subject{run: e.Run(), scope: spec.Scope, name: spec.Name}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.unserved == nil {
		return // the run is over
	}
	u := e.unserved[about]
	if u == nil {
		u = &unserved{about: about, id: events.InstanceID(e.sys.newID()), secrets: redact.New(slices.Concat(os.Environ(), spec.Env), spec.Args)}
		u.keepLines(e, subject{about.run, u.id, about.scope, about.name}, spec.NoCallLog, u.secrets, true)
		u.timer = time.AfterFunc(time.Second, func() { e.flushUnserved(u) })
		e.unserved[about] = u
	}
	u.addCall(c)
	switch c.Outcome {
	case usage.Waiting:
		u.waiting++
	case usage.WaitOver:
		u.waiting--
	default:
		u.ended = true
	}
	if u.onlyWaited() {
		e.dropUnserved(u)
	} else if u.resting {
		u.resting = false
		u.timer.Reset(max(time.Second, u.meter.Pause(time.Now())))
	}
}

func (e *Engine) flushUnserved(u *unserved) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.unserved[u.about] != u:
	case u.resting && u.waiting == 0:
		e.dropUnserved(u)
	default:
		e.postUnserved(u, ifDue)
		u.resting = !u.meter.HasCalls()
		u.timer.Reset(usage.MaxPause)
	}
}

func (e *Engine) postUnserved(u *unserved, choose func(*usage.Meter) *events.Usage) {
	totals := u.take(choose)
	if totals != nil {
		event := u.secrets.Event(u.about.about(events.Event{Kind: events.UsageSeen, Usage: totals}))
		e.log.Post(func(emit store.Emit) {
			e.recordRun(emit)
			emit(event)
		})
	}
}

// closeUnserved records what is left, before the run ends.
func (e *Engine) closeUnserved() {
	e.mu.Lock()
	all := e.unserved
	e.unserved = nil
	e.mu.Unlock()
	for _, u := range all {
		u.timer.Stop()
		e.postUnserved(u, ifCalled)
		e.closingCalls.Go(u.close)
	}
	e.closingCalls.Wait()
}
