package tree

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	sigstop events.Signal = "SIGSTOP"
	// killNewestTries bounds the tries at a process that keeps changing its pid
	// between two scans.
	killNewestTries = 64
	// freezeRounds bounds the scans spent on stopping a fork loop before a kill.
	freezeRounds = 8
	// firstRound is the longest wait for the first round's victims. It then doubles.
	firstRound = 100 * time.Millisecond
)

// kill is the last rung. Its first round is recorded at once and all later ones
// together, so that a fork loop cannot flood the log.
func (l *ladder) kill(ctx context.Context) events.Event {
	ctx, cancel := context.WithTimeout(ctx, KillLimit)
	defer cancel()
	var later Members
	var laterAt time.Time
	defer func() { l.noteSent(laterAt, events.SIGKILL, later) }()
	killed := map[events.Identity]bool{}
	for round := 0; ; round++ {
		s, closing, emptied := l.look()
		if emptied {
			return closing
		}
		// What cannot be killed may not be all that is left, unless the snapshot was quiet.
		if round > 0 && !s.unstable && l.allRefused(s.members.targets()) || ctx.Err() != nil {
			return l.failure(s)
		}
		l.noteOrphans(s)
		l.oom.noteKill()
		at := time.Now()
		if round > 1 {
			s = l.freeze(s)
		}
		hit := l.killAll(s)
		if round > 0 || len(hit) == 0 {
			hit = append(hit, l.killNewest()...)
		}
		fresh := hit.where(func(m Member) bool {
			again := killed[m.Identity]
			killed[m.Identity] = true
			return !again
		})
		if round == 0 {
			l.noteSent(at, events.SIGKILL, fresh)
		} else {
			later = append(later, fresh...)
			if laterAt.IsZero() {
				laterAt = at
			}
		}
		// One that is stuck in the kernel must not use up the time for those born since.
		l.await(ctx, time.Now().Add(firstRound<<min(round, 4)), hit)
	}
}

// signallable is true also of a member that was once refused for want of proof.
func (l *ladder) signallable(m Member) bool {
	why := l.refused[m.Identity]
	return why == "" || why == events.RefusedUnproven
}

// killAll sends SIGKILL to every target by pid, and by cgroup, job or group where that is
// safe, to reach those born since the snapshot.
func (l *ladder) killAll(s *snapshot) Members {
	exempt := s.members.where(func(m Member) bool { return !m.Ended && (m.Spared != "" || m.Protected) })
	targets := s.members.targets()
	// After an error the snapshot may have missed something that is to be spared.
	byBox := false
	if s.err == nil && s.box != nil && len(exempt) == 0 {
		byBox = s.box.Kill() == nil
	}
	if byBox {
		// Some may have left the box, and some inside may not be ours to signal by pid.
		_, _ = l.send(targets.where(l.signallable), events.SIGKILL)
		inside, _ := s.box.Members()
		return targets.where(func(m Member) bool { return l.signallable(m) || slices.Contains(inside, m.PID) })
	}
	byGroup := false
	if s.err == nil {
		byGroup = l.killGroups(s.members, exempt)
	}
	hit, _ := l.send(targets, events.SIGKILL) // every system can kill
	if !byGroup {
		return hit
	}
	reached := map[events.Identity]bool{}
	for _, m := range hit {
		reached[m.Identity] = true
	}
	return targets.where(func(m Member) bool {
		if reached[m.Identity] {
			return true
		}
		now, err := Reread(l.table, m.Identity) // it may have been gone before its turn
		return errors.Is(err, ErrGone) || now.Ended
	})
}

// killGroups kills each group that began in the tree, still has a proven member and
// holds nothing exempt. A zombie will do as that member: it holds the group's number.
func (l *ladder) killGroups(members, exempt Members) (killed bool) {
	if l.claim.Cleanup.PIDOnly {
		return false
	}
	// A group lies within one session, so it began in the tree if its session did.
	foreign := map[int]bool{0: true, 1: true}
	for _, p := range l.table.Lineage() {
		foreign[p.SID] = true
	}
	skip := map[int]bool{0: true, 1: true}
	for _, m := range exempt {
		skip[m.PGID] = true
	}
	for _, m := range members {
		if skip[m.PGID] || foreign[m.SID] || !l.ownsSession(m.SID) {
			continue
		}
		if now, err := Reread(l.table, m.Identity); err == nil && now.PGID == m.PGID {
			skip[m.PGID] = true
			killed = l.table.KillGroup(m.PGID) == nil || killed
		}
	}
	return killed
}

// ownsSession reports whether a member began the session.
func (l *ladder) ownsSession(sid int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sessions[sid]
}

// freeze stops the members until a snapshot finds no new one. Killing alone can lose to
// a fork loop that leaves its group, because each death makes room for a birth.
func (l *ladder) freeze(s *snapshot) *snapshot {
	frozen := map[events.Identity]bool{}
	for range freezeRounds {
		running := s.members.targets().where(func(m Member) bool { return !frozen[m.Identity] })
		if hit, err := l.send(running, sigstop); len(hit) == 0 || errors.Is(err, errors.ErrUnsupported) {
			break
		}
		for _, m := range running {
			frozen[m.Identity] = true
		}
		s, _ = l.snapshot(l.scan) // the snapshot carries its error
	}
	return s
}

// killNewest tries to kill the newest processes. One that forks and exits in a loop is gone
// before any scan ends, but it is always among the newest.
func (l *ladder) killNewest() Members {
	last := 0
	for range killNewestTries {
		newest := l.table.Newest()
		if newest == last {
			break
		}
		last = newest
		s, _ := l.snapshot(l.listNewest) // the snapshot carries its error
		hit, _ := l.send(s.members.targets().where(func(m Member) bool { return m.PID > newest-newestCount }), events.SIGKILL)
		if len(hit) > 0 {
			return hit
		}
	}
	return nil
}
