package replay

import (
	"cmp"
	"io"
	"strconv"
	"time"

	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// WriteText writes the moment as `mcplc replay` does, safe for a terminal and with local times.
func (m *Moment) WriteText(w io.Writer) error {
	t := &text{zone: time.Local}
	if m.History.Last == 0 {
		t.line("The log is empty.")
	} else {
		at := "an unknown time"
		if !m.Time.IsZero() {
			at = words.Stamp(m.Time, t.zone)
		}
		t.line("The ledgers at %s, after event %d of %d:", at, m.Seq, m.History.Last)
		t.line("%s, %d active, %s, %s.", words.Count(len(m.Runs), "run"), len(m.Active),
			words.Count(len(m.Orphans), "orphaned instance"), words.Count(len(m.Cooldowns), "cooldown"))
	}
	t.runs(m.Runs)
	t.instances("ACTIVE", m.Active)
	t.instances("ORPHANED", m.Orphans)
	t.cooldowns(m.Cooldowns, m.Time)
	if m.Late > 0 {
		t.paragraph("Left out: %s further on with a time no later than this, recorded late or after the clock went back. --at SEQ is exact.", words.Count(m.Late, "event"))
	}
	if m.History.First > 1 {
		t.paragraph("%s", m.History.note(t.zone))
	}
	_, err := t.out.WriteTo(w)
	return err
}

func (t *text) runs(all []projector.Run) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"RUN", "STATE", "PID", "HOST", "STARTED", "COMMAND"}}
	for _, r := range all {
		rows = append(rows, []string{
			words.ID(r.ID), string(r.State), strconv.Itoa(r.PID), cmp.Or(r.Place.Host, "-"),
			words.Time(r.Time, t.zone), cmp.Or(words.Command(r.Command), "-"),
		})
	}
	t.table(rows)
}

func (t *text) instances(ledger string, all []projector.Instance) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{ledger, "SERVER", "STATE", "RUN", "STARTED", "PROCESSES"}}
	for _, in := range all {
		rows = append(rows, []string{
			words.ID(in.ID), words.Server(in.Scope, in.Server), string(in.State), words.ID(in.Run),
			words.Time(in.Time, t.zone), cmp.Or(words.Processes(in.Processes), "-"),
		})
	}
	t.table(rows)
}

func (t *text) cooldowns(all []projector.Cooldown, now time.Time) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"COOLDOWN", "FAILURES", "UNTIL", "LEFT", "REASON"}}
	for _, c := range all {
		left := "over"
		if now.IsZero() {
			left = "unknown"
		} else if c.Until.After(now) {
			left = words.Duration(min(c.Until.Sub(now), c.Duration))
		}
		rows = append(rows, []string{words.Server(c.Scope, c.Server), strconv.Itoa(c.Failures), words.Time(c.Until, t.zone), left, cmp.Or(c.Reason, "-")})
	}
	t.table(rows)
}
