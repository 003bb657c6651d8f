package replay

import (
	"io"
	"strconv"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// How much of each part the text shows.
const (
	maxStderrLines = 12
	maxEvents      = 30
	maxAlike       = 4 // patterns of one kind
	maxServers     = 40
)

// WriteText writes the explanation as `mcplc explain` does, safe for a terminal.
func (x *Explanation) WriteText(w io.Writer) error {
	query := Query{Zone: time.Local}
	if x.inquiry != nil {
		query = x.inquiry.query
	}
	t := &text{zone: query.Zone}
	switch {
	case x.History.Last == 0:
		t.paragraph("The log is empty.")
	case len(x.Accounts) == 0 && query.Since.IsZero() && query.Until.IsZero() && !x.History.Begins.IsZero():
		t.paragraph("No trouble on record since %s.", words.Time(x.History.Begins, t.zone))
	case len(x.Accounts) == 0:
		t.paragraph("No trouble on record in that time.")
	}
	for i, a := range x.Accounts {
		t.account(x.label(i, query), a)
	}
	t.patterns(x.Patterns)
	t.servers(x.Servers)
	for _, note := range x.Notes {
		t.paragraph("%s", note)
	}
	_, err := t.out.WriteTo(w)
	return err
}

// label says why an account is told, where the question leaves that open.
func (x *Explanation) label(i int, query Query) string {
	twoStarts := len(x.Accounts) == 2 && x.Accounts[0].Instance != ""
	switch {
	case i == 0 && (query.Subject == "" || twoStarts):
		return "Latest trouble: "
	case twoStarts:
		return "Latest start: "
	}
	return ""
}

func (t *text) account(label string, a Account) {
	id := "instance " + words.ID(a.Instance)
	if a.Instance == "" {
		id = "run " + words.ID(a.Run)
	}
	t.paragraph("%s%s (%s)", label, a.Headline, id)
	for _, sentence := range a.Sentences {
		t.line("  %s", sentence)
	}
	for _, e := range a.Events {
		if lines := words.LastLines(e.Stderr, maxStderrLines); e.Kind == events.Exited && e.Instance == a.Instance && len(lines) > 0 {
			t.line("  Its last stderr:")
			for _, line := range lines {
				t.line("    | %s", plain.Clip(line, 500))
			}
		}
	}
	if len(a.Events) > 0 {
		t.paragraph("  The events behind it:")
	}
	for _, e := range a.Events[:min(maxEvents, len(a.Events))] {
		t.line("  %s", Line(&e, t.zone))
	}
	t.more(len(a.Events) - maxEvents)
}

func (t *text) patterns(all []Pattern) {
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
			t.line("  %s", p.Finding)
		}
		t.more(alike - maxAlike)
		t.line("    Next: %s", all[0].Next)
		all = all[alike:]
	}
}

func (t *text) servers(all []Tally) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"SERVER", "STARTS", "FAILURES", "ORPHANS", "FORCED KILLS", "LATEST START", "OUTCOME"}}
	for _, s := range all[:min(maxServers, len(all))] {
		outcome := story.Outcome(s.Outcome).Words()
		if s.Presumed {
			outcome = "presumably " + outcome
		}
		rows = append(rows, []string{
			words.Server(s.Scope, s.Server), strconv.Itoa(s.Starts), strconv.Itoa(s.Failures), strconv.Itoa(s.Orphans),
			strconv.Itoa(s.ForcedKills), words.Time(s.Started, t.zone), outcome,
		})
	}
	t.table(rows)
	t.more(len(all) - maxServers)
}

func (t *text) more(n int) {
	if n > 0 {
		t.line("  And %d more, which --json lists.", n)
	}
}
