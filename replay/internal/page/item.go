package page

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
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

// item is an instance, a dormancy or a run as the script gets it.
type item struct {
	ID       string        `json:"id"`
	Run      string        `json:"run,omitempty"`      // an instance's owner; a run has none
	Previous string        `json:"previous,omitempty"` // the instance that a dormancy follows
	Scope    string        `json:"scope,omitempty"`
	Server   string        `json:"server,omitempty"`
	Outcome  story.Outcome `json:"outcome"`
	Cause    events.Cause  `json:"cause,omitempty"` // of the stop that ended it
	Presumed bool          `json:"presumed,omitempty"`
	Trouble  bool          `json:"trouble,omitempty"`
	Live     bool          `json:"live,omitempty"`

	Start instant `json:"start"`
	Ready instant `json:"ready,omitempty"`
	End   instant `json:"end,omitempty"` // what decided the outcome
	// Between Unseen and Orphaned the owner died, at a time that nobody saw.
	Unseen   instant `json:"unseen,omitempty"`
	Orphaned instant `json:"orphaned,omitempty"`
	Gone     instant `json:"gone,omitempty"`
	Term     instant `json:"term,omitempty"`
	Kill     instant `json:"kill,omitempty"`
	Cooling  instant `json:"cooling,omitempty"`
	Cooled   instant `json:"cooled,omitempty"`
	Hung     instant `json:"hung,omitempty"` // when a hang began that no limit ended
	// From Asked to Answered the client waited for the first call.
	Asked    instant `json:"asked,omitempty"`
	Answered instant `json:"answered,omitempty"`

	Memory [][2]int64  `json:"memory,omitempty"` // a time and the bytes then
	Bursts [][4]int64  `json:"bursts,omitempty"` // from, to, calls and failures
	Tools  [][5]string `json:"tools,omitempty"`  // name, calls, failures, median and slowest
	Others []string    `json:"others,omitempty"` // the names that Tools has no room for, for the filter

	Headline  string   `json:"headline"`
	Sentences []string `json:"says"`
	Stderr    []string `json:"stderr,omitempty"`
	Cut       bool     `json:"cut,omitempty"`  // its stderr may have had more than the page has
	Kept      int      `json:"kept,omitempty"` // how many KiB that is, if more than the log has
	Events    []row    `json:"events"`
}

// row is an event in an item's details. Its keys are short, since a page has very many.
type row struct {
	Seq    uint64      `json:"n"`
	Time   instant     `json:"t"`
	Kind   events.Kind `json:"k"`
	Detail string      `json:"d,omitempty"`
}

const (
	// longStderr is near enough to the 4 KiB that the log keeps, less what redaction took out.
	longStderr = 3 << 10
	// maxStderr is what the page takes from the files beside the log: a few long stack traces.
	maxStderr = 32 << 10
	maxTools  = 12
)

func instanceItem(inst *story.Instance, zone *time.Location) item {
	it := item{
		ID: text.Plain(string(inst.ID)), Run: text.Plain(cmp.Or(string(inst.Run.ID), "unknown")), Scope: text.Plain(inst.Scope), Server: text.Plain(inst.Server),
		Outcome: inst.Outcome(), Presumed: inst.Presumed(), Trouble: inst.Trouble(), Live: inst.Live(), Hung: at(inst.HungSince()),
		Start: at(inst.Start), Ready: timeOf(inst.First(events.Ready)), End: at(inst.End()), Gone: timeOf(inst.Closed()),
		Term: timeOf(inst.Kill(events.SIGTERM)), Kill: timeOf(inst.Kill(events.SIGKILL)),
		Headline: text.Plain(inst.Headline(zone)), Sentences: texts(inst.Sentences(zone)), Stderr: texts(inst.Stderr(math.MaxInt)), Events: rows(inst.Record(), zone),
	}
	if it.Ready == 0 && inst.WasReady() {
		it.Ready = it.Start
	}
	if stop := inst.Stop(); stop != nil {
		it.Cause = stop.Cause
	}
	it.addUsage(&inst.Usage)
	it.Cut = len(inst.LastStderr()) >= longStderr
	crash := inst.OwnerDeath()
	switch {
	case len(inst.CountedOrphans()) > 0:
		it.Orphaned = at(inst.OrphanedSince())
	case inst.Stuck():
		it.Orphaned = timeOf(inst.First(events.ReapFailed))
	case crash != nil && inst.Closed() == nil:
		it.Orphaned = it.End
	}
	if crash != nil && crash.Actor != events.ActorKeeper && it.Orphaned != 0 && it.Orphaned == at(inst.Run.End()) {
		it.Unseen, it.Orphaned = it.Orphaned, timeOf(crash)
	}
	if c := inst.First(events.CooldownStarted); c != nil {
		it.Cooling, it.Cooled = at(c.Time), cmp.Or(timeOf(inst.First(events.CooldownCleared)), at(c.Until))
	}
	return it
}

func (it *item) addUsage(u *usage.Sum) {
	for _, p := range u.Memory {
		it.Memory = append(it.Memory, [...]int64{int64(p.At), int64(p.Bytes)})
	}
	for _, b := range u.Bursts {
		it.Bursts = append(it.Bursts, [...]int64{int64(b.From), int64(b.To), int64(b.Calls), int64(b.Failures)})
	}
	if u.FirstAt != 0 {
		it.Asked, it.Answered = instant(u.FirstAt), instant(u.FirstAt)+instant(u.FirstCall.Milliseconds())
	}
	var tools []*usage.Tool
	rest := &usage.Tool{Method: usage.Other}
	for _, t := range u.Tools.WorstFirst() {
		switch {
		case t.Method == usage.Other:
			rest.Add((*events.ToolUsage)(t))
		case len(tools) == maxTools:
			rest.Add((*events.ToolUsage)(t))
			it.Others = append(it.Others, text.Plain(t.Name()))
		default:
			tools = append(tools, t)
		}
	}
	if rest.Calls() > 0 {
		tools = append(tools, rest)
	}
	for _, t := range tools {
		it.Tools = append(it.Tools, [...]string{text.Plain(t.Name()), fmt.Sprint(t.Calls()), fmt.Sprint(t.Failures()), text.Latency(t.Median()), text.Latency(t.Slowest)})
	}
}

func runItem(r *story.Run, left []*story.Instance, zone *time.Location) item {
	shown := *r
	shown.Left = left
	return item{
		ID: text.Plain(string(r.ID)), Server: text.Plain(r.Program()),
		Outcome: r.Outcome(), Presumed: r.Outcome() == story.ClosedByClient, Trouble: r.Outcome() == story.OwnerDied, Live: r.Live,
		Start: cmp.Or(at(r.Start), at(r.End())), End: at(r.End()), Gone: at(r.End()),
		Headline: text.Plain(r.Headline(zone)), Sentences: texts(shown.Sentences(zone)), Events: rows(r.Record(), zone),
	}
}

func rows(record []*events.Event, zone *time.Location) []row {
	all := make([]row, len(record))
	for i, e := range record {
		quiet := *e
		quiet.Stderr = "" // the item has it whole
		all[i] = row{e.Seq, at(e.Time), e.Kind, text.Plain(words.Detail(&quiet, zone))}
	}
	return all
}

// texts spells out the characters that would be invisible or turn the text around.
func texts(lines []string) []string {
	all := make([]string, len(lines))
	for i, line := range lines {
		all[i] = text.Plain(line)
	}
	return all
}
