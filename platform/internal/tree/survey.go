package tree

import (
	"errors"
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
)

// survey is one look at a tree.
type survey struct {
	*Tree
	census *Census
	// keeper is zero unless it is alive, and box nil unless it exists.
	keeper Info
	box    Box

	members Members // zombies included
	// reused and unproven are strangers that a careless reaper would have killed.
	reused, unproven []events.Process
	// restless is set if something of the tree ended unseen, and so may have forked unseen.
	restless bool
	err      error
	// beforeGuess, if set, is what the tree is to remember of its members.
	beforeGuess map[int]Member
}

// survey rereads the known members and proves new ones among the candidates that
// list gives it. After an error the members are proven, but may not be all.
func (t *Tree) survey(list func(*survey) (*Census, error)) (*survey, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.surveyOnce(list)
	if s.err != nil {
		// What could not be read may be the reason to spare what could.
		s = t.surveyOnce(list)
	}
	return s, s.err
}

func (t *Tree) surveyOnce(list func(*survey) (*Census, error)) *survey {
	s := &survey{Tree: t, box: t.box()}
	s.findKeeper()
	census, err := list(s)
	if err != nil {
		s.err, census = err, NewCensus(0, nil)
	}
	s.census = census
	s.rereadKnown()
	s.proveBoxed()
	s.proveAll()
	s.markSpared()
	s.markProtected()
	s.members = t.sorted()
	maps.Copy(t.known, s.beforeGuess)
	s.forgetSessions()
	return s
}

// scan also notices a process that forks and exits too quickly to be listed. Below an
// adopting keeper it leaves a zombie, which the scan lists unless the keeper collects it.
func (t *Tree) scan(s *survey) (*Census, error) {
	census, err := t.table.Scan()
	if s.adoptingKeeper() {
		now, ok := s.read(Reread(t.table, s.keeper.Identity))
		s.restless = !ok || now.Waited != s.keeper.Waited
	}
	return census, err
}

// read notes any error but a process's being gone.
func (s *survey) read(info Info, err error) (Info, bool) {
	if err != nil && !errors.Is(err, ErrGone) {
		s.err = err
	}
	return info, err == nil
}

func (s *survey) findKeeper() {
	if keeper, ok := s.read(Reread(s.table, s.claim.Cleanup.Keeper)); ok && !keeper.Ended {
		s.keeper = keeper
	}
}

func (s *survey) adoptingKeeper() bool { return s.keeper.PID != 0 && s.table.Adopts() }

// contained reports whether nothing can have left the tree unseen, in which case the
// weaker proofs could only add bystanders.
func (s *survey) contained() bool { return s.adoptingKeeper() || s.box != nil }

func (s *survey) rereadKnown() {
	for pid, m := range s.known {
		info, err := Reread(s.table, m.Identity)
		if errors.Is(err, errReused) {
			s.reused = append(s.reused, m.Info.Process())
		}
		s.restless = s.restless || !m.Ended && m.Spared == "" && (err != nil || info.Ended)
		if _, ok := s.read(info, err); ok {
			m.Info = info
			s.keep(m)
		} else if errors.Is(err, ErrGone) {
			delete(s.known, pid)
		}
	}
	slices.SortFunc(s.reused, func(a, b events.Process) int { return a.PID - b.PID })
}

func (s *survey) keep(m Member) {
	s.known[m.PID] = m
	if m.SID == m.PID {
		s.sessions[m.SID] = true
	}
}

// forgetSessions drops the sids that no member is in, as their numbers are free for
// strangers to take. The leader's stays for the sake of the marker.
func (s *survey) forgetSessions() {
	held := map[int]bool{s.claim.Leader.PID: true}
	for _, m := range s.members {
		held[m.SID] = true
	}
	maps.DeleteFunc(s.sessions, func(sid int, _ bool) bool { return !held[sid] })
}
