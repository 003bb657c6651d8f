// Package survey goes through the lives and runs of a log to count, to find patterns
// and to pick the ones that answer a question.
package survey

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Question is what a survey looks for.
type Question struct {
	// Subject is a server's name, the beginning of an id, or empty for everything.
	Subject      string
	Scope        *string
	Since, Until time.Time
}

// Survey keeps a few numbers for each server, and only the lives that may be told.
type Survey struct {
	q       Question
	servers map[Key]*Server
	names   map[Key]bool // of all servers, in whichever scope and at whichever time

	trouble, blemish, named, namedTrouble pick

	ids    []pick // the first few that begin with the subject
	idsAll int
	hosted map[Key]bool // servers of the runs that begin with the subject
}

// pick is the latest of some lives or runs.
type pick struct {
	Life *story.Life
	Run  *story.Run
	time time.Time
}

func (p *pick) offer(other pick) {
	if !other.time.Before(p.time) {
		*p = other
	}
}

// New returns a survey that has seen nothing.
func New(q Question) *Survey {
	return &Survey{q: q, servers: map[Key]*Server{}, names: map[Key]bool{}, hosted: map[Key]bool{}}
}

// Life takes in an instance.
func (s *Survey) Life(l *story.Life) {
	key := Key{l.Scope, l.Server}
	s.names[key] = true
	if !s.Covers(l) {
		return
	}
	if s.servers[key] == nil {
		s.servers[key] = &Server{Key: key}
	}
	s.servers[key].add(l)

	p := pick{Life: l, time: troubleTime(l)}
	switch {
	case l.Outcome() == story.OwnerDied && l.Run.Client == "" && l.Run.Crash != nil && !l.Stuck():
		s.trouble.offer(pick{Run: l.Run, time: p.time})
	case l.Trouble():
		s.trouble.offer(p)
	case l.Outcome() != story.ClosedByClient && (l.LeftProcesses() || l.Kill(events.SIGKILL) != nil):
		s.blemish.offer(p)
	}
	if s.isSubject(key) {
		if s.named.Life == nil || l.Seq > s.named.Life.Seq {
			s.named = p
		}
		if l.Trouble() {
			s.namedTrouble.offer(p)
		}
	}
	s.matchID(string(l.ID), p)
	if s.beginsWithSubject(string(l.Run.ID)) {
		s.hosted[key] = true
	}
}

// troubleTime is when a life's trouble came to light. An idle owner may have been
// last seen long before it died.
func troubleTime(l *story.Life) time.Time {
	switch crash := l.OwnerDeath(); {
	case l.Stuck():
		return slices.MaxFunc(l.All(events.ReapFailed), story.BySeq).Time
	case crash != nil && l.Outcome() == story.OwnerDied:
		return crash.Time
	}
	return l.End()
}

// Run takes in a run.
func (s *Survey) Run(r *story.Run) {
	s.matchID(string(r.ID), pick{Run: r})
	if s.CoversRun(r) && r.Crash != nil && r.Outcome() == story.OwnerDied && r.Client == "" {
		s.trouble.offer(pick{Run: r, time: r.Crash.Time})
	}
}

// Covers reports whether a life is in the scope and the time asked about.
func (s *Survey) Covers(l *story.Life) bool {
	return (s.q.Scope == nil || *s.q.Scope == l.Scope) && s.overlaps(l.Start, l.Closed())
}

// CoversRun is [Survey.Covers] for a run. A run is in the scopes of the instances that it left.
func (s *Survey) CoversRun(r *story.Run) bool {
	return (s.q.Scope == nil || slices.ContainsFunc(r.Left, s.Covers)) && s.overlaps(r.Start, cmp.Or(r.Ended, r.Crash))
}

func (s *Survey) overlaps(start time.Time, end *events.Event) bool {
	return (s.q.Until.IsZero() || !start.After(s.q.Until)) && (end == nil || !end.Time.Before(s.q.Since))
}

func (s *Survey) isSubject(key Key) bool {
	return s.q.Subject != "" && (key.Server == s.q.Subject || words.Server(key.Scope, key.Server) == s.q.Subject)
}

func (s *Survey) beginsWithSubject(id string) bool {
	return s.q.Subject != "" && strings.HasPrefix(id, strings.ToLower(s.q.Subject))
}

func (s *Survey) matchID(id string, p pick) {
	if !s.beginsWithSubject(id) {
		return
	}
	if s.idsAll++; len(s.ids) < 3 {
		s.ids = append(s.ids, p)
	}
}

// sorted returns the servers that keep selects, the most troubled first.
func (s *Survey) sorted(keep func(Key) bool) []*Server {
	all := slices.DeleteFunc(slices.Collect(maps.Values(s.servers)), func(srv *Server) bool { return !keep(srv.Key) })
	slices.SortFunc(all, func(a, b *Server) int {
		return cmp.Or(b.Failures-a.Failures, b.ForcedKills-a.ForcedKills, b.Orphans-a.Orphans,
			cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Server, b.Server))
	})
	return all
}
