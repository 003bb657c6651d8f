// Package analysis goes through the instances and runs of a log to count, to find patterns
// and to pick the ones that answer a question.
package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Query is what an analyzer looks for.
type Query struct {
	// Subject is a server's name, the beginning of an id, or empty for everything.
	Subject      string
	Scope        *string
	Since, Until time.Time
}

// Analyzer keeps a few numbers for each server, and only the instances that may be explained.
type Analyzer struct {
	q       Query
	servers map[Key]*Server
	names   map[Key]bool // of all servers, in whichever scope and at whichever time

	trouble, unclean, named, namedTrouble candidate
	// waiting is the instance for which a call has waited longest.
	waiting *story.Instance

	dormant *events.Event // the subject's latest dormancy
	woken   bool          // that is over

	ids    []candidate // the first few that begin with the subject
	idsAll int
	hosted map[Key]bool // servers of the runs that begin with the subject
}

// candidate is the latest of some instances or runs.
type candidate struct {
	Instance *story.Instance
	Run      *story.Run
	time     time.Time
}

func (p *candidate) offer(other candidate) {
	if !other.time.Before(p.time) {
		*p = other
	}
}

// New returns an analyzer that has seen nothing.
func New(q Query) *Analyzer {
	return &Analyzer{q: q, servers: map[Key]*Server{}, names: map[Key]bool{}, hosted: map[Key]bool{}}
}

// Instance counts an instance, and keeps it if it is the best answer so far.
func (an *Analyzer) Instance(inst *story.Instance) {
	key := Key{inst.Scope, inst.Server}
	an.names[key] = true
	if !an.Covers(inst) {
		return
	}
	an.server(key).add(inst)

	p := candidate{Instance: inst, time: troubleTime(inst)}
	switch {
	case inst.Outcome() == story.OwnerDied && inst.Run.Client == "" && inst.Run.Crash != nil && !inst.Stuck():
		an.trouble.offer(candidate{Run: inst.Run, time: p.time})
	case inst.Trouble():
		an.trouble.offer(p)
	case inst.First(events.StrayOutput, events.CallsCancelled, events.Mended) != nil,
		inst.Outcome() != story.ClosedByClient && (inst.LeftProcesses() || inst.Kill(events.SIGKILL) != nil):
		an.unclean.offer(p)
	}
	if calls := inst.Waiting(); len(calls) > 0 && (an.q.Subject == "" || an.q.names(key)) {
		if an.waiting == nil || calls[0].Since.Before(an.waiting.Waiting()[0].Since) {
			an.waiting = inst
		}
	}
	if an.q.names(key) {
		if an.named.Instance == nil || inst.Seq > an.named.Instance.Seq {
			an.named = p
		}
		if inst.Trouble() {
			an.namedTrouble.offer(p)
		}
	}
	an.matchID(string(inst.ID), p)
	if an.beginsWithSubject(string(inst.Run.ID)) {
		an.hosted[key] = true
	}
}

func (an *Analyzer) server(key Key) *Server {
	if an.servers[key] == nil {
		an.servers[key] = &Server{Key: key}
	}
	return an.servers[key]
}

// Event takes what belongs to no instance: starts that waited or were refused, and a server that is dormant.
func (an *Analyzer) Event(e *events.Event) {
	key, inScope := Key{e.Scope, e.Server}, an.q.Scope == nil || *an.q.Scope == e.Scope
	switch {
	case e.Kind == events.SpawnRefused, e.Kind == events.SpawnWaited:
		an.names[key] = true
		if inScope && an.overlaps(e.Time, e) {
			an.server(key).addHeldUp(e)
		}
	case e.Kind == events.Dormant:
		an.names[key] = true
		if inScope && an.overlaps(e.Time, nil) && (an.q.names(key) || an.beginsWithSubject(string(e.Instance))) {
			an.dormant, an.woken = ptr.To(*e), false
		}
	case an.dormant == nil:
	case e.Kind == events.StopRequested && e.Instance == an.dormant.Instance,
		(e.Kind == events.RunEnded || e.Kind == events.RunCrashed) && e.Run == an.dormant.Run:
		an.woken = true
	}
}

// troubleTime is when an instance's trouble came to light. An idle owner may have been
// last seen long before it died.
func troubleTime(inst *story.Instance) time.Time {
	switch crash := inst.OwnerDeath(); {
	case inst.Stuck():
		return slices.MaxFunc(inst.All(events.ReapFailed), story.BySeq).Time
	case crash != nil && inst.Outcome() == story.OwnerDied:
		return crash.Time
	case inst.Outcome() == story.Running && inst.Run.Successor() != nil:
		return inst.Run.Successor().Start
	case inst.End().IsZero():
		if e := cmp.Or(inst.Last(events.CallsOverdue), inst.Last(events.HandshakeChanged), inst.Last(events.CallsCancelled)); e != nil {
			return e.Time
		}
		return inst.Start
	}
	return inst.End()
}

// Run keeps a run if it is the best answer so far.
func (an *Analyzer) Run(r *story.Run) {
	an.matchID(string(r.ID), candidate{Run: r})
	if an.CoversRun(r) && r.Crash != nil && r.Outcome() == story.OwnerDied && r.Client == "" {
		an.trouble.offer(candidate{Run: r, time: r.Crash.Time})
	}
	if an.CoversRun(r) && r.Successor() != nil && r.Client == "" {
		an.trouble.offer(candidate{Run: r, time: r.Successor().Start})
	}
}

// Covers reports whether an instance is in the scope and the time asked about.
func (an *Analyzer) Covers(inst *story.Instance) bool {
	return (an.q.Scope == nil || *an.q.Scope == inst.Scope) && an.overlaps(inst.Start, inst.Closed())
}

// CoversRun is [Analyzer.Covers] for a run. A run is in the scopes of the instances that it left.
func (an *Analyzer) CoversRun(r *story.Run) bool {
	return (an.q.Scope == nil || slices.ContainsFunc(r.Left, an.Covers)) && an.overlaps(r.Start, cmp.Or(r.Ended, r.Crash))
}

func (an *Analyzer) overlaps(start time.Time, end *events.Event) bool {
	return (an.q.Until.IsZero() || !start.After(an.q.Until)) && (end == nil || !end.Time.Before(an.q.Since))
}

// names reports whether the subject is this server's name.
func (q Query) names(key Key) bool {
	return q.Subject != "" && (key.Server == q.Subject || words.Server(key.Scope, key.Server) == q.Subject)
}

func (an *Analyzer) beginsWithSubject(id string) bool {
	return an.q.Subject != "" && strings.HasPrefix(id, strings.ToLower(an.q.Subject))
}

func (an *Analyzer) matchID(id string, p candidate) {
	if !an.beginsWithSubject(id) {
		return
	}
	an.idsAll++
	if len(an.ids) < 3 {
		an.ids = append(an.ids, p)
	}
}

// sorted returns the servers that keep selects, the most troubled first.
func (an *Analyzer) sorted(keep func(Key) bool) []*Server {
	all := slices.DeleteFunc(slices.Collect(maps.Values(an.servers)), func(srv *Server) bool { return !keep(srv.Key) })
	slices.SortFunc(all, func(a, b *Server) int {
		return cmp.Or(b.Failures-a.Failures, b.ForcedKills-a.ForcedKills, b.Orphans-a.Orphans,
			cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Server, b.Server))
	})
	return all
}

// Result is what an analyzer found for its query.
type Result struct {
	// Run and Lives are those to tell of, in that order. Either may be missing.
	Run       *story.Run
	Instances []*story.Instance
	// Waiting is the last of them, if it is there only because a call waits for it now.
	Waiting *story.Instance
	// Dormant is set for a server that has had no instance, and DormancyOver once it is gone.
	Dormant      *events.Event
	DormancyOver bool
	// Servers are those that the question is about.
	Servers []*Server
}

// Includes reports whether inst is one of the instances to explain, as found by any reading of the log.
func (a Result) Includes(inst *story.Instance) bool {
	return slices.ContainsFunc(a.Instances, func(other *story.Instance) bool { return other.ID == inst.ID })
}

// Result returns what the analyzer found once it has seen everything. A name goes
// before an id that begins with the same letters.
func (an *Analyzer) Result() (Result, error) {
	switch {
	case an.q.Subject == "":
		if err := an.q.checkScope(an.names); err != nil {
			return Result{}, err
		}
		latest := an.trouble
		if latest == (candidate{}) {
			latest = an.unclean
		}
		return an.withWaiting(an.result(latest, func(Key) bool { return true })), nil
	case an.named.Instance != nil:
		a := an.result(an.namedTrouble, an.q.names)
		if an.named.Instance != an.namedTrouble.Instance {
			a.Instances = append(a.Instances, an.named.Instance)
		}
		return an.withWaiting(a), nil
	case len(an.sorted(an.q.names)) > 0 || an.dormant != nil && (an.idsAll == 0 || an.q.names(Key{an.dormant.Scope, an.dormant.Server})):
		return Result{Dormant: an.dormant, DormancyOver: an.woken, Servers: an.sorted(an.q.names)}, nil
	case an.idsAll == 1 && an.ids[0].Instance != nil:
		inst := an.ids[0].Instance
		return an.result(an.ids[0], func(k Key) bool { return k == Key{inst.Scope, inst.Server} }), nil
	case an.idsAll == 1:
		return an.result(an.ids[0], func(k Key) bool { return an.hosted[k] }), nil
	}
	return Result{}, an.notFound()
}

func (an *Analyzer) withWaiting(a Result) Result {
	if an.waiting != nil && !a.Includes(an.waiting) {
		a.Instances, a.Waiting = append(slices.Clip(a.Instances), an.waiting), an.waiting
	}
	return a
}

func (an *Analyzer) result(p candidate, keep func(Key) bool) Result {
	a := Result{Run: p.Run, Servers: an.sorted(keep)}
	switch {
	case p.Instance != nil:
		a.Instances = []*story.Instance{p.Instance}
	case p.Run != nil && len(p.Run.Left) == 1: // there is room to tell of it in full
		a.Instances = p.Run.Left
	}
	return a
}

func (q Query) checkScope(servers map[Key]bool) error {
	if q.Scope == nil {
		return nil
	}
	var scopes []string
	for key := range servers {
		if key.Scope == *q.Scope {
			return nil
		}
		scopes = append(scopes, key.Scope)
	}
	return notFoundf("the log has no scope %q; %s", *q.Scope, hint(*q.Scope, scopes))
}

// unknown is the error for a subject that is none of the servers.
func (q Query) unknown(what string, servers map[Key]bool) error {
	var names []string
	for key := range servers {
		if strings.Contains(q.Subject, "/") {
			names = append(names, words.Server(key.Scope, key.Server))
		} else {
			names = append(names, key.Server)
		}
	}
	return notFoundf("the log has no %s %q; %s", what, q.Subject, hint(q.Subject, names))
}

func (an *Analyzer) notFound() error {
	if err := an.q.checkScope(an.names); err != nil {
		return err
	}
	for key := range an.names {
		if an.q.names(key) {
			return notFoundf("the log has a server %q, but not in that scope or at that time", an.q.Subject)
		}
	}
	if an.idsAll == 0 {
		return an.q.unknown("server, instance or run", an.names)
	}
	examples := words.List(an.ids, func(p candidate) string {
		if p.Run != nil {
			return string(p.Run.ID) + " (a run)"
		}
		return string(p.Instance.ID) + " (" + words.Server(p.Instance.Scope, p.Instance.Server) + ")"
	})
	return fmt.Errorf("%q is ambiguous: %d ids begin with it, such as %s; give more of the id", an.q.Subject, an.idsAll, examples)
}

func hint(word string, names []string) string {
	if len(names) == 0 {
		return "it records no server at all"
	}
	return cmp.Or(text.Suggest(word, names), "'mcplc explain' lists the servers")
}

// NotFoundError says that the log lacks the scope or the subject of a query.
type NotFoundError string

func (e NotFoundError) Error() string { return string(e) }

func notFoundf(format string, args ...any) error { return NotFoundError(fmt.Sprintf(format, args...)) }
