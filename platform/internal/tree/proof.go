package tree

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
)

// snapshot is one reading of a tree's members.
type snapshot struct {
	*Tree
	census *Census
	// keeper is zero unless it is alive, and box nil unless it exists.
	keeper Info
	box    Box

	members Members // zombies included
	// reused and unproven are strangers that a careless reaper would have killed.
	reused, unproven []events.Process
	// unstable is set if something of the tree ended unseen, and so may have forked unseen.
	unstable bool
	// unlisted is set if hidden children cannot be found.
	unlisted bool
	err      error
	// knownBeforeError, if set, is what the tree is to remember of its members.
	knownBeforeError map[int]Member
	// writers is read once a member's stdin calls for it.
	writers map[StreamID][]int
}

// snapshot is a sample in which the shared back ends are marked.
func (t *Tree) snapshot(list func(*snapshot) (*Census, error)) (*snapshot, error) {
	s, _ := t.sample(list) // it carries its error
	s.markShared()
	return s, s.err
}

// sample rereads the known members and proves new ones among the candidates that
// list gives it. After an error the members are proven, but may not be all.
func (t *Tree) sample(list func(*snapshot) (*Census, error)) (*snapshot, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.snapshotOnce(list)
	if s.err != nil {
		// What could not be read may be the reason to spare what could.
		s = t.snapshotOnce(list)
	}
	return s, s.err
}

func (t *Tree) snapshotOnce(list func(*snapshot) (*Census, error)) *snapshot {
	s := &snapshot{Tree: t, box: t.box()}
	s.findKeeper()
	census, err := list(s)
	if err != nil {
		s.err, census = err, NewCensus(0, nil)
	}
	s.census = census
	s.rereadKnown()
	s.proveBoxed()
	s.proveAll()
	s.proveHidden()
	s.markSpared()
	s.markProtected()
	s.noteOrigins()
	s.members = t.sorted()
	s.markDetached()
	maps.Copy(t.known, s.knownBeforeError)
	s.forgetSessions()
	s.forgetVersions()
	return s
}

// scan also notices a process that forks and exits too quickly to be listed. Below an
// adopting keeper it leaves a zombie, which the scan lists unless the keeper collects it.
func (t *Tree) scan(s *snapshot) (*Census, error) {
	census, err := t.table.Scan()
	if s.adoptingKeeper() {
		now, ok := s.read(Reread(t.table, s.keeper.Identity))
		s.unstable = !ok || now.Waited != s.keeper.Waited
	}
	return census, err
}

// read notes any error but a process's being gone, or hidden, which is for proveHidden.
func (s *snapshot) read(info Info, err error) (Info, bool) {
	if err != nil && !errors.Is(err, ErrGone) && !errors.Is(err, ErrHidden) {
		s.err = err
	}
	return info, err == nil
}

func (s *snapshot) findKeeper() {
	keeper, ok := s.read(Reread(s.table, s.claim.Cleanup.Keeper))
	if ok && !keeper.Ended {
		s.keeper = keeper
	}
}

func (s *snapshot) adoptingKeeper() bool { return s.keeper.PID != 0 && s.table.Adopts() }

// contained reports whether nothing can have left the tree unseen, in which case the
// weaker proofs could only add bystanders.
func (s *snapshot) contained() bool { return s.adoptingKeeper() || s.box != nil }

func (s *snapshot) rereadKnown() {
	for pid, m := range s.known {
		info, err := s.reread(&m)
		// One that was first seen hidden has no start time, and is proven anew once it shows.
		if errors.Is(err, errReused) && m.Start != 0 {
			s.reused = append(s.reused, m.Info.Process())
		}
		s.unstable = s.unstable || !m.Ended && m.Spared == "" && (err != nil || info.Ended)
		_, ok := s.read(info, err)
		if ok {
			m.Info = info
			s.keep(m)
		} else if errors.Is(err, ErrGone) {
			delete(s.known, pid)
		}
	}
	slices.SortFunc(s.reused, func(a, b events.Process) int { return a.PID - b.PID })
}

func (s *snapshot) keep(m Member) {
	s.known[m.PID] = m
	if m.SID == m.PID && !m.hidden {
		s.sessions[m.SID] = true
	}
	if m.Version != 0 {
		s.versions[m.Version] = 0
	}
}

// forgetVersions drops a version once two snapshots have had their chance to find all
// that it forked.
func (s *snapshot) forgetVersions() {
	if s.err != nil {
		return
	}
	for version := range s.versions {
		s.versions[version]++
		if s.versions[version] > 2 {
			delete(s.versions, version)
		}
	}
}

// forgetSessions drops the sids that no member is in, as their numbers are free for
// strangers to take. The leader's stays for the sake of the marker.
func (s *snapshot) forgetSessions() {
	held := map[int]bool{s.claim.Leader.PID: true}
	for _, m := range s.members {
		held[m.SID] = true
	}
	maps.DeleteFunc(s.sessions, func(sid int, _ bool) bool { return !held[sid] })
}

// proveBoxed admits what is in the cgroup or job. A pid counts only if one and the
// same process had it before and after a listing that shows it.
func (s *snapshot) proveBoxed() {
	if s.box == nil {
		return
	}
	var candidates []Info
	for _, pid := range s.boxed() {
		if _, known := s.known[pid]; !known {
			info, err := Lookup(s.table, pid)
			_, ok := s.read(info, err)
			if ok {
				candidates = append(candidates, info)
			} else if !errors.Is(err, ErrHidden) || hiderOf(s.table) == nil {
				s.unstable = true
			}
		}
	}
	if len(candidates) == 0 {
		return
	}
	proof, _ := s.box.Terms()
	inside := s.boxed()
	for _, p := range candidates {
		if _, found := slices.BinarySearch(inside, p.PID); found && s.stillHoldsPID(p) {
			s.keep(Member{Info: p, Proof: proof})
		} else {
			s.unstable = true
		}
	}
}

func (s *snapshot) boxed() []int {
	pids, err := s.box.Members()
	if err != nil {
		s.err = err
	}
	slices.Sort(pids)
	return pids
}

// proveAll spreads proof from the keeper and the known members until nothing is new.
func (s *snapshot) proveAll() {
	if s.keeper.PID != 0 {
		s.proveChildren(s.keeper)
	}
	if !s.contained() {
		s.proveMarked()
		s.proveOrigins()
	}
	spread, searched := map[int]bool{}, map[int]bool{}
	for len(spread) < len(s.known) {
		for _, m := range s.sorted() {
			if spread[m.PID] {
				continue
			}
			spread[m.PID] = true
			if m.hidden {
				continue // nothing shows that it still has its pid
			}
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
func (s *snapshot) admit(candidates []Info, proof events.Proof, holds func(Info) bool) {
	for _, c := range candidates {
		if _, known := s.known[c.PID]; known || c.PID == s.keeper.PID {
			continue
		}
		p, ok := s.read(Lookup(s.table, c.PID))
		if ok && holds(p) {
			s.keep(Member{Info: p, Proof: proof})
			s.unstable = s.unstable || p.Ended
		} else if !ok || !p.Same(c.Identity) {
			s.unstable = true
		}
	}
}

// stillHoldsPID reports whether p has kept its pid until now. Asked of a member after the
// candidate was read, it shows that the pid the candidate named was the member's.
func (s *snapshot) stillHoldsPID(p Info) bool {
	_, ok := s.read(Reread(s.table, p.Identity))
	return ok
}

func (s *snapshot) proveChildren(parent Info) {
	s.admit(s.census.Children(parent.PID), events.ProofParent, func(p Info) bool {
		return p.PPID == parent.PID && p.Start >= parent.Start && s.stillHoldsPID(parent)
	})
}

// proveOrigins admits the orphans that a member had forked, whether or not it still lives.
func (s *snapshot) proveOrigins() {
	if len(s.versions) == 0 {
		return
	}
	forked := func(p Info) bool {
		_, ok := s.versions[p.ParentVersion]
		return ok && p.Start >= s.claim.Leader.Start
	}
	s.admit(slices.DeleteFunc(slices.Clone(s.census.Children(1)), func(p Info) bool { return !forked(p) }), events.ProofParent, forked)
}

// proveSession admits all that share the member's session, which began in the tree.
// It reports whether the member stayed in it throughout.
func (s *snapshot) proveSession(member Info) bool {
	stayed := true
	s.admit(s.census.bySession[member.SID], events.ProofSession, func(p Info) bool {
		now, ok := s.read(Reread(s.table, member.Identity))
		stayed = ok && now.SID == member.SID
		return stayed && p.SID == member.SID
	})
	return stayed
}

// proveMarked admits processes that carry the marker and sit where only the tree's
// own could. The marker alone proves nothing: environments get copied. On macOS even
// pid 1 hands one on, to an app that the tree opens, but in another coalition.
func (s *snapshot) proveMarked() {
	since := max(s.claim.Owner.Start, s.claim.Leader.Start)
	coalition := cmp.Or(s.claim.Leader.Coalition, s.claim.Owner.Coalition)
	marked := func(p Info) bool {
		return p.Start >= since && s.table.Variable(p.PID, MarkerVariable) == string(s.claim.Instance) && s.stillHoldsPID(p)
	}
	if sid := s.ownSession(); sid != 0 {
		s.admit(s.census.bySession[sid], events.ProofMarker, func(p Info) bool { return p.SID == sid && marked(p) })
	}
	adopters := append([]events.Identity{{PID: 1}, s.claim.Owner.Identity}, s.claim.Ancestors...)
	for _, adopter := range adopters {
		s.admit(s.census.markedChildren(s.table, adopter.PID, s.claim.Instance, since), events.ProofMarker, func(p Info) bool {
			// What a process started itself is born into its session. The tree never is.
			parent, err := Lookup(s.table, adopter.PID)
			inherited := adopter.PID == 1 && err != nil || err == nil && p.SID != parent.SID && (adopter.PID == 1 || parent.Same(adopter))
			return p.PPID == adopter.PID && inherited && p.Coalition == coalition && marked(p)
		})
	}
}

// ownSession returns the sid that the leader began, or 0.
func (s *snapshot) ownSession() int {
	if leader := s.claim.Leader; leader.SID == leader.PID {
		return leader.SID
	}
	return 0
}

// noteUnproven lists who has the recorded sid, and so perhaps the recorded group,
// without being proven by it.
func (s *snapshot) noteUnproven() {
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
