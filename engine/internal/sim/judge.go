package sim

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

// Promise is one of the things that the product must never fail to do.
type Promise string

// The promises.
const (
	RecordedFirst Promise = "recorded first"
	NothingLeft   Promise = "nothing is left"
	NoBystander   Promise = "no bystander"
	LogIsTruth    Promise = "the log is the truth"
)

// Breach is a broken promise.
type Breach struct {
	Promise Promise
	What    string
}

type sending struct {
	to  *process
	sig events.Signal
	// retry is set if the log had the process as a survivor before the signal.
	retry bool
}

// tells reports whether the log has such an event about a process.
func (m *Machine) tells(kind events.Kind, sig events.Signal, about *process) bool {
	return slices.ContainsFunc(m.disk.events, func(e events.Event) bool {
		return e.Kind == kind && e.Signal == sig && slices.ContainsFunc(e.Processes, func(p events.Process) bool { return about.is(p.Identity) })
	})
}

func (m *Machine) breach(promise Promise, format string, args ...any) {
	what := fmt.Sprintf(format, args...)
	m.note("BREACH of %q: %s", promise, what)
	m.breaches = append(m.breaches, Breach{promise, what})
}

func (m *Machine) judgeStart(in *Instance) {
	if !in.opened || in.closed {
		m.breach(RecordedFirst, "%s starts while the log has no open intent of it", in.ID)
	}
}

// send judges a signal of the product's, and delivers it.
func (h *Host) send(p *process, sig events.Signal) {
	m := h.m
	m.note("%v sends %s to %v", h, sig, p)
	switch {
	case p.ended:
	case p.keeps != nil:
		if !p.keeps.over() || sig != events.SIGCONT && !p.dying && len(p.keeps.owed(p.keeps.lookedSince())) > 0 {
			m.breach(NothingLeft, "%v sent %s to %v, which was still needed", h, sig, p)
		}
	case p.of == nil:
		m.breach(NoBystander, "%v sent %s to %v, which is of no tree", h, sig, p)
	case p.spared:
		m.breach(NoBystander, "%v sent %s to %v, which was to be spared", h, sig, p)
	case !p.of.over():
		m.breach(NoBystander, "%v sent %s to %v of %s, whose end nobody asked for", h, sig, p, p.of.ID)
	}
	if p.hidden {
		m.tally["hidden process signalled"]++
	}
	m.deliver(p, sig)
}

// judgeRecord holds an event that has just become durable against the truth.
func (m *Machine) judgeRecord(writer *Host, e *events.Event) {
	m.note("%v records %s %s %s %v %s", writer, e.Kind, e.Instance, e.Signal, e.Processes, e.Reason)
	m.tally[string(e.Kind)]++
	if owner := m.runs[e.Run]; e.Kind == events.RunCrashed && !owner.Dead() && !owner.closing {
		m.breach(LogIsTruth, "%v is recorded as crashed, but lives", owner)
	}
	in := m.instance(e.Instance)
	if in == nil {
		return
	}
	m.judgeListed(in, e)
	switch e.Kind {
	case events.SpawnRequested:
		in.opened = true
	case events.Spawned:
		if in.leader == nil || in.leader.Identity != e.Leader.Identity {
			m.breach(LogIsTruth, "%v is recorded as the leader of %s", *e.Leader, in.ID)
		} else if in.leader.recorded == 0 {
			in.leader.recorded = m.Uptime()
		}
	case events.Exited:
		m.judgeExit(in, e)
	case events.KillRefused:
		m.tally["refused: "+string(e.Refusal)]++
	case events.ReapFailed:
		if in.frozen && writer.self.keeps != nil {
			in.kept = false // its time ran out while it was stopped
		} else {
			m.judgeEnd(in, e.Time.Sub(m.boot), "was given up")
		}
	case events.Reaped, events.SpawnFailed:
		m.tally[fmt.Sprint("closed by ", e.Actor)]++
		m.tally[fmt.Sprint("evidence: ", e.Evidence)]++
		if left := in.owed(e.Time.Sub(m.boot)); len(left) > 0 {
			m.breach(NothingLeft, "%s left the ledgers while %v lived", in.ID, left)
		}
		if i := slices.IndexFunc(in.members, func(p *process) bool { return p.hidden && !p.ended }); i >= 0 {
			m.breach(NothingLeft, "%s left the ledgers while %v lived unseen", in.ID, in.members[i])
		}
		if in.closed {
			m.breach(LogIsTruth, "%s was closed twice", in.ID)
		}
		in.closed = true
	}
}

func (m *Machine) judgeListed(in *Instance, e *events.Event) {
	for _, listed := range e.Processes {
		i := slices.IndexFunc(in.members, func(p *process) bool { return p.is(listed.Identity) })
		if i < 0 {
			if k := in.child.keeper; e.Kind != events.KillRefused && (k == nil || k.self.Identity != listed.Identity) {
				m.breach(LogIsTruth, "%s lists %v, which is not of %s", e.Kind, listed, in.ID)
			}
			continue
		}
		p := in.members[i]
		m.tally["proof: "+string(listed.Proof)]++
		switch e.Kind {
		case events.DescendantsSeen, events.OrphanDetected, events.ReapFailed:
			// An owner goes by its own looks, not by those of a stop from outside.
			if p.recorded == 0 && e.Actor != events.ActorOutside {
				p.recorded = m.Uptime()
			}
		case events.KillSent:
			if !p.ended && !slices.Contains(p.got, e.Signal) {
				m.breach(LogIsTruth, "%s to %v is on record, but was never sent", e.Signal, p)
			}
		}
	}
}

func (m *Machine) judgeExit(in *Instance, e *events.Event) {
	if in.leader == nil {
		m.breach(LogIsTruth, "%s never started, but has an exit", in.ID)
		return
	}
	switch truth := in.leader.status; {
	case in.exited, !in.leader.ended:
		m.breach(LogIsTruth, "the exit of %v is recorded twice or too early", in.leader)
	case (e.ExitCode != nil || e.Signal != "") && (e.Signal != truth.Signal || !reflect.DeepEqual(e.ExitCode, truth.Code)):
		m.breach(LogIsTruth, "the status of %v is invented", in.leader)
	}
	in.exited = true
}

func (m *Machine) judgeEnd(in *Instance, since time.Duration, how string) {
	if left := slices.DeleteFunc(in.owed(since), func(p *process) bool { return !p.killable() || p.dying }); len(left) > 0 {
		m.breach(NothingLeft, "%s %s while %v lived and could be killed", in.ID, how, left)
	}
}

// JudgeEnded is for a call that has returned, and that began to end these instances at
// the given uptime. It must have done so whatever the state of the log.
func (h *Host) JudgeEnded(since time.Duration, ids ...events.InstanceID) {
	h.act(func() {
		for _, id := range ids {
			h.m.judgeEnd(h.m.instance(id), since, "was said to be ended")
		}
	})
}

// JudgeStopped is for an owner's stop that has returned. It must not have waited for the
// log since the given uptime.
func (h *Host) JudgeStopped(since time.Duration, id events.InstanceID) {
	h.act(func() {
		in := h.m.instance(id)
		unprovable := in.leader.hidden && !h.m.inodes && !in.boxed && !in.kept
		if !unprovable && (!in.leader.ended || in.leader.endedAt-since >= lockTimeout/2) {
			h.m.breach(RecordedFirst, "the stop of %s was held up, or left its leader", id)
		}
		h.m.judgeEnd(in, in.lookedSince(), "was said to be stopped")
	})
}

// JudgeClosed is for a host whose log has taken all its records: they tell of every signal.
func (h *Host) JudgeClosed() {
	h.act(func() {
		for _, s := range h.sent {
			// Another attempt at a known survivor is recorded only if it changes something.
			unchanged := s.retry && s.to.stuck
			if !unchanged && !h.m.tells(events.KillSent, s.sig, s.to) {
				h.m.breach(LogIsTruth, "%v sent %s to %v, and the log does not say so", h, s.sig, s.to)
			}
		}
	})
}

// JudgeKeepers is for when all owners are long gone: keepers need no recovery's help.
func (m *Machine) JudgeKeepers() {
	m.locked(func() {
		for _, in := range m.instances {
			if in.kept && !in.frozen {
				m.judgeEnd(in, in.lookedSince(), "was left by its keeper")
				if !in.child.keeper.Dead() {
					m.breach(NothingLeft, "the keeper of %s lives on", in.ID)
				}
			}
		}
	})
}

// JudgeLedgers is for the ledgers of an engine that has recovered alone on a sound machine.
func (m *Machine) JudgeLedgers(view projector.View) {
	m.disk.turn.Lock()
	defer m.disk.turn.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	var replayed projector.Ledgers
	cut := m.rng.IntN(len(m.disk.events))
	for i := range m.disk.events {
		if i == cut {
			snapshot, err := replayed.Snapshot()
			if err == nil {
				err = replayed.Restore(snapshot)
			}
			if err != nil {
				m.breach(LogIsTruth, "the snapshot at %d cannot be used", cut)
			}
		}
		replayed.Apply(&m.disk.events[i])
	}
	var whole projector.Ledgers
	for i := range m.disk.events {
		whole.Apply(&m.disk.events[i])
	}
	got, _ := replayed.Snapshot() // equal to the other only if both work
	if want, err := whole.Snapshot(); err != nil || !slices.Equal(got, want) || !reflect.DeepEqual(view, whole.View()) {
		m.breach(LogIsTruth, "the engine's ledgers, a replay and a replay from the snapshot at %d differ", cut)
	}
	if len(view.Active) > 0 || slices.ContainsFunc(view.Runs[:len(view.Runs)-1], func(r projector.Run) bool { return r.State == projector.RunOpen }) {
		m.breach(LogIsTruth, "a dead run or its instance is still listed as active")
	}
	for _, orphan := range view.Orphans {
		unkillable := slices.ContainsFunc(m.instance(orphan.ID).alive(), func(p *process) bool { return p.stuck || p.denied })
		unsure := m.hidepid && strings.Contains(orphan.Reason, "hides")
		if !unkillable && !unsure || orphan.Reason == "" {
			m.breach(NothingLeft, "%s stays listed for no reason, or with none given: %q", orphan.ID, orphan.Reason)
		}
	}
}
