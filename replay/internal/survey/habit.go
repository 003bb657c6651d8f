package survey

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Pattern is a kind of behaviour that has a known next step.
type Pattern string

// The patterns.
const (
	Stuck           Pattern = "stuck"
	CrashLoop       Pattern = "crash_loop"
	OutOfMemory     Pattern = "out_of_memory"
	ForeignSIGKILL  Pattern = "foreign_sigkill"
	Unguarded       Pattern = "no_keeper"
	IgnoresSIGTERM  Pattern = "ignores_sigterm"
	LeavesProcesses Pattern = "leaves_processes"
	IgnoresStdin    Pattern = "ignores_stdin"
)

type rule struct {
	pattern Pattern
	shows   func(*story.Life) bool // nil if no single life can show it
	finding string
	next    string
}

// rules holds the patterns, the gravest first.
var rules = []rule{
	{
		Stuck, (*story.Life).Stuck, "has processes that could not be ended",
		"Run 'mcplc reap'. If they stay, see whether they belong to another user or hang in the kernel (state D in ps).",
	},
	{
		CrashLoop, nil, "is in a crash loop",
		"Read its last stderr with 'mcplc explain ID' and mend the cause; 'mcplc check' tries it, and 'mcplc cooldown clear' lifts the wait.",
	},
	{
		OutOfMemory, outOfMemory, "ran out of memory",
		"Raise the memory limit of its container or service, or recycle it sooner with an idle timeout or a maximum lifetime.",
	},
	{
		ForeignSIGKILL, foreignSIGKILL, "died of a SIGKILL that mcplc did not send",
		"Look in the system's log (journalctl -k, dmesg) at that time for the out-of-memory killer, then for a supervisor or a kill -9.",
	},
	{
		Unguarded, (*story.Life).Unguarded, "ran on after its owner died, until another run found it",
		"It had no keeper, or that was killed too. Leave keepers on, or run 'mcplc reap' whenever the owner exits.",
	},
	{
		IgnoresSIGTERM, (*story.Life).IgnoredSIGTERM, "ignores SIGTERM and had to be killed",
		"If it needs longer to shut down, raise --grace; otherwise make it exit on SIGTERM.",
	},
	{
		LeavesProcesses, (*story.Life).LeftProcesses, "leaves processes behind when it exits",
		"Make it end its children. If one is meant to stay, name it with --spare.",
	},
	{
		IgnoresStdin, (*story.Life).IgnoredStdin, "ignores its stdin closing",
		"Make it exit at the end of stdin, as MCP asks. Until then every stop waits out the grace, which --grace shortens.",
	},
}

func outOfMemory(l *story.Life) bool {
	exit := l.First(events.Exited)
	return exit != nil && exit.OOM
}

func foreignSIGKILL(l *story.Life) bool { return l.ForeignKill() && !outOfMemory(l) }

// Habit is a pattern as one server shows it.
type Habit struct {
	Pattern Pattern
	Server  *Server
	// Count is how many instances showed it; for a crash loop, the length of the latest.
	Count int
	// Instance is the latest of them, which ended at Time.
	Instance events.InstanceID
	Time     time.Time

	seq     uint64
	span    time.Duration
	culprit string
}

func (h *Habit) note(l *story.Life) {
	if l.Seq < h.seq {
		return
	}
	h.seq, h.Instance, h.Time, h.culprit = l.Seq, l.ID, cmp.Or(l.End(), l.Start), ""
	switch h.Pattern {
	case IgnoresSIGTERM:
		h.culprit = words.Processes(l.Kill(events.SIGKILL).Processes)
	case LeavesProcesses:
		h.culprit = words.Processes(l.Orphans())
	case Stuck:
		h.culprit = words.Processes(l.First(events.ReapFailed).Processes)
	}
}

func (h *Habit) rank() int {
	return slices.IndexFunc(rules, func(r rule) bool { return r.pattern == h.Pattern })
}

// Finding says what the server does.
func (h *Habit) Finding() string {
	does := rules[h.rank()].finding
	if h.Pattern == CrashLoop && h.Server.LastID != h.Instance {
		does = "was in a crash loop"
	}
	return words.Server(h.Server.Scope, h.Server.Server) + " " + does
}

// Proof says how often it did that, and where to see it.
func (h *Habit) Proof(zone *time.Location) string {
	often := fmt.Sprintf("%d of %d starts, latest", h.Count, h.Server.Starts)
	switch {
	case h.Pattern == CrashLoop:
		often = fmt.Sprintf("%d failures in a row within %s, latest", h.Count, words.Duration(h.span))
	case h.Server.Starts == 1:
		often = "its only start,"
	}
	proof := often + " " + words.ID(h.Instance) + " at " + words.Time(h.Time, zone)
	if h.culprit != "" {
		proof += ", with " + h.culprit
	}
	return proof
}

// Next says what to do about it.
func (h *Habit) Next() string { return rules[h.rank()].next }

// Habits returns the servers' habits: the gravest first, then the latest.
func Habits(servers []*Server) []*Habit {
	var all []*Habit
	for _, s := range servers {
		all = append(all, s.habits...)
	}
	slices.SortFunc(all, func(a, b *Habit) int { return cmp.Or(a.rank()-b.rank(), cmp.Compare(b.seq, a.seq)) })
	return all
}
