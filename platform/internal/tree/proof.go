package tree

import (
	"slices"

	"github.com/mcplc/mcplc/events"
)

// proveBoxed admits what is in the cgroup or job. A pid counts only if one and the
// same process had it before and after a listing that shows it.
func (s *survey) proveBoxed() {
	if s.box == nil {
		return
	}
	var newcomers []Info
	for _, pid := range s.boxed() {
		if _, known := s.known[pid]; !known {
			if info, ok := s.read(Lookup(s.table, pid)); ok {
				newcomers = append(newcomers, info)
			} else {
				s.restless = true
			}
		}
	}
	if len(newcomers) == 0 {
		return
	}
	proof, _ := s.box.Terms()
	inside := s.boxed()
	for _, p := range newcomers {
		if _, found := slices.BinarySearch(inside, p.PID); found && s.still(p) {
			s.keep(Member{Info: p, Proof: proof})
		} else {
			s.restless = true
		}
	}
}

func (s *survey) boxed() []int {
	pids, err := s.box.Members()
	if err != nil {
		s.err = err
	}
	slices.Sort(pids)
	return pids
}

// proveAll spreads proof from the keeper and the known members until nothing is new.
func (s *survey) proveAll() {
	if s.keeper.PID != 0 {
		s.proveChildren(s.keeper)
	}
	if !s.contained() {
		s.proveMarked()
	}
	spread, searched := map[int]bool{}, map[int]bool{}
	for len(spread) < len(s.known) {
		for _, m := range s.sorted() {
			if spread[m.PID] {
				continue
			}
			spread[m.PID] = true
			s.proveChildren(m.Info)
			if !s.contained() && s.sessions[m.SID] && !searched[m.SID] {
				searched[m.SID] = s.proveSession(m.Info)
			}
		}
	}
	if !s.contained() {
		s.noteUnproven()
	}
}

// admit rereads each candidate, and keeps those of which the proof then holds.
func (s *survey) admit(candidates []Info, proof events.Proof, holds func(Info) bool) {
	for _, c := range candidates {
		if _, known := s.known[c.PID]; known || c.PID == s.keeper.PID {
			continue
		}
		p, ok := s.read(Lookup(s.table, c.PID))
		if ok && holds(p) {
			s.keep(Member{Info: p, Proof: proof})
			s.restless = s.restless || p.Ended
		} else if !ok || !p.Same(c.Identity) {
			s.restless = true
		}
	}
}

// still reports whether p has kept its pid until now. Asked of a witness after the
// candidate was read, it shows that the pid the candidate named was the witness's.
func (s *survey) still(p Info) bool {
	_, ok := s.read(Reread(s.table, p.Identity))
	return ok
}

func (s *survey) proveChildren(parent Info) {
	s.admit(s.census.Children(parent.PID), events.ProofParent, func(p Info) bool {
		return p.PPID == parent.PID && p.Start >= parent.Start && s.still(parent)
	})
}

// proveSession admits all that share the witness's session, which began in the tree.
// It reports whether the witness stayed in it throughout.
func (s *survey) proveSession(witness Info) bool {
	stayed := true
	s.admit(s.census.bySession[witness.SID], events.ProofSession, func(p Info) bool {
		now, ok := s.read(Reread(s.table, witness.Identity))
		stayed = ok && now.SID == witness.SID
		return stayed && p.SID == witness.SID
	})
	return stayed
}

// proveMarked admits processes that carry the marker and sit where only the tree's
// own could. The marker alone proves nothing: environments get copied.
func (s *survey) proveMarked() {
	since := max(s.claim.Owner.Start, s.claim.Leader.Start)
	marked := func(p Info) bool {
		return p.Start >= since && s.table.Variable(p.PID, MarkerVariable) == string(s.claim.Instance) && s.still(p)
	}
	if sid := s.ownSession(); sid != 0 {
		s.admit(s.census.bySession[sid], events.ProofMarker, func(p Info) bool { return p.SID == sid && marked(p) })
	}
	fosters := append([]events.Identity{{PID: 1}, s.claim.Owner.Identity}, s.claim.Ancestors...)
	for _, foster := range fosters {
		s.admit(s.census.markedChildren(s.table, foster.PID, s.claim.Instance, since), events.ProofMarker, func(p Info) bool {
			// What a process started itself is born into its session. The tree never is.
			parent, err := Lookup(s.table, foster.PID)
			inherited := foster.PID == 1 && err != nil || err == nil && p.SID != parent.SID && (foster.PID == 1 || parent.Same(foster))
			return p.PPID == foster.PID && inherited && marked(p)
		})
	}
}

// ownSession returns the sid that the leader began, or 0.
func (s *survey) ownSession() int {
	if leader := s.claim.Leader; leader.SID == leader.PID {
		return leader.SID
	}
	return 0
}

// noteUnproven lists who has the recorded sid, and so perhaps the recorded group,
// without being proven by it.
func (s *survey) noteUnproven() {
	if s.ownSession() == 0 {
		return
	}
	for _, p := range s.census.bySession[s.ownSession()] {
		_, known := s.known[p.PID]
		reused := slices.ContainsFunc(s.reused, func(r events.Process) bool { return r.PID == p.PID })
		if known || reused {
			continue
		}
		if now, err := Reread(s.table, p.Identity); err == nil && !now.Ended && !now.Exiting {
			s.unproven = append(s.unproven, now.Process())
		}
	}
}
