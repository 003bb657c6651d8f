package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Pattern is a kind of behaviour that has a known next step.
type Pattern string

// The patterns.
const (
	Stuck            Pattern = "stuck"
	CrashLoop        Pattern = "crash_loop"
	OutOfMemory      Pattern = "out_of_memory"
	OverMemory       Pattern = "over_memory_limit"
	Hangs            Pattern = "hangs"
	ForeignSIGKILL   Pattern = "foreign_sigkill"
	Unguarded        Pattern = "no_keeper"
	IgnoresSIGTERM   Pattern = "ignores_sigterm"
	LeavesProcesses  Pattern = "leaves_processes"
	Collides         Pattern = "collides"
	RefusesHandshake Pattern = "refuses_handshake"
	SlowHandshake    Pattern = "slow_handshake"
	UnansweredCalls  Pattern = "unanswered_calls"
	NewVersionFails  Pattern = "new_version_fails"
	MemoryGrows      Pattern = "memory_grows"
	RefusedStarts    Pattern = "refused_starts"
	NoRoom           Pattern = "no_room"
	WaitedInLine     Pattern = "waited_in_line"
	ManyCopies       Pattern = "many_copies"
	StrayOutput      Pattern = "stray_output"
	IgnoresStdin     Pattern = "ignores_stdin"
)

type rule struct {
	pattern Pattern
	shows   func(*story.Instance) bool // nil if no single instance can show it
	finding string
	next    string
}

// rules holds the patterns, the most serious first.
var rules = []rule{
	{
		Stuck, (*story.Instance).Stuck, "has processes that could not be ended",
		"Run 'mcplc reap'. If they stay, see whether they belong to another user or hang in the kernel (state D in ps).",
	},
	{
		CrashLoop, nil, "is in a crash loop",
		"Read its last stderr with 'mcplc explain ID' and mend the cause; 'mcplc check' tries it, and 'mcplc cooldown clear' lifts the wait.",
	},
	{
		NewVersionFails, nil, "began to fail with a new version",
		"See the failures with 'mcplc calls --failed' and 'mcplc explain ID', and pin the earlier version in its command until they are mended.",
	},
	{
		OutOfMemory, outOfMemory, "ran out of memory",
		"Raise the memory limit of its container or service, or recycle it sooner with an idle timeout or a maximum lifetime.",
	},
	{
		OverMemory, stoppedFor(events.CauseMemory), "went over its memory limit",
		"If it needs that much, raise --max-memory. If it leaks, --restart brings it back each time, and --idle renews it between uses.",
	},
	{
		Hangs, stoppedFor(events.CauseHung), "hung, and was stopped for it",
		"See the call that it never answered with 'mcplc explain ID'. If it does one thing at a time and that call was only slow, raise --hang-timeout.",
	},
	{
		ForeignSIGKILL, foreignSIGKILL, "died of a SIGKILL that mcplc did not send",
		"Look in the system's log (journalctl -k, dmesg) at that time for the out-of-memory killer, then for a supervisor or a kill -9.",
	},
	{
		Collides, (*story.Instance).Collided, "failed to start while another copy of it ran",
		"The copies may need the same port, lock or profile. Find the other with 'mcplc ps' and close its client or 'mcplc stop ID' it, or give each its own.",
	},
	{
		RefusesHandshake, func(inst *story.Instance) bool { return inst.Handshake() == events.HandshakeRefused }, "answered the handshake with an error",
		"Its message, and 'mcplc logs ID', may name a missing setting or a protocol version. Mend its entry or update it; 'mcplc check' tries it.",
	},
	{
		SlowHandshake, slowHandshake, "kept its client waiting for the handshake",
		"See what it waits for with 'mcplc logs ID': a download, a login or a service. Install it or log in beforehand, or raise the client's start-up timeout.",
	},
	{
		UnansweredCalls, func(inst *story.Instance) bool { return len(inst.Unanswered()) > 0 }, "left a call unanswered for a long time",
		"See what it was doing with 'mcplc logs ID'. If it is stuck, 'mcplc restart ID' or reconnect it in the client; --hang-timeout stops a hung server by itself.",
	},
	{
		MemoryGrows, func(inst *story.Instance) bool { _, _, grew := inst.Growth(); return grew }, "grew in memory, and did not give it back",
		"If it leaks, --idle renews it between uses, and --max-memory stops it before it takes the machine's memory.",
	},
	{
		RefusedStarts, nil, "was refused a start by a limit on copies",
		"See the copies with 'mcplc ps' and end one that nobody uses with 'mcplc stop ID', or raise --max.",
	},
	{
		NoRoom, nil, "was refused a start because all places were in use",
		"See what holds them with 'mcplc ps', and raise the limit that refused it, or Options.FullWait.",
	},
	{
		WaitedInLine, nil, "waited in line for a place",
		"See what holds the places with 'mcplc ps'. Raise that limit, or keep one scope from taking most of them with Options.MaxPerScope.",
	},
	{
		ManyCopies, nil, "has many copies running",
		"'mcplc ps' shows each one's client and last use. Close those clients or 'mcplc stop ID' the copies; with --lazy and --idle an unused one has no process.",
	},
	{
		StrayOutput, (*story.Instance).WroteNoise, "writes other text than JSON-RPC to stdout",
		"Some clients drop the connection for that. Look for a quiet or stdio option of the server or its launcher, or update it: such text belongs on stderr.",
	},
	{
		Unguarded, (*story.Instance).Unguarded, "ran on after its owner died, until another run found it",
		"It had no keeper, or that was killed too. Leave keepers on, or run 'mcplc reap' whenever the owner exits.",
	},
	{
		IgnoresSIGTERM, (*story.Instance).IgnoredSIGTERM, "ignores SIGTERM and had to be killed",
		"If it needs longer to shut down, raise --grace; otherwise make it exit on SIGTERM.",
	},
	{
		LeavesProcesses, (*story.Instance).LeftProcesses, "leaves processes behind when it exits",
		"Make it end its children. If one is meant to stay, name it with --spare.",
	},
	{
		IgnoresStdin, (*story.Instance).IgnoredStdin, "ignores its stdin closing",
		"Make it exit at the end of stdin, as MCP asks. Until then every stop waits out the grace, which --grace shortens.",
	},
}

func stoppedFor(cause events.Cause) func(*story.Instance) bool {
	return func(inst *story.Instance) bool { return inst.Stop() != nil && inst.Stop().Cause == cause }
}

func slowHandshake(inst *story.Instance) bool {
	return inst.Handshake() == events.HandshakeOverdue && inst.Trouble()
}

func outOfMemory(inst *story.Instance) bool {
	exit := inst.First(events.Exited)
	return exit != nil && exit.OOM
}

func foreignSIGKILL(inst *story.Instance) bool { return inst.ForeignKill() && !outOfMemory(inst) }

// Finding is a pattern as one server shows it.
type Finding struct {
	Pattern Pattern
	Server  *Server
	// Count is how many instances showed it; for a crash loop, the length of the latest.
	Count int
	// Instance is the latest of them, which ended at Time.
	Instance events.InstanceID
	Time     time.Time

	seq            uint64
	span           time.Duration
	gaveUp         int
	commandChanged bool
	processes      string
	// note is evidence that is not about starts.
	note string
}

func (f *Finding) setLatest(inst *story.Instance) {
	if inst.Seq < f.seq {
		return
	}
	f.seq, f.Instance, f.Time, f.processes = inst.Seq, inst.ID, cmp.Or(inst.End(), inst.Start), ""
	switch f.Pattern {
	case IgnoresSIGTERM:
		f.processes = words.Processes(inst.Kill(events.SIGKILL).Processes)
	case LeavesProcesses:
		f.processes = words.Processes(inst.Orphans())
	case UnansweredCalls:
		f.processes = words.List(inst.Unanswered(), words.Request)
	case MemoryGrows:
		f.processes = "growth " + inst.GrowthWords()
	case Collides:
		f.processes = "the copy " + text.ShortID(inst.Beside)
	case Stuck:
		f.processes = words.Processes(inst.First(events.ReapFailed).Processes)
	}
}

// Rank is lowest for the most serious pattern.
func (p Pattern) Rank() int {
	return slices.IndexFunc(rules, func(r rule) bool { return r.pattern == p })
}

// Summary says what the server does.
func (f *Finding) Summary() string {
	does := rules[f.Pattern.Rank()].finding
	if f.Pattern == CrashLoop && f.Server.LastID != f.Instance {
		does = "was in a crash loop"
	}
	return words.Server(f.Server.Scope, f.Server.Server) + " " + does
}

// Evidence says how often it did that, and where to see it.
func (f *Finding) Evidence(zone *time.Location) string {
	often := fmt.Sprintf("%d of %d starts, latest", f.Count, f.Server.Starts)
	switch {
	case f.Pattern == WaitedInLine:
		return fmt.Sprintf("%s of up to %s, %d given up, latest at %s (%s)", text.Count(f.Count, "wait"), text.Duration(f.span), f.gaveUp, words.Time(f.Time, zone), f.note)
	case f.Pattern == RefusedStarts, f.Pattern == NoRoom:
		return fmt.Sprintf("%s on record, latest at %s (%s)", text.Count(f.Count, "refusal"), words.Time(f.Time, zone), f.note)
	case f.Pattern == ManyCopies, f.Pattern == NewVersionFails:
		often = f.note + ", latest"
	case f.commandChanged:
		often = fmt.Sprintf("%d failures within %s, with a command or environment that changed between them, latest", f.Count, text.Duration(f.span))
	case f.Pattern == CrashLoop:
		often = fmt.Sprintf("%d failures in a row within %s, latest", f.Count, text.Duration(f.span))
	case f.Server.Starts == 1:
		often = "its only start,"
	}
	proof := often + " " + text.ShortID(f.Instance) + " at " + words.Time(f.Time, zone)
	if f.processes != "" {
		proof += ", with " + f.processes
	}
	return proof
}

// Next says what to do about it, with commands that leave other scopes alone, and with a
// library's settings for one who has no flags.
func (f *Finding) Next() string {
	narrowed := func(command, name string) string {
		return text.Command(append(strings.Fields(command), text.ServerArgs(&f.Server.Scope, name)...)...) + "'"
	}
	next := rules[f.Pattern.Rank()].next
	if f.Server.embedded {
		next = strings.NewReplacer(
			"--max-memory", "Spec.MaxMemory", "--max", "Spec.Max", "--hang-timeout", "Spec.HangTimeout", "--grace", "Spec.Grace", "--spare", "Spec.Spare",
			"--idle", "Spec.IdleTimeout", "--lazy", "a pool or a lazy connection", "--restart", "a pool or a connection with Restart",
		).Replace(next)
	}
	return strings.NewReplacer(
		"mcplc cooldown clear'", narrowed("mcplc cooldown clear", f.Server.Server),
		"mcplc reap'", narrowed("mcplc reap", ""),
	).Replace(next)
}

// Findings returns the servers' findings: the most serious first, then the latest.
func Findings(servers []*Server) []*Finding {
	var all []*Finding
	for _, s := range servers {
		all = append(all, s.findings...)
	}
	slices.SortFunc(all, func(a, b *Finding) int { return cmp.Or(a.Pattern.Rank()-b.Pattern.Rank(), cmp.Compare(b.seq, a.seq)) })
	return all
}
