package engine

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/platform"
)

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

// tellOfJobs tells a wrapper's user, once, when a signal goes to what was meant to run on:
// a detached job, or what a launcher left its pipes to. A browser that the server drives is
// detached as a matter of course. A SIGKILL gets its remedy too. It reports whether the
// event was its to tell of.
func (s *Server) tellOfJobs(e events.Event) (told bool) {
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
		what, name := fmt.Sprintf("pid %d (%s)%s", jobs[0].PID, jobs[0].Name, andMore(len(jobs)-1)), plain.Command(jobs[0].Name)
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
