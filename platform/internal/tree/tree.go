package tree

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/events"
)

// Claim is what is on record about an instance's processes.
type Claim struct {
	Instance events.InstanceID
	Cleanup  events.Cleanup
	// Leader is zero if the owner died before it could record it.
	Leader  events.Process
	Members []events.Process
	// Owner and Ancestors are, beside pid 1, all that can inherit the tree's orphans.
	Owner     events.Process
	Ancestors []events.Identity
}

// Member is a process that was proven to belong to a tree.
type Member struct {
	Info
	Proof  events.Proof
	Spared events.Sparing
	// Protected is true of pid 1, the caller, its ancestors and its descendants.
	Protected bool

	// hidden is set if the table does not show it. Its parent, if that is visible, then lists it.
	hidden bool
	parent events.Identity
	role   role
	// In a host's tree, apart is set if the member is known to be neither the host nor of a server's tree.
	origin origin
	apart  bool
}

// Process returns the member as events list it.
func (m Member) Process() events.Process {
	p := m.Info.Process()
	p.Proof, p.Spared = m.Proof, m.Spared
	return p
}

// Members is a tree's processes, oldest first.
type Members []Member

// maxListed keeps the events about a fork loop small. The youngest are left out.
const maxListed = 256

// Processes returns the members as events list them.
func (ms Members) Processes() []events.Process {
	var list []events.Process
	for _, m := range ms[:min(len(ms), maxListed)] {
		list = append(list, m.Process())
	}
	return list
}

// Roster is [Members.Processes] plus each member that has no parent among the others,
// however many: from these a recovery can prove all the rest.
func (ms Members) Roster() []events.Process {
	list := ms.Processes()
	if len(ms) <= maxListed {
		return list
	}
	member := map[int]bool{}
	for _, m := range ms {
		member[m.PID] = true
	}
	for _, m := range ms[maxListed:] {
		if !member[m.PPID] {
			list = append(list, m.Process())
		}
	}
	return list
}

// Usage sums the members' resident memory and processor time.
func (ms Members) Usage() (memory uint64, cpu time.Duration) {
	for _, m := range ms {
		memory += m.Memory
		cpu += m.CPU
	}
	return memory, cpu
}

func (ms Members) where(keep func(Member) bool) (kept Members) {
	for _, m := range ms {
		if keep(m) {
			kept = append(kept, m)
		}
	}
	return kept
}

func (ms Members) alive() Members { return ms.where(func(m Member) bool { return !m.Ended }) }

// targets are the members that must end.
func (ms Members) targets() Members {
	return ms.where(func(m Member) bool { return !m.Ended && m.Spared == "" })
}

func (ms Members) spared() Members {
	return ms.where(func(m Member) bool { return !m.Ended && m.Spared != "" })
}

func (ms Members) shared() Members {
	return ms.where(func(m Member) bool { return m.Spared == events.SparedShared })
}

// Tree is the processes of one instance. It is safe for concurrent use.
type Tree struct {
	table Table
	claim Claim
	// emptied is closed when an adopting keeper has no child left. It is nil for all
	// but the keeper and the owner.
	emptied <-chan struct{}

	// signalled is set if somebody else has sent the SIGTERM.
	signalled atomic.Bool
	// ignoreUsers is set if no back end is to be spared for being shared.
	ignoreUsers atomic.Bool
	// peers is set only by [Tree.EndUnused].
	peers atomic.Pointer[Peers]
	oom   oomWatch
	// patience is the time.Duration that the leader gets at each rung, if above the grace.
	patience atomic.Int64
	// sparedBelow is nil for all but a host's owner.
	sparedBelow func() []events.Process
	// spareDetached is set by [Tree.SpareDetached], and serversAwaited after a host's first rung.
	spareDetached, serversAwaited atomic.Bool

	mu    sync.Mutex
	known map[int]Member
	// sessions are the pids of members, past and present, that may name a session.
	sessions map[int]bool
	// versions holds, for each version that a member was seen with, how many whole
	// snapshots ago that was.
	versions map[uint32]int
	// glanced holds the newest pid at the last two glances. Looking back two covers a
	// process that had its pid at the last one but was not yet visible.
	glanced [2]int
	// sparedOnRecord may list what a host's servers have spared.
	sparedOnRecord []events.Process
	detachedEnded  Members
}

// New returns the tree that a claim describes. If its keeper adopts orphans and
// reports to the caller, emptied is closed when the keeper has no child left.
func New(table Table, claim Claim, emptied <-chan struct{}) *Tree {
	t := &Tree{
		table: table, claim: claim, emptied: emptied,
		known: map[int]Member{}, sessions: map[int]bool{}, versions: map[uint32]int{},
		oom:            oomWatch{kills: map[string]int{}},
		glanced:        [2]int{claim.Leader.PID, claim.Leader.PID},
		sparedOnRecord: claim.Members,
	}
	for _, p := range append([]events.Process{claim.Leader}, claim.Members...) {
		if p.Spared == events.SparedShared {
			p.Spared = "" // that is judged anew each time
		}
		if p.PID > 0 {
			t.known[p.PID] = Member{Info: Info{Identity: p.Identity, Name: p.Name}, Proof: events.ProofRecorded, Spared: p.Spared}
			t.sessions[p.PID] = true
		}
	}
	return t
}

// Members scans for the tree's live processes, the spared included.
func (t *Tree) Members() (Members, error) {
	s, err := t.snapshot(t.scan)
	return s.members.alive(), err
}

func (t *Tree) box() Box {
	if t.claim.Cleanup.Box == "" {
		return nil
	}
	return t.table.Box(t.claim.Cleanup.Box)
}

func (t *Tree) sorted() Members {
	all := make(Members, 0, len(t.known))
	for _, m := range t.known {
		all = append(all, m)
	}
	slices.SortFunc(all, func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.PID, b.PID))
	})
	return all
}
