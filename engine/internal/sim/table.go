package sim

import (
	"context"
	"errors"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

var errMisread = errors.New("too many open files")

// table is the process table as a host sees it.
type table struct{ *Host }

// Table returns the host's view of the processes.
func (h *Host) Table() platform.Table { return table{h} }

// read is act, after the world has had its chance to move.
func (t table) read(do func()) {
	t.act(func() {
		if t.m.chance(t.m.unrest) {
			t.m.stir()
		}
		do()
	})
}

func (t table) Pin(pid int) (pinned platform.Handle, err error) {
	err = platform.ErrGone
	t.read(func() {
		if t.m.chance(t.m.misreads) {
			err = errMisread
		} else if p := t.m.byPID(pid); p != nil && p.hidden {
			err = platform.ErrHidden
		} else if p != nil {
			pinned, err = handle{t.Host, p, p.info()}, nil
			if p.of != nil {
				t.groups[p.group.PID] = t.m.Uptime()
			}
		}
	})
	return pinned, err
}

// Scan lists the pids and then reads them one by one, so it is no picture of one instant.
func (t table) Scan() (*platform.Census, error) {
	var all []platform.Info
	var newest int
	t.read(func() {
		newest, all = t.m.newest, make([]platform.Info, 0, len(t.m.procs))
		listed := slices.Clone(t.m.procs)
		slices.SortFunc(listed, func(a, b *process) int { return a.PID - b.PID })
		for _, p := range listed {
			if t.m.chance(t.m.unrest / 4) {
				t.m.stir()
			}
			if p.collected {
				p = t.m.byPID(p.PID)
			}
			if p != nil && !p.hidden {
				all = append(all, p.info())
			}
		}
	})
	return platform.NewCensus(newest, all), nil
}

func (t table) Glance([]int, bool, int) (*platform.Census, error) { return t.Scan() }

func (t table) Hides() bool { return t.m.hidepid }

func (t table) Children(pid int) (children []int, err error) {
	t.read(func() {
		for _, p := range t.m.procs {
			if p.parent != nil && p.parent.PID == pid && !p.parent.hidden {
				children = append(children, p.PID)
			}
		}
	})
	return children, nil
}

func (t table) PinHidden(pid int) (pinned platform.Handle, err error) {
	err = platform.ErrGone
	t.read(func() {
		if p := t.m.byPID(pid); p != nil {
			pinned, err = handle{t.Host, p, p.glimpse()}, nil
		}
	})
	return pinned, err
}

func (t table) Hidden([]int, int) (found []platform.Info, err error) {
	t.read(func() {
		for _, p := range t.m.procs {
			if p.hidden && !p.ended {
				found = append(found, p.glimpse())
			}
		}
	})
	return found, nil
}

func (table) Adopts() bool { return true }

func (t table) Newest() (pid int) {
	t.read(func() { pid = t.m.newest })
	return pid
}

func (t table) Variable(pid int, name string) (marker string) {
	t.read(func() {
		if p := t.m.byPID(pid); p != nil && !p.ended && !p.hidden && name == platform.MarkerVariable {
			marker = string(p.marker)
		}
	})
	return marker
}

func (t table) Program(pid int) (program platform.Program) {
	t.read(func() {
		if p := t.m.byPID(pid); p != nil && !p.ended && !p.hidden {
			program = platform.Program{Path: p.name, Args: []string{p.name}}
		}
	})
	return program
}

func (t table) Lineage() (lineage []platform.Info) {
	t.m.locked(func() { lineage = []platform.Info{t.self.info(), t.m.shell.info(), t.m.init.info()} })
	return lineage
}

// KillGroup has one mercy. No system can pin a group, so one in which the caller has read
// a member of a tree in this very instant is taken not to be a stranger's yet.
func (t table) KillGroup(pgid int) (err error) {
	err = platform.ErrGone
	t.act(func() {
		for _, p := range slices.Clone(t.m.procs) {
			if p.group.PID == pgid && !p.denied && (p.of != nil || t.groups[pgid] != t.m.Uptime()) {
				err = nil
				t.send(p, events.SIGKILL)
			}
		}
		t.m.tally["group killed"]++
	})
	return err
}

func (t table) Box(name string) (found platform.Box) {
	t.act(func() {
		if in := t.m.instance(events.InstanceID(name)); in != nil && in.boxed {
			found = box{t, in}
		}
	})
	return found
}

// handle is a pidfd.
type handle struct {
	h    *Host
	p    *process
	info platform.Info
}

func (h handle) Info() platform.Info { return h.info }
func (handle) Close()                {}

func (h handle) Signal(sig events.Signal) (err error) {
	err = platform.ErrGone
	h.h.slowly(func() {
		switch {
		case h.p.collected:
		case h.p.denied:
			err = platform.ErrDenied
		default:
			err = nil
			if !h.p.ended && sig != events.SIGCONT && sig != sigstop {
				h.h.sent = append(h.h.sent, sending{h.p, sig, h.h.m.tells(events.ReapFailed, "", h.p)})
			}
			h.h.send(h.p, sig)
			h.h.m.intrude()
		}
	})
	return err
}

func (h handle) Await(ctx context.Context) error {
	select {
	case <-h.p.gone:
	case <-h.h.self.gone:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// box is a cgroup, which nothing leaves.
type box struct {
	table
	in *Instance
}

func (box) Terms() (events.Proof, events.Evidence) { return events.ProofCgroup, events.EvidenceCgroup }
func (box) OOM() bool                              { return false }

func (b box) Members() (pids []int, err error) {
	b.read(func() {
		for _, p := range b.in.alive() {
			pids = append(pids, p.PID)
		}
	})
	return pids, nil
}

func (b box) Kill() error {
	b.slowly(func() {
		for _, p := range b.in.alive() {
			b.send(p, events.SIGKILL)
		}
	})
	return nil
}

func (b box) Release() { b.act(func() { b.in.boxed = b.in.boxed && len(b.in.alive()) > 0 }) }
