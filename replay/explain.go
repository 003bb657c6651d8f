package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/survey"
	"github.com/mcplc/mcplc/replay/internal/words"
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

// Explain reads the whole log once, holding only the instances that are open at a time.
// A subject that is unknown or ambiguous is an error that names the candidates.
func Explain(ctx context.Context, path string, q Query) (*Explanation, error) {
	in, err := inquire(ctx, path, q)
	if err != nil {
		return nil, err
	}
	return in.explanation(), in.damage
}

// inquiry is a query and what one reading of the log found for it.
type inquiry struct {
	*source
	query  Query
	survey *survey.Survey
	answer survey.Answer
	ends   time.Time
	// notices are the latest events that tell of the log or an engine, not of a server.
	notices []events.Event
}

func inquire(ctx context.Context, path string, q Query) (*inquiry, error) {
	q.Zone = cmp.Or(q.Zone, time.Local)
	src, err := open(path)
	if err != nil {
		return nil, err
	}
	if err := src.checkTime(q.Until, q.Zone); err != nil {
		return nil, err
	}
	in := &inquiry{source: src, query: q}
	in.survey = survey.New(survey.Question{Subject: q.Subject, Scope: q.Scope, Since: q.Since, Until: q.Until})
	if err := in.fold(ctx, 0, in.survey.Life, in.survey.Run, in.notice); err != nil {
		return nil, err
	}
	if in.answer, err = in.survey.Answer(); err != nil && in.damage != nil {
		err = fmt.Errorf("%w (%w)", err, in.damage)
	}
	return in, err
}

// fold hands over every life and run of the log up to a seq, and shows each event on the way.
func (s *source) fold(ctx context.Context, upTo uint64, life func(*story.Life), run func(*story.Run), each func(*events.Event)) error {
	checkpoint, err := s.checkpoint(ctx)
	if err != nil {
		return err
	}
	folder := story.NewFolder(checkpoint.View(), life, run)
	if err := s.scan(ctx, upTo, func(e *events.Event) { each(e); folder.Apply(e) }); err != nil {
		return err
	}
	folder.Flush()
	return nil
}

func (in *inquiry) notice(e *events.Event) {
	const few = 3
	if e.Time.After(in.ends) {
		in.ends = e.Time
	}
	asked := !e.Time.Before(in.query.Since) && (in.query.Until.IsZero() || !e.Time.After(in.query.Until))
	if e.Kind == events.LogDamaged || e.Kind == events.TaskFailed && asked && in.query.Subject == "" {
		in.notices = append(in.notices[max(0, len(in.notices)+1-few):], *e)
	}
}

func (in *inquiry) explanation() *Explanation {
	zone := in.query.Zone
	x := &Explanation{History: in.History, Accounts: []Account{}, Patterns: []Pattern{}, Servers: []Tally{}, Notes: in.notes(), inquiry: in}
	if r := in.answer.Run; r != nil {
		record := r.Record()
		if len(in.answer.Lives) == 0 {
			record = append(record, aftermath(r)...)
		}
		x.Accounts = append(x.Accounts, Account{
			Run: r.ID, Outcome: Outcome(r.Outcome()), Presumed: r.Outcome() == story.ClosedByClient, Trouble: r.Outcome() == story.OwnerDied,
			Headline: r.Headline(zone), Sentences: r.Tell(zone), Events: values(record),
		})
	}
	for _, l := range in.answer.Lives {
		x.Accounts = append(x.Accounts, Account{
			Run: l.Run.ID, Instance: l.ID, Scope: l.Scope, Server: l.Server,
			Outcome: Outcome(l.Outcome()), Presumed: l.Presumed(), Trouble: l.Trouble(),
			Headline: l.Headline(zone), Sentences: l.Tell(zone), Events: values(l.Record()),
		})
	}
	for _, h := range survey.Habits(in.answer.Servers) {
		x.Patterns = append(x.Patterns, Pattern{
			Kind: PatternKind(h.Pattern), Scope: h.Server.Scope, Server: h.Server.Server, Count: h.Count,
			Instance: h.Instance, Finding: h.Finding() + ": " + h.Proof(zone) + ".", Next: h.Next(),
		})
	}
	for _, s := range in.answer.Servers {
		x.Servers = append(x.Servers, Tally{
			Scope: s.Scope, Server: s.Server, Starts: s.Starts, Failures: s.Failures, Orphans: s.Orphans, ForcedKills: s.ForcedKills,
			Instance: s.LastID, Started: s.LastStart, Outcome: Outcome(s.Last), Presumed: s.Presumed,
		})
	}
	return x
}

// aftermath returns the events that cleaned up after a dead run.
func aftermath(r *story.Run) []*events.Event {
	var all []*events.Event
	for _, l := range r.Worst() {
		for _, e := range l.Events {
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

func (in *inquiry) notes() []string {
	zone, notes := in.query.Zone, []string{}
	if in.First > 1 {
		notes = append(notes, in.note(zone))
	}
	for _, e := range in.notices {
		what := "The log was found damaged"
		if e.Kind == events.TaskFailed {
			what = "A task of run " + words.ID(e.Run) + " failed"
		}
		notes = append(notes, fmt.Sprintf("%s at %s: %s", what, words.Time(e.Time, zone), plain.Clip(words.Detail(&e, zone), 300)))
	}
	if in.damage != nil {
		notes = append(notes, "The log is damaged, so this tells only what is readable.")
	}
	return notes
}
