package page

import (
	"cmp"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// instant is a time in milliseconds since 1970, or 0 for none.
type instant int64

func at(t time.Time) instant {
	if t.IsZero() {
		return 0
	}
	return instant(t.UnixMilli())
}

func timeOf(e *events.Event) instant {
	if e == nil {
		return 0
	}
	return at(e.Time)
}

// item is an instance or a run as the script gets it.
type item struct {
	ID       string        `json:"id"`
	Run      string        `json:"run,omitempty"` // an instance's owner; a run has none
	Scope    string        `json:"scope,omitempty"`
	Server   string        `json:"server,omitempty"`
	Outcome  story.Outcome `json:"outcome"`
	Presumed bool          `json:"presumed,omitempty"`
	Trouble  bool          `json:"trouble,omitempty"`

	Start instant `json:"start"`
	Ready instant `json:"ready,omitempty"`
	End   instant `json:"end,omitempty"` // what settled the outcome
	// Between Unseen and Orphaned the owner died, at a time that nobody saw.
	Unseen   instant `json:"unseen,omitempty"`
	Orphaned instant `json:"orphaned,omitempty"`
	Gone     instant `json:"gone,omitempty"`
	Term     instant `json:"term,omitempty"`
	Kill     instant `json:"kill,omitempty"`
	Cooling  instant `json:"cooling,omitempty"`
	Cooled   instant `json:"cooled,omitempty"`

	Headline  string   `json:"headline"`
	Sentences []string `json:"says"`
	Stderr    []string `json:"stderr,omitempty"`
	Events    []row    `json:"events"`
}

// row is an event in an item's details. Its keys are short, since a page has very many.
type row struct {
	Seq    uint64      `json:"n"`
	Time   instant     `json:"t"`
	Kind   events.Kind `json:"k"`
	Detail string      `json:"d,omitempty"`
}

func lifeItem(l *story.Life, zone *time.Location) item {
	it := item{
		ID: plain.Text(string(l.ID)), Run: plain.Text(cmp.Or(string(l.Run.ID), "unknown")), Scope: plain.Text(l.Scope), Server: plain.Text(l.Server),
		Outcome: l.Outcome(), Presumed: l.Presumed(), Trouble: l.Trouble(),
		Start: at(l.Start), Ready: timeOf(l.First(events.Ready)), End: at(l.End()), Gone: timeOf(l.Closed()),
		Term: timeOf(l.Kill(events.SIGTERM)), Kill: timeOf(l.Kill(events.SIGKILL)),
		Headline: plain.Text(l.Headline(zone)), Sentences: texts(l.Tell(zone)), Stderr: texts(l.Stderr(40)), Events: rows(l.Record(), zone),
	}
	if it.Ready == 0 && l.WasReady() {
		it.Ready = it.Start
	}
	crash := l.OwnerDeath()
	switch {
	case len(l.Strays()) > 0:
		it.Orphaned = at(l.OrphanedSince())
	case l.Stuck():
		it.Orphaned = timeOf(l.First(events.ReapFailed))
	case crash != nil && l.Closed() == nil:
		it.Orphaned = it.End
	}
	if crash != nil && crash.Actor != events.ActorKeeper && it.Orphaned != 0 && it.Orphaned == at(l.Run.End()) {
		it.Unseen, it.Orphaned = it.Orphaned, timeOf(crash)
	}
	if c := l.First(events.CooldownStarted); c != nil {
		it.Cooling, it.Cooled = at(c.Time), cmp.Or(timeOf(l.First(events.CooldownCleared)), at(c.Until))
	}
	return it
}

func runItem(r *story.Run, zone *time.Location) item {
	return item{
		ID: plain.Text(string(r.ID)), Server: plain.Text(r.Program()),
		Outcome: r.Outcome(), Presumed: r.Outcome() == story.ClosedByClient, Trouble: r.Outcome() == story.OwnerDied,
		Start: cmp.Or(at(r.Start), at(r.End())), End: at(r.End()), Gone: at(r.End()),
		Headline: plain.Text(r.Headline(zone)), Sentences: texts(r.Tell(zone)), Events: rows(r.Record(), zone),
	}
}

func rows(record []*events.Event, zone *time.Location) []row {
	all := make([]row, len(record))
	for i, e := range record {
		all[i] = row{e.Seq, at(e.Time), e.Kind, plain.Text(words.Detail(e, zone))}
	}
	return all
}

// texts spells out the characters that would be invisible or turn the text around.
func texts(lines []string) []string {
	all := make([]string, len(lines))
	for i, line := range lines {
		all[i] = plain.Text(line)
	}
	return all
}
