package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/analysis"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
	"github.com/mcplc/mcplc/store"
)

// Query says what to explain. The zero value asks for the latest trouble in the whole log.
type Query struct {
	// Subject is a server's name, "scope/name", or the beginning of an instance's or a run's id.
	Subject string
	// Scope, if set, leaves out the servers of other scopes.
	Scope *string
	// Since and Until, if set, leave out the instances that lived wholly outside them.
	Since, Until time.Time
	// Zone is that of the times in sentences. The default is [time.Local].
	Zone *time.Location
}

// Explain reads the log once, from shortly before [Query.Since], holding only the
// instances that are open at a time. A subject that is unknown or ambiguous is an error
// that names the candidates.
func Explain(ctx context.Context, path string, q Query) (*Explanation, error) {
	rep, err := newReport(ctx, path, q)
	if err != nil {
		return nil, err
	}
	return rep.explanation(), rep.damage
}

// report is a query and what one reading of the log found for it.
type report struct {
	*source
	query    Query
	analyzer *analysis.Analyzer
	result   analysis.Result
	ends     time.Time
	// logEvents are the latest events that tell of the log or an engine, not of a server.
	logEvents []events.Event
}

func newReport(ctx context.Context, path string, q Query) (*report, error) {
	q.Zone = cmp.Or(q.Zone, time.Local)
	src, err := open(path)
	if err != nil {
		return nil, err
	}
	if err := src.checkTime(q.Until, q.Zone); err != nil {
		return nil, err
	}
	src.shortcut = src.shortcutTo(ctx, q.Since)
	if src.shortcut != nil {
		if rep, err := src.analyze(ctx, q); err == nil {
			return rep, nil
		}
		src.shortcut = nil // what is not found may be earlier
	}
	return src.analyze(ctx, q)
}

func (s *source) analyze(ctx context.Context, q Query) (rep *report, err error) {
	rep = &report{source: s, query: q}
	rep.analyzer = analysis.New(analysis.Query{Subject: q.Subject, Scope: q.Scope, Since: q.Since, Until: q.Until})
	if err := rep.fold(ctx, 0, rep.analyzer.Instance, rep.analyzer.Run, rep.observe); err != nil {
		return nil, err
	}
	rep.result, err = rep.analyzer.Result()
	if err != nil && rep.damage != nil {
		err = fmt.Errorf("%w (%w)", err, rep.damage)
	}
	return rep, err
}

// start returns the place from which the log is read.
func (s *source) start(ctx context.Context) (*shortcut, error) {
	if s.shortcut != nil {
		return s.shortcut, nil
	}
	checkpoint, err := s.checkpoint(ctx)
	return &shortcut{View: checkpoint.View()}, err
}

// fold emits every instance and run of the log up to a seq, and shows each event on the way.
func (s *source) fold(ctx context.Context, upTo uint64, instance func(*story.Instance), run func(*story.Run), each func(*events.Event)) error {
	start, err := s.start(ctx)
	if err != nil {
		return err
	}
	now := newBeside(s.path)
	folder := story.NewFolder(start.View, func(inst *story.Instance) { now.instance(inst); instance(inst) }, func(r *story.Run) { now.run(r); run(r) })
	for i := range start.openings {
		folder.Recall(&start.openings[i])
	}
	if err := s.scan(ctx, upTo, func(e *events.Event) { each(e); folder.Apply(e) }); err != nil {
		return err
	}
	folder.Flush()
	return nil
}

func (rep *report) observe(e *events.Event) {
	const few = 3
	rep.analyzer.Event(e)
	if e.Time.After(rep.ends) {
		rep.ends = e.Time
	}
	asked := !e.Time.Before(rep.query.Since) && (rep.query.Until.IsZero() || !e.Time.After(rep.query.Until))
	if e.Kind == events.LogDamaged || e.Kind == events.TaskFailed && asked && rep.query.Subject == "" {
		rep.logEvents = append(rep.logEvents[max(0, len(rep.logEvents)+1-few):], *e)
	}
}

func (rep *report) explanation() *Explanation {
	zone := rep.query.Zone
	x := &Explanation{History: rep.History, Accounts: []Account{}, Patterns: []Pattern{}, Servers: []Tally{}, Notes: rep.notes(), report: rep}
	if r := rep.result.Run; r != nil {
		record := r.Record()
		if len(rep.result.Instances) == 0 {
			record = append(record, cleanupEvents(r)...)
		}
		x.Accounts = append(x.Accounts, Account{
			Run: r.ID, Outcome: Outcome(r.Outcome()), Presumed: r.Outcome() == story.ClosedByClient, Trouble: r.Outcome() == story.OwnerDied || r.Successor() != nil,
			Headline: r.Headline(zone), Sentences: r.Sentences(zone), Events: values(record), Live: r.Live,
		})
	}
	now := newBeside(rep.path)
	for _, inst := range rep.result.Instances {
		now.addLastCalls(inst)
		x.Accounts = append(x.Accounts, Account{
			Run: inst.Run.ID, Instance: inst.ID, Scope: inst.Scope, Server: inst.Server,
			Outcome: Outcome(inst.Outcome()), Presumed: inst.Presumed(), Trouble: inst.Trouble(),
			Headline: inst.Headline(zone), Sentences: inst.Sentences(zone), Events: values(inst.Record()),
			Live: inst.Live(), Stderr: inst.LastStderr(),
		})
	}
	if e := rep.result.Dormant; e != nil {
		x.Accounts = append(x.Accounts, rep.dormantAccount(e))
	}
	for _, h := range analysis.Findings(rep.result.Servers) {
		x.Patterns = append(x.Patterns, Pattern{
			Kind: PatternKind(h.Pattern), Scope: h.Server.Scope, Server: h.Server.Server, Count: h.Count,
			Instance: h.Instance, Finding: h.Summary() + ": " + h.Evidence(zone) + ".", Next: h.Next(),
		})
	}
	for _, s := range rep.result.Servers {
		if s.Starts == 0 {
			continue
		}
		x.Servers = append(x.Servers, Tally{
			Scope: s.Scope, Server: s.Server, Starts: s.Starts, Failures: s.Failures, Orphans: s.Orphans, ForcedKills: s.ForcedKills,
			Instance: s.LastID, Started: s.LastStart, Outcome: Outcome(s.Last), Presumed: s.Presumed, Live: s.Live,
		})
	}
	return x
}

// dormantAccount tells of a server that has never had a process.
func (rep *report) dormantAccount(e *events.Event) Account {
	run := &story.Run{ID: e.Run}
	if !rep.result.DormancyOver {
		beside{path: rep.path}.run(run)
	}
	verb, since := " was dormant from ", "No start of it is on record."
	if run.Live {
		verb, since = " has been dormant since ", "It has no process, and "+words.Dormancy(e.Cause)+"."
	}
	return Account{
		Run: e.Run, Instance: e.Instance, Scope: e.Scope, Server: e.Server, Outcome: "dormant", Events: []events.Event{*e},
		Headline:  words.Server(e.Scope, e.Server) + verb + words.Time(e.Time, rep.query.Zone),
		Sentences: []string{since, "Its command: " + words.Command(e.Command)},
	}
}

// cleanupEvents returns the events that cleaned up after a dead run.
func cleanupEvents(r *story.Run) []*events.Event {
	var all []*events.Event
	for _, inst := range r.Worst() {
		for _, e := range inst.Events {
			if r.Crash == nil || e.Seq > r.Crash.Seq {
				all = append(all, e)
			}
		}
	}
	return all
}

func values(record []*events.Event) []events.Event {
	all := make([]events.Event, 0, len(record))
	for _, e := range slices.SortedFunc(slices.Values(record), story.BySeq) {
		all = append(all, *e)
	}
	return all
}

func (rep *report) notes() []string {
	zone, notes := rep.query.Zone, []string{}
	if rep.First > 1 {
		notes = append(notes, rep.note(zone))
	}
	for _, e := range rep.logEvents {
		what := "The log was found damaged"
		if e.Kind == events.TaskFailed {
			what = "A task of run " + text.ShortID(e.Run) + " failed"
		}
		notes = append(notes, fmt.Sprintf("%s at %s: %s", what, words.Time(e.Time, zone), text.Clip(words.Detail(&e, zone), 300)))
	}
	if errors.Is(rep.damage, store.ErrDropped) {
		notes = append(notes, "Some events were dropped from the history as it was read, so this tells only of the others.")
	} else if rep.damage != nil {
		notes = append(notes, "The log is damaged, so this tells only what is readable.")
	}
	return notes
}
