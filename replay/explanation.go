package replay

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/analysis"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Explanation is what the log says about a [Query]. Its sentences are for people, and
// their wording may change. They hold servers' own text as it is: escape them before
// showing them anywhere but through [Explanation.WriteText]. No array in it is nil.
type Explanation struct {
	History History `json:"history"`
	// Accounts tell of the subject. Without one they tell of the latest trouble, if
	// there was any; for a server's name, of its latest trouble and its latest instance.
	Accounts []Account `json:"accounts"`
	// Patterns and Servers are about the subject's servers, the most serious first.
	Patterns []Pattern `json:"patterns"`
	Servers  []Tally   `json:"servers"`
	// Notes say what the log lacks, and what went wrong in an engine itself.
	Notes []string `json:"notes"`

	report *report
	// replicas are the parts of an explanation from [ExplainReplicas].
	replicas []replica[Explanation]
}

// Account tells what happened to one instance, or to a run if Instance is empty.
type Account struct {
	// Replica, here and in the other parts, is set only by [ExplainReplicas].
	Replica  string            `json:"replica,omitempty"`
	Run      events.RunID      `json:"run"`
	Instance events.InstanceID `json:"instance,omitempty"`
	Scope    string            `json:"scope,omitempty"`
	Server   string            `json:"server,omitempty"`
	Outcome  Outcome           `json:"outcome"`
	// Presumed is set where the outcome is only the likeliest reading of the log.
	Presumed bool `json:"presumed,omitempty"`
	// Live is set if it is known to run now.
	Live bool `json:"live,omitempty"`
	// Trouble is set for a failure, an owner's death, or processes that could not be ended.
	Trouble   bool     `json:"trouble"`
	Headline  string   `json:"headline"`
	Sentences []string `json:"sentences"`
	// Stderr is the end of what the instance wrote there, so far or by its end.
	Stderr string `json:"stderr,omitempty"`
	// Events are those behind the sentences.
	Events []events.Event `json:"events"`
}

// Outcome is how an instance or a run ended: "running" (no end is on record),
// "stopped", "closed_by_client", "exited", "start_failed", "failed", "crashed",
// "killed", "handshake_timeout", "handshake_refused", "owner_died", "unknown", or "dormant"
// for a server that has had no instance.
type Outcome string

// Pattern is something that a server did and that has a known next step.
type Pattern struct {
	Replica string      `json:"replica,omitempty"`
	Kind    PatternKind `json:"pattern"`
	Scope   string      `json:"scope"`
	Server  string      `json:"server"`
	// Count is how many instances showed it, and Instance the latest of them.
	Count    int               `json:"count"`
	Instance events.InstanceID `json:"instance"`
	Finding  string            `json:"finding"`
	Next     string            `json:"next"`
}

// withoutAccount reports whether the pattern is trouble that no one instance shows.
func (p Pattern) withoutAccount() bool {
	return slices.Contains([]analysis.Pattern{
		analysis.RefusedStarts, analysis.NoRoom, analysis.WaitedInLine, analysis.ManyCopies, analysis.NewVersionFails, analysis.MemoryGrows,
	}, analysis.Pattern(p.Kind))
}

// PatternKind is "collides", "refuses_handshake", "slow_handshake", "unanswered_calls",
// "refused_starts", "no_room", "waited_in_line",
// "many_copies", "stray_output", "new_version_fails", "memory_grows",
// "stuck", "crash_loop", "out_of_memory", "over_memory_limit", "hangs",
// "foreign_sigkill", "no_keeper",
// "ignores_sigterm", "leaves_processes" or "ignores_stdin".
type PatternKind string

// Tally counts what happened to one server.
type Tally struct {
	Replica  string `json:"replica,omitempty"`
	Scope    string `json:"scope"`
	Server   string `json:"server"`
	Starts   int    `json:"starts"`
	Failures int    `json:"failures"`
	// Orphans counts processes, and ForcedKills the instances that needed SIGKILL.
	Orphans     int `json:"orphans"`
	ForcedKills int `json:"forced_kills"`
	// Instance, Started, Outcome, Presumed and Live are those of its latest start.
	Instance events.InstanceID `json:"instance"`
	Started  time.Time         `json:"started"`
	Outcome  Outcome           `json:"outcome"`
	Presumed bool              `json:"presumed,omitempty"`
	Live     bool              `json:"live,omitempty"`
}

// How much of each part the text shows.
const (
	maxStderrLines = 12
	maxEvents      = 30
	maxAlike       = 4 // patterns of one kind
	maxServers     = 40
)

// WriteText writes the explanation as `mcplc explain` does, safe for a terminal.
func (x *Explanation) WriteText(w io.Writer) error {
	t := &textWriter{}
	if x.replicas == nil {
		x.writeAccounts(t, "")
	}
	for _, r := range x.replicas {
		r.found.writeAccounts(t, " on "+r.name)
	}
	t.patterns(x.Patterns)
	t.servers(x.Servers)
	for _, note := range x.Notes {
		t.paragraph("%s", note)
	}
	_, err := t.out.WriteTo(w)
	return err
}

// writeAccounts tells of one log. Where is empty, or names its replica.
func (x *Explanation) writeAccounts(t *textWriter, where string) {
	query := Query{Zone: time.Local}
	if x.report != nil {
		query = x.report.query
	}
	t.zone = query.Zone
	switch {
	case x.History.Last == 0:
		t.paragraph("The log%s is empty.", where)
	case len(x.Accounts) == 0 && slices.ContainsFunc(x.Patterns, Pattern.withoutAccount):
	case len(x.Accounts) == 0 && query.Since.IsZero() && query.Until.IsZero() && !x.History.Begins.IsZero():
		t.paragraph("No trouble on record%s since %s.", where, words.Time(x.History.Begins, t.zone))
	case len(x.Accounts) == 0:
		t.paragraph("No trouble on record%s in that time.", where)
	}
	for i, a := range x.Accounts {
		label := x.label(i, query)
		if label != "" {
			label += where + ": "
		} else if where != "" {
			label = "Seen" + where + ": "
		}
		t.account(label, a)
	}
}

// label says why an account is told, where the question leaves that open.
func (x *Explanation) label(i int, query Query) string {
	past := len(x.Accounts)
	if x.report != nil && x.report.result.Waiting != nil {
		past--
	}
	twoStarts := past == 2 && x.Accounts[0].Instance != ""
	switch {
	case i == past:
		return "Waiting now"
	case i == 0 && (query.Subject == "" || twoStarts):
		return "Latest trouble"
	case twoStarts:
		return "Latest start"
	}
	return ""
}

func (t *textWriter) account(label string, a Account) {
	id := "instance " + text.ShortID(a.Instance)
	if a.Instance == "" {
		id = "run " + text.ShortID(a.Run)
	}
	t.paragraph("%s%s (%s)", label, a.Headline, id)
	for _, sentence := range a.Sentences {
		t.line("  %s", sentence)
	}
	t.stderr(a.Stderr)
	if len(a.Events) > 0 {
		t.paragraph("  The events behind it:")
	}
	for _, e := range a.Events[:min(maxEvents, len(a.Events))] {
		t.line("  %s", Line(&e, t.zone))
	}
	t.more(len(a.Events) - maxEvents)
}

// stderr shows the last lines. If not all fit, stack frames give way first, and the cause is
// named apart, since it may still lie above them.
func (t *textWriter) stderr(stderr string) {
	lines := words.LastLines(stderr, maxStderrLines+1)
	if len(lines) > maxStderrLines {
		short := text.ShortenTraces(stderr, 2)
		if short != stderr {
			t.line("  Its stderr says: %s", text.LastLines(stderr))
		}
		lines = words.LastLines(short, maxStderrLines)
	}
	if len(lines) > 0 {
		t.line("  Its last stderr:")
	}
	for _, line := range lines {
		t.line("    | %s", text.Clip(line, 500))
	}
}

func (t *textWriter) patterns(all []Pattern) {
	if len(all) == 0 {
		return
	}
	t.paragraph("Patterns:")
	for len(all) > 0 {
		alike := 1
		for alike < len(all) && all[alike].Kind == all[0].Kind {
			alike++
		}
		for _, p := range all[:min(alike, maxAlike)] {
			if p.Replica != "" {
				p.Finding = "On " + p.Replica + ": " + p.Finding
			}
			t.line("  %s", p.Finding)
		}
		t.more(alike - maxAlike)
		t.line("    Next: %s", all[0].Next)
		all = all[alike:]
	}
}

func (t *textWriter) servers(all []Tally) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"SERVER", "STARTS", "FAILURES", "ORPHANS", "FORCED KILLS", "LATEST START", "OUTCOME"}}
	for _, s := range all[:min(maxServers, len(all))] {
		outcome := story.Outcome(s.Outcome).Words()
		if s.Presumed {
			outcome = "presumably " + outcome
		} else if s.Live {
			outcome = "running"
		}
		rows = append(rows, []string{
			words.Server(s.Scope, s.Server), strconv.Itoa(s.Starts), strconv.Itoa(s.Failures), strconv.Itoa(s.Orphans),
			strconv.Itoa(s.ForcedKills), words.Time(s.Started, t.zone), outcome,
		})
	}
	if all[0].Replica != "" {
		rows[0] = slices.Insert(rows[0], 1, "REPLICA")
		for i, s := range all[:len(rows)-1] {
			rows[i+1] = slices.Insert(rows[i+1], 1, s.Replica)
		}
	}
	t.table(rows)
	t.more(len(all) - maxServers)
}

func (t *textWriter) more(n int) {
	if n > 0 {
		t.line("  And %d more, which --json lists.", n)
	}
}

// textWriter builds a report for a terminal. All that goes into it is escaped.
type textWriter struct {
	out  bytes.Buffer
	zone *time.Location
}

func (t *textWriter) line(format string, args ...any) {
	t.out.WriteString(text.Plain(fmt.Sprintf(format, args...)) + "\n")
}

func (t *textWriter) paragraph(format string, args ...any) {
	if t.out.Len() > 0 {
		t.out.WriteByte('\n')
	}
	t.line(format, args...)
}

func (t *textWriter) table(rows [][]string) {
	t.out.WriteByte('\n')
	table := tabwriter.NewWriter(&t.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = text.Plain(text.Clip(cell, 100))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // a buffer takes everything
}

// Line writes an event as `mcplc log` does: one line for people, without a line end
// and safe for a terminal, with its times in zone. The wording may change.
func Line(e *events.Event, zone *time.Location) string {
	line := fmt.Sprintf("%5d  %s  %-16s  %-21s  %s", e.Seq, words.Stamp(e.Time, zone), e.Kind, words.Subject(e), words.Detail(e, zone))
	return text.Plain(strings.TrimRight(line, " "))
}
