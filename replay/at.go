package replay

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Point is a place in the log: after the event Seq, or else at Time. The zero value is its end.
type Point struct {
	Seq  uint64
	Time time.Time
}

// Moment is the ledgers as they stood at a [Point].
type Moment struct {
	projector.View
	// Time is the time asked for, or else that of the event Seq.
	Time    time.Time `json:"time,omitzero"`
	History History   `json:"history"`
	// Late counts the events after Seq that are stamped no later than the time asked
	// for: they were recorded late, or the clock stepped back.
	Late int `json:"late,omitempty"`
}

// At folds the log up to a point, with the projector that the engine uses. A time
// stands for the place before the first event that is stamped later. It folds the
// events themselves, since a snapshot would hide that some of them are damaged.
func At(ctx context.Context, path string, at Point) (*Moment, error) {
	src, err := open(path)
	if err != nil {
		return nil, err
	}
	if err := src.checkPoint(at); err != nil {
		return nil, err
	}
	ledgers, err := src.checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	m := &Moment{History: src.History}
	byTime, reached := at.Seq == 0 && !at.Time.IsZero(), false
	err = src.scan(ctx, at.Seq, func(e *events.Event) {
		stamped := !e.Restated && e.Kind != events.Lost
		switch {
		case byTime && stamped && e.Time.After(at.Time):
			reached = true
		case !reached:
			ledgers.Apply(e)
			if stamped {
				m.Time = e.Time
			}
		case stamped:
			m.Late++
		}
	})
	if err != nil {
		return nil, err
	}
	m.View = ledgers.View()
	if byTime {
		m.Time = at.Time.UTC()
	}
	return m, src.damage
}

func (s *source) checkPoint(at Point) error {
	switch {
	case at.Seq == 0:
		return s.checkTime(at.Time, at.Time.Location())
	case at.Seq < s.First:
		return s.before(fmt.Sprint("event ", at.Seq), time.Local)
	case at.Seq > s.Last && s.damage == nil:
		return fmt.Errorf("the log has no event %d: its last is %d", at.Seq, s.Last)
	}
	return nil
}

// WriteText writes the moment as `mcplc replay` does, safe for a terminal and with local times.
func (m *Moment) WriteText(w io.Writer) error {
	t := &textWriter{zone: time.Local}
	if m.History.Last == 0 {
		t.line("The log is empty.")
	} else {
		at := "an unknown time"
		if !m.Time.IsZero() {
			at = words.Stamp(m.Time, t.zone)
		}
		t.line("The ledgers at %s, after event %d of %d:", at, m.Seq, m.History.Last)
		t.line("%s, %d active, %s, %s.", text.Count(len(m.Runs), "run"), len(m.Active),
			text.Count(len(m.Orphans), "orphaned instance"), text.Count(len(m.Cooldowns), "cooldown"))
	}
	t.runs(m.Runs)
	t.instances("ACTIVE", m.Active)
	t.instances("ORPHANED", m.Orphans)
	t.instances("DORMANT", m.Dormant)
	t.instances("SHARED", m.Shared)
	t.cooldowns(m.Cooldowns, m.Time)
	if m.Late > 0 {
		t.paragraph("Left out: %s further on with a time no later than this, recorded late or after the clock went back. --at SEQ is exact.", text.Count(m.Late, "event"))
	}
	if m.History.First > 1 {
		t.paragraph("%s", m.History.note(t.zone))
	}
	_, err := t.out.WriteTo(w)
	return err
}

func (t *textWriter) runs(all []projector.Run) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"RUN", "STATE", "PID", "HOST", "STARTED", "COMMAND"}}
	for _, r := range all {
		rows = append(rows, []string{
			text.ShortID(r.ID), string(r.State), strconv.Itoa(r.PID), cmp.Or(r.Place.Host, "-"),
			words.Time(r.Time, t.zone), cmp.Or(words.Command(r.Command), "-"),
		})
	}
	t.table(rows)
}

func (t *textWriter) instances(ledger string, all []projector.Instance) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{ledger, "SERVER", "STATE", "RUN", "STARTED", "PROCESSES"}}
	for _, in := range all {
		rows = append(rows, []string{
			text.ShortID(in.ID), words.Server(in.Scope, in.Server), string(in.State), text.ShortID(in.Run),
			words.Time(in.Time, t.zone), cmp.Or(words.Processes(in.Processes), "-"),
		})
	}
	t.table(rows)
}

func (t *textWriter) cooldowns(all []projector.Cooldown, now time.Time) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{"COOLDOWN", "FAILURES", "UNTIL", "LEFT", "REASON"}}
	for _, c := range all {
		left := "over"
		if now.IsZero() {
			left = "unknown"
		} else if c.Until.After(now) {
			left = text.Duration(min(c.Until.Sub(now), c.Duration))
		}
		rows = append(rows, []string{words.Server(c.Scope, c.Server), strconv.Itoa(c.Failures), words.Time(c.Until, t.zone), left, cmp.Or(c.Reason, "-")})
	}
	t.table(rows)
}
