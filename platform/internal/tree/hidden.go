package tree

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mcplc/mcplc/events"
)

// ErrHidden is the error of a [Table] for a process that exists, but that it will not show.
var ErrHidden = errors.New("it exists, but the process table hides it")

// hiddenName stands for the name of a process that was never seen.
const hiddenName = "hidden"

// Hider is a [Table] that may leave processes out, as /proc does with hidepid. A scan
// that finds nothing then proves nothing.
type Hider interface {
	Hides() bool
	// Children lists a visible process's children, the hidden ones too. It fails with
	// [errors.ErrUnsupported] where the system keeps no such list.
	Children(pid int) ([]int, error)
	// PinHidden pins a process that cannot be read. Its Info has a PID, PGID and SID, tells
	// whether it has Ended, and has an Inode where the system gives one.
	PinHidden(pid int) (Handle, error)
	// Hidden lists the hidden processes that live, may be younger than the given pid, and
	// are in one of the sessions or the caller's to signal. It can take seconds.
	Hidden(sessions []int, after int) ([]Info, error)
}

// hiderOf returns nil if the table shows everything.
func hiderOf(table Table) Hider {
	if hider, ok := table.(Hider); ok && hider.Hides() {
		return hider
	}
	return nil
}

// pinHidden is [pinSame] for a hidden process. Without inodes it may pin a successor.
func pinHidden(table Table, id events.Identity) (Handle, error) {
	hider := hiderOf(table)
	if hider == nil {
		return nil, ErrHidden
	}
	h, err := hider.PinHidden(id.PID)
	if err == nil && id.Inode != 0 && h.Info().Inode != 0 && id.Inode != h.Info().Inode {
		h.Close()
		return nil, errReused
	}
	return h, err
}

// readHidden is [Reread] for a hidden process.
func readHidden(table Table, id events.Identity) (Info, error) {
	h, err := pinHidden(table, id)
	if err != nil {
		return Info{}, err
	}
	defer h.Close()
	return h.Info(), nil
}

// LookupChild is [Lookup] for a child that the caller has not waited for. Of one that is
// hidden it returns what [Hider.PinHidden] does.
func LookupChild(table Table, pid int) (Info, error) {
	info, err := Lookup(table, pid)
	if errors.Is(err, ErrHidden) {
		return readHidden(table, events.Identity{PID: pid})
	}
	return info, err
}

// reread reads a known member, which may have become hidden or visible.
func (s *snapshot) reread(m *Member) (Info, error) {
	info, err := Reread(s.table, m.Identity)
	m.hidden = errors.Is(err, ErrHidden)
	if m.hidden {
		info, err = readHidden(s.table, m.Identity)
		if errors.Is(err, ErrHidden) {
			s.err = err // the table has no way to it
		}
		info.Identity, info.Name, info.PPID = m.Identity, m.Name, m.PPID
	}
	return info, err
}

// proveHidden admits the hidden children of the keeper and of visible members, and what
// is hidden in the box. One whose parent is hidden too is found once the keeper has inherited it.
func (s *snapshot) proveHidden() {
	hider := hiderOf(s.table)
	if hider == nil {
		return
	}
	parents := s.sorted().where(func(m Member) bool { return !m.hidden && !m.Ended })
	if s.keeper.PID != 0 {
		parents = append(parents, Member{Info: s.keeper})
	}
	listed := map[int]bool{}
	for _, parent := range parents {
		children, err := hider.Children(parent.PID)
		s.unlisted = errors.Is(err, errors.ErrUnsupported)
		if !s.unlisted {
			s.read(Info{}, err)
		}
		for _, pid := range children {
			listed[pid] = true
			s.admitHidden(Member{Info: Info{Identity: events.Identity{PID: pid}, PPID: parent.PID}, Proof: events.ProofParent, parent: parent.Identity})
		}
	}
	if s.box == nil {
		return
	}
	// The rest have hidden parents, and nothing tells which.
	var spared events.Sparing
	for _, m := range s.known {
		if m.hidden && !m.Ended && (m.Spared != "" || s.known[m.PPID].Spared != "") {
			spared = events.SparedDescendant
		}
	}
	proof, _ := s.box.Terms()
	for _, pid := range s.boxed() {
		if !listed[pid] {
			s.admitHidden(Member{Info: Info{Identity: events.Identity{PID: pid}}, Proof: proof, Spared: spared})
		}
	}
}

func (s *snapshot) admitHidden(m Member) {
	if old, known := s.known[m.PID]; known {
		if old.hidden {
			old.PPID, old.parent = m.PPID, m.parent
			s.known[m.PID] = old
		}
		return
	}
	if _, err := Lookup(s.table, m.PID); !errors.Is(err, ErrHidden) {
		s.read(Info{}, err)
		s.unstable = true // it was born, or has ended, since the scan
		return
	}
	h, err := s.pinProven(m)
	_, pinned := s.read(Info{}, err)
	if !pinned {
		s.unstable = true
		return
	}
	defer h.Close()
	ppid := m.PPID
	m.Info, m.hidden = h.Info(), true
	m.PPID, m.Name = ppid, hiddenName
	s.known[m.PID] = m
	s.unstable = s.unstable || m.Ended
}

// pinProven pins a hidden member, which has no start time to be known by. Its inode
// proves it, or else that the kernel lists its pid as ours after it was pinned.
func (t *Tree) pinProven(m Member) (Handle, error) {
	h, err := pinHidden(t.table, m.Identity)
	if err != nil || m.Inode != 0 && h.Info().Inode == m.Inode {
		return h, err
	}
	children, _ := hiderOf(t.table).Children(m.parent.PID) // then it is not proven
	if _, err := Reread(t.table, m.parent); err == nil && slices.Contains(children, m.PID) {
		return h, nil
	}
	if box := t.box(); box != nil {
		if inside, _ := box.Members(); slices.Contains(inside, m.PID) {
			return h, nil
		}
	}
	h.Close()
	return nil, ErrHidden
}

// hiddenSuspects explains why scans that found the tree empty are not to be believed, or
// returns "". Below a keeper or in a box nothing is missed. Elsewhere, any hidden process
// may be a stray that is not known to be older than the leader.
func (s *snapshot) hiddenSuspects() string {
	hider := hiderOf(s.table)
	if hider == nil || s.box != nil || s.adoptingKeeper() && !s.unlisted {
		return ""
	}
	var sessions []int
	if sid := s.ownSession(); sid != 0 {
		sessions = append(sessions, sid)
	}
	suspects, err := hider.Hidden(sessions, cmp.Or(s.claim.Leader.PID, s.claim.Owner.PID))
	if err != nil {
		return "cannot look for hidden processes: " + err.Error()
	}
	for _, p := range suspects {
		_, known := s.known[p.PID]
		if !known && s.known[p.SID].Spared == "" {
			return fmt.Sprintf("/proc hides pid %d (hidepid), which may be part of it; if it is, end it and run 'mcplc reap'", p.PID)
		}
	}
	return ""
}
