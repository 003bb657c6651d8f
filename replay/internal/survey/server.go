package survey

import (
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/replay/internal/story"
)

// Key names a server.
type Key struct{ Scope, Server string }

// Server sums up the instances of one server.
type Server struct {
	Key
	Starts, Failures, Orphans, ForcedKills int
	// Last is the outcome of the instance that started last.
	Last      story.Outcome
	Presumed  bool
	LastID    events.InstanceID
	LastStart time.Time

	lastSeq uint64
	streak  streak
	habits  []*Habit
}

// streak is a row of failures, each of a start that followed the failure before.
type streak struct {
	n        int
	from, to time.Time
}

const (
	// loopLength failures in a row make a crash loop.
	loopLength = 3
	// stable is the uptime after which an end is no longer part of a loop.
	stable = 30 * time.Second
	// loopPause is longer than the longest default cooldown. Failures further apart are no loop.
	loopPause = 15 * time.Minute
)

func (s *Server) add(l *story.Life) {
	outcome := l.Outcome()
	s.Starts++
	s.Orphans += len(l.Strays())
	if outcome.Failure() {
		s.Failures++
	}
	if l.Kill(events.SIGKILL) != nil {
		s.ForcedKills++
	}
	if l.Seq >= s.lastSeq {
		s.lastSeq, s.Last, s.Presumed, s.LastID, s.LastStart = l.Seq, outcome, l.Presumed(), l.ID, l.Start
	}
	s.followStreak(l, outcome.Failure())
	for _, rule := range rules {
		if rule.shows != nil && rule.shows(l) {
			h := s.habit(rule.pattern)
			h.Count++
			h.note(l)
		}
	}
}

func (s *Server) followStreak(l *story.Life, failed bool) {
	if l.Start.Before(s.streak.to) { // a copy that ran beside the others, not after them
		return
	}
	brief := l.End().Sub(l.Start) < stable
	if !failed || !brief && l.First(events.CooldownStarted) == nil {
		if !brief {
			s.streak = streak{}
		}
		return
	}
	if s.streak.n == 0 || l.Start.Sub(s.streak.to) > loopPause {
		s.streak = streak{from: l.Start}
	}
	s.streak.n++
	s.streak.to = l.End()
	if s.streak.n >= loopLength {
		h := s.habit(CrashLoop)
		h.Count, h.span = s.streak.n, s.streak.to.Sub(s.streak.from)
		h.note(l)
	}
}

func (s *Server) habit(p Pattern) *Habit {
	for _, h := range s.habits {
		if h.Pattern == p {
			return h
		}
	}
	s.habits = append(s.habits, &Habit{Pattern: p, Server: s})
	return s.habits[len(s.habits)-1]
}
