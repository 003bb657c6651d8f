package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Key names a server.
type Key struct{ Scope, Server string }

// Server sums up the instances of one server.
type Server struct {
	Key
	Starts, Failures, Orphans, ForcedKills int
	// Last is the outcome of the instance that started last.
	Last              story.Outcome
	Presumed, Live    bool
	LastID            events.InstanceID
	LastStart         time.Time
	Calls, PeakMemory uint64

	lastSeq       uint64
	streak        streak
	alive, unused int
	findings      []*Finding
	versions      []*version
	// embedded is set if its latest owner uses mcplc as a library, and so has no flags.
	embedded bool
}

// streak is a row of failures, each of a start that followed the failure before.
type streak struct {
	n        int
	from, to time.Time
	// commandChanged says that it was not always the same command, which a cooldown counts apart.
	commandChanged bool
	command        events.Fingerprint
}

const (
	// loopLength failures in a row make a crash loop.
	loopLength = 3
	// stable is the uptime after which an end is no longer part of a loop.
	stable = 30 * time.Second
	// loopPause is longer than the longest default cooldown. Failures further apart are no loop.
	loopPause = 15 * time.Minute
)

func (s *Server) add(inst *story.Instance) {
	outcome := inst.Outcome()
	s.Starts++
	s.Orphans += len(inst.CountedOrphans())
	if outcome.Failure() {
		s.Failures++
	}
	if inst.Kill(events.SIGKILL) != nil {
		s.ForcedKills++
	}
	if inst.Seq >= s.lastSeq {
		s.lastSeq, s.Last, s.Presumed, s.LastID, s.LastStart = inst.Seq, outcome, inst.Presumed(), inst.ID, inst.Start
		s.Live, s.embedded = inst.Live(), inst.Run.Embedded()
	}
	s.Calls += inst.Usage.Tools.Together().Calls()
	s.PeakMemory = max(s.PeakMemory, inst.Usage.PeakMemory)
	s.followVersion(inst)
	s.followStreak(inst, outcome.Failure())
	if inst.Live() {
		s.countCopy(inst)
	}
	for _, rule := range rules {
		if rule.shows != nil && rule.shows(inst) {
			f := s.finding(rule.pattern)
			f.Count++
			f.setLatest(inst)
		}
	}
}

// addHeldUp counts starts that a limit has kept waiting or refused.
func (s *Server) addHeldUp(e *events.Event) {
	pattern := RefusedStarts
	if e.Kind == events.SpawnWaited {
		pattern = WaitedInLine
	} else if e.Limit == events.LimitServers || e.Limit == events.LimitScope {
		pattern = NoRoom
	}
	f := s.finding(pattern)
	f.seq, f.Time, f.note = e.Seq, e.Time, e.Reason
	f.Count, f.gaveUp, f.span = f.Count+max(1, e.Count), f.gaveUp+e.GaveUp, max(f.span, e.Longest)
	if pattern == WaitedInLine {
		f.note = words.Limit(e.Limit)
	}
}

func (s *Server) followStreak(inst *story.Instance, failed bool) {
	if inst.Start.Before(s.streak.to) { // a copy that ran beside the others, not after them
		return
	}
	brief := inst.End().Sub(inst.Start) < stable
	if !failed || !brief && inst.First(events.CooldownStarted) == nil {
		if !brief {
			s.streak = streak{}
		}
		return
	}
	if s.streak.n == 0 || inst.Start.Sub(s.streak.to) > loopPause {
		s.streak = streak{from: inst.Start}
	}
	if intent := inst.First(events.SpawnRequested); intent != nil {
		s.streak.commandChanged = s.streak.commandChanged || s.streak.command != "" && s.streak.command != intent.Fingerprint
		s.streak.command = intent.Fingerprint
	}
	s.streak.n++
	s.streak.to = inst.End()
	if s.streak.n >= loopLength {
		f := s.finding(CrashLoop)
		f.Count, f.span, f.commandChanged = s.streak.n, s.streak.to.Sub(s.streak.from), s.streak.commandChanged
		f.setLatest(inst)
	}
}

func (s *Server) finding(p Pattern) *Finding {
	for _, f := range s.findings {
		if f.Pattern == p {
			return f
		}
	}
	s.findings = append(s.findings, &Finding{Pattern: p, Server: s})
	return s.findings[len(s.findings)-1]
}

func (s *Server) drop(p Pattern) {
	s.findings = slices.DeleteFunc(s.findings, func(f *Finding) bool { return f.Pattern == p })
}

// So many copies are too many, and half as many if most have been unused for longUnused.
const (
	manyCopies = 10
	longUnused = 30 * time.Minute
)

func (s *Server) countCopy(inst *story.Instance) {
	s.alive++
	if inst.Noted != nil && len(inst.Noted.Waiting) == 0 && time.Since(cmp.Or(inst.Noted.LastUse, inst.Start)) >= longUnused {
		s.unused++
	}
	s.drop(ManyCopies)
	if s.alive >= manyCopies || s.alive >= manyCopies/2 && s.unused > s.alive/2 {
		f := s.finding(ManyCopies)
		f.Count, f.note = s.alive, fmt.Sprintf("%d now, %d of them unused for %s or more", s.alive, s.unused, text.Duration(longUnused))
		f.setLatest(inst)
	}
}
