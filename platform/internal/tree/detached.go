package tree

import (
	"slices"

	"github.com/mcplc/mcplc/events"
)

// This file tells a host's stdio servers from whatever else it has started. A server is known by
// a stdin that an ancestor writes to, its client. That has to be noted while the host runs,
// since a server that ends with it leaves no trace in its helpers.

// StreamID names one end of a pipe or a Unix socket. It is zero for any other file.
type StreamID uint64

// Plumber is a [Table] that can see where a process's stdin comes from.
type Plumber interface {
	// Streams returns a process's stdin and stdout.
	Streams(pid int) (stdin, stdout StreamID)
	// Writers tells, for the streams that the processes can write to, which of them can.
	Writers(pids []int) map[StreamID][]int
}

// origin is what a member's stdin, or an ancestor's, has shown.
type origin struct {
	settled bool
	// client is zero unless the member is a server, or of a server's tree.
	client events.Identity
	// answers is set if that server's stdout is a stream too. Only then are its descendants
	// remembered as its own: some hosts give a pipe as stdin to the shell that runs a
	// person's commands, and what that shell leaves in the background is the person's.
	answers bool
}

// SpareDetached has the ladder of a host that has ended leave all but its servers' trees.
func (t *Tree) SpareDetached() { t.spareDetached.Store(true) }

// DetachedEnded lists what the ladder has signalled of a host's tree, but for the host and its
// servers' trees.
func (t *Tree) DetachedEnded() []events.Process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.detachedEnded.Processes()
}

func (t *Tree) noteDetachedEnded(hit Members) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range hit {
		noted := slices.ContainsFunc(t.detachedEnded, func(other Member) bool { return other.Same(m.Identity) })
		if m.apart && !noted && len(t.detachedEnded) < maxListed {
			t.detachedEnded = append(t.detachedEnded, m)
		}
	}
}

// noteOrigins settles what it can of each member of a host's tree.
func (s *snapshot) noteOrigins() {
	if !s.claim.Cleanup.Host {
		return
	}
	hostRuns := s.runs(s.claim.Leader.Identity)
	for _, m := range s.sorted() {
		if m.Ended || m.Same(s.claim.Leader.Identity) || m.origin.client.PID != 0 {
			continue
		}
		for _, pid := range []int{m.SID, m.PGID, m.PPID} {
			if above := s.known[pid].origin; above.client.PID != 0 && (above.answers || !hostRuns) {
				m.origin = above
			}
		}
		if !m.origin.settled {
			m.origin = s.readOrigin(m, hostRuns)
		}
		s.known[m.PID] = m
	}
}

func (s *snapshot) readOrigin(m Member, hostRuns bool) origin {
	host := s.claim.Leader.Identity
	parent, hasParent := s.known[m.PPID]
	var stdin, stdout StreamID
	plumber, ok := s.table.(Plumber)
	if ok {
		stdin, stdout = plumber.Streams(m.PID)
	}
	if stdin == 0 && m.role != noRole && !hasParent {
		return origin{settled: true, client: host, answers: true} // it is busy ending a server
	} else if stdin == 0 {
		return origin{} // it may not have set up its streams yet
	}
	if s.writers == nil {
		var pids []int
		for pid := range s.known {
			pids = append(pids, pid)
		}
		s.writers = plumber.Writers(pids)
	}
	o := origin{settled: true, answers: stdout != 0}
	writers := slices.DeleteFunc(slices.Clone(s.writers[stdin]), func(pid int) bool { return pid == m.PID })
	for _, pid := range writers {
		if s.known[pid].Same(host) || s.descends(m, func(a Member) bool { return a.PID == pid }) {
			o.client = s.known[pid].Identity
		}
	}
	// With no writer left, it is a server whose client has hung up, or the end of a shell's pipeline.
	if len(writers) == 0 && (o.answers || !hostRuns) {
		o.client = host
		if hasParent {
			o.client = parent.Identity
		}
	}
	return o
}

func (s *snapshot) runs(id events.Identity) bool {
	m, known := s.known[id.PID]
	return known && m.Same(id) && !m.Ended
}

// markDetached marks the members that are apart from the host and its servers. The server of a
// client that is apart, such as a session that was sent to the background, is so too. The
// tree does not remember these marks.
func (s *snapshot) markDetached() {
	if !s.claim.Cleanup.Host {
		return
	}
	_, seesStreams := s.table.(Plumber)
	host := s.claim.Leader
	goesWithHost := map[int]bool{}
	for i, m := range s.members { // oldest first, so a client comes before its servers
		client := m.origin.client
		inHostsJob := m.SID == host.SID && m.PGID == s.known[m.PPID].PGID && goesWithHost[m.PPID] && s.runs(host.Identity)
		goesWithHost[m.PID] = m.Same(host.Identity) || inHostsJob || client.PID != 0 && (goesWithHost[client.PID] || !s.runs(client))
		if goesWithHost[m.PID] || m.Spared != "" {
			continue
		}
		s.members[i].apart = seesStreams
		// Where servers cannot be told from the rest, all get the time in which servers exit.
		if s.spareDetached.Load() && (seesStreams || s.serversAwaited.Load()) {
			s.members[i].Spared = events.SparedDetached
		}
	}
}
