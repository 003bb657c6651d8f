package metrics

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// totals is the counters, with all that it takes to go on counting after Last.
type totals struct {
	// Read counts the events that were folded in, and Missed those that were gone by then.
	Read   uint64 `json:"read"`
	Missed uint64 `json:"missed"`
	Last   mark   `json:"last"`
	// Newest is the latest time of any event that was counted.
	Newest time.Time `json:"newest"`

	Servers  map[labels]counts              `json:"servers"`
	Scoped   int                            `json:"scoped"` // how many of Servers have a scope of their own
	Open     map[events.InstanceID]instance `json:"open"`
	Wrappers map[events.RunID]bool          `json:"wrappers"` // the open runs that have a client
	Guards   map[events.RunID]bool          `json:"guards"`   // the open runs that have had a host
	// Tools is how many tools have a label of their own.
	Tools          int    `json:"tools"`
	GatewayCrashes uint64 `json:"gateway_crashes"`
	WrapperCrashes uint64 `json:"wrapper_crashes"`
	GuardCrashes   uint64 `json:"guard_crashes"`
	HostCrashes    uint64 `json:"host_crashes"`
}

func newTotals() *totals {
	return &totals{
		Servers: map[labels]counts{}, Open: map[events.InstanceID]instance{},
		Wrappers: map[events.RunID]bool{}, Guards: map[events.RunID]bool{},
	}
}

// mark names an event. Its time tells it from another that a replaced log gave the same number.
type mark struct {
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
}

// outcome is a failure as 'mcplc explain' names it.
type outcome int

const (
	startFailed outcome = iota
	failed
	crashed
	killed
	handshakeTimeout
	handshakeRefused
)

var outcomes = [...]string{
	startFailed: "start_failed", failed: "failed", crashed: "crashed", killed: "killed",
	handshakeTimeout: "handshake_timeout", handshakeRefused: "handshake_refused",
}

// readyBounds are the histogram's upper bounds, in seconds: from a small binary to a download by npx.
var readyBounds = [...]float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}

type counts struct {
	Starts   uint64                `json:"starts"`
	Failures [len(outcomes)]uint64 `json:"failures"`
	Stops    map[labels]uint64     `json:"stops,omitempty"`
	Orphans  uint64                `json:"orphans"`
	Kills    uint64                `json:"kills"`
	// Waits counts the starts that stood in line, and GaveUp those of them whose callers left.
	Waits       uint64  `json:"waits,omitempty"`
	GaveUp      uint64  `json:"gave_up,omitempty"`
	WaitSeconds float64 `json:"wait_seconds,omitempty"`
	// Ready has a count for each bound, and one for all beyond.
	Ready        [len(readyBounds) + 1]uint64 `json:"ready"`
	ReadySeconds float64                      `json:"ready_seconds"`
	Refusals     uint64                       `json:"refusals"`
	CPUSeconds   float64                      `json:"cpu_seconds"`
	Tools        map[labels]toolCounts        `json:"tools,omitempty"`
}

// instance is what was counted of an open instance, so that nothing is counted twice.
type instance struct {
	Wrapped bool `json:"wrapped,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	Exited  bool `json:"exited,omitempty"`
	Failed  bool `json:"failed,omitempty"`
	Killed  bool `json:"killed,omitempty"`
	// Left is set once its client has given it up.
	Left      bool             `json:"left,omitempty"`
	Handshake events.Handshake `json:"handshake,omitempty"`
	// Orphans is a set; a process is often found twice.
	Orphans []events.Identity `json:"orphans,omitempty"`
}

// labels are one or more labels, as they are written.
type labels string

const (
	// maxNamed bounds the servers that are counted with their scope, and again the others.
	maxNamed = 200
	// maxLabel is the length in bytes at which a label is cut.
	maxLabel = 200
	other    = "(other)"
)

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func label(name, value string) labels {
	return labels(name + `="` + escaper.Replace(text.Plain(text.Clip(value, maxLabel))) + `"`)
}

func (l labels) with(name, value string) labels { return l + "," + label(name, value) }

// admit returns the labels under which a server is counted. They go to the first that
// come, for good: to make room by moving a series' counts would look like new failures.
func (t *totals) admit(scope, server string) labels {
	own := label("scope", scope).with("server", server)
	if _, known := t.Servers[own]; known {
		return own
	}
	switch scoped := scope != "" && scope != other; {
	case scoped && t.Scoped >= maxNamed:
		return t.admit(other, server)
	case scoped:
		t.Scoped++
	case len(t.Servers)-t.Scoped >= maxNamed && server != other:
		return t.admit(scope, other)
	}
	t.Servers[own] = counts{}
	return own
}

// catchUp counts the events after Last.
func (t *totals) catchUp(ctx context.Context, reader *store.Reader) error {
	origin, err := reader.Begins()
	if err != nil {
		return err
	}
	from, counted := t.Last.Seq+1, time.Time{}
	switch {
	case origin.Seq > from: // retention came first
		var checkpoint projector.Ledgers
		if err := reader.Load(ctx, &checkpoint, origin.Seq-1); err != nil && !errors.Is(err, store.ErrDamaged) {
			return err
		}
		t.resume(checkpoint.View())
	case origin.Seq < from && t.Last.Seq > 0:
		if replaced, err := t.replaced(ctx, reader); err != nil {
			return err
		} else if replaced { // its numbers say nothing, so times must tell what is new
			from, counted = 0, t.Newest
		}
	}
	return reader.Scan(ctx, from, func(e *events.Event) error {
		if from > 0 {
			t.Missed += e.Seq - t.Last.Seq - 1
		} else if !e.Time.After(counted) {
			return nil
		}
		t.apply(e)
		return nil
	})
}

// replaced reports whether the log no longer has the event that was counted last,
// as after a backup was restored.
func (t *totals) replaced(ctx context.Context, reader *store.Reader) (bool, error) {
	replaced := true
	err := reader.Scan(ctx, t.Last.Seq, func(e *events.Event) error {
		replaced = e.Seq == t.Last.Seq && e.Kind != events.Lost && !e.Time.Equal(t.Last.Time)
		return store.ErrStop
	})
	if errors.Is(err, store.ErrDamaged) {
		err = nil
	}
	return replaced, err
}

// resume learns from a checkpoint what happened to the open instances in events that are gone.
func (t *totals) resume(checkpoint projector.View) {
	for _, run := range checkpoint.Runs {
		if run.Client != "" {
			t.Wrappers[run.ID] = true
		}
	}
	for _, in := range slices.Concat(checkpoint.Active, checkpoint.Orphans) {
		known := t.Open[in.ID]
		known.Wrapped, known.Stopped, known.Exited = t.Wrappers[in.Run], in.Cause != "", in.Exited
		t.Open[in.ID] = known
		if in.Cleanup.Host {
			t.Guards[in.Run] = true
		}
	}
}

// keepOnly forgets the runs and instances whose end was in events that are gone.
func (t *totals) keepOnly(runs map[events.RunID]bool, instances map[events.InstanceID]bool) {
	maps.DeleteFunc(t.Wrappers, func(id events.RunID, _ bool) bool { return !runs[id] })
	maps.DeleteFunc(t.Guards, func(id events.RunID, _ bool) bool { return !runs[id] })
	maps.DeleteFunc(t.Open, func(id events.InstanceID, _ instance) bool { return !instances[id] })
}

func (t *totals) apply(e *events.Event) {
	t.Read++
	t.Last = mark{e.Seq, e.Time}
	if e.Time.After(t.Newest) {
		t.Newest = e.Time
	}
	switch {
	case e.Kind == events.Lost:
		t.Missed++
	case e.Kind == events.RunStarted && e.Client != "":
		t.Wrappers[e.Run] = true
	case e.Kind == events.RunEnded:
		delete(t.Wrappers, e.Run)
		delete(t.Guards, e.Run)
	case e.Kind == events.RunCrashed && t.Guards[e.Run]:
		t.GuardCrashes++
		delete(t.Guards, e.Run)
	case e.Kind == events.RunCrashed && t.Wrappers[e.Run]:
		t.WrapperCrashes++
		delete(t.Wrappers, e.Run)
	case e.Kind == events.RunCrashed:
		t.GatewayCrashes++
	case e.Kind == events.SpawnRefused:
		t.update(e, func(c *counts) { c.Refusals += uint64(max(1, e.Count)) })
	case e.Kind == events.SpawnWaited:
		t.update(e, func(c *counts) {
			c.Waits += uint64(max(0, e.Count))
			c.GaveUp += uint64(max(0, e.GaveUp))
			c.WaitSeconds += max(0, e.Duration.Seconds())
		})
	case e.Instance != "" && e.Kind.Known():
		t.applyToInstance(e)
	}
	if e.Usage != nil && !e.Restated {
		t.update(e, func(c *counts) { t.countUsage(c, e.Usage) })
	}
}

// update changes the counts of the server that an event is about.
func (t *totals) update(e *events.Event, change func(*counts)) {
	key := t.admit(e.Scope, e.Server)
	c := t.Servers[key]
	change(&c)
	t.Servers[key] = c
}

func (t *totals) applyToInstance(e *events.Event) {
	if e.Kind == events.SpawnRequested && e.Cleanup != nil && e.Cleanup.Host {
		t.Guards[e.Run] = true
	}
	in, open := t.Open[e.Instance]
	if !open && (e.Kind == events.SpawnRequested || e.Kind == events.Adopted) {
		in.Wrapped, open = t.Wrappers[e.Run], true
	}
	if e.Restated { // it may have been counted before the log lost it
		in.count(e, new(counts))
	} else {
		failedBefore := in.Failed
		t.update(e, func(c *counts) { in.count(e, c) })
		if e.Kind == events.Exited && in.Failed && !failedBefore && t.Guards[e.Run] {
			t.HostCrashes++
		}
	}
	if e.Kind == events.Reaped || e.Kind == events.SpawnFailed {
		delete(t.Open, e.Instance)
	} else if open {
		t.Open[e.Instance] = in
	}
}

// count judges as 'mcplc explain' does, but at once: a counter cannot take back what
// it has said, nor wait for an instance that is never closed.
func (in *instance) count(e *events.Event, c *counts) {
	fail := func(how outcome) {
		if !in.Failed {
			in.Failed = true
			c.Failures[how]++
		}
	}
	ownerDied := e.Actor == events.ActorKeeper || e.Actor == events.ActorRecovery
	in.Left = in.Left || ownerDied && in.Wrapped && !in.Stopped && !in.Exited
	switch e.Kind {
	case events.HandshakeChanged:
		in.Handshake = e.Handshake
	case events.SpawnRequested, events.Adopted:
		c.Starts++
	case events.SpawnFailed:
		if !ownerDied {
			fail(startFailed)
		}
	case events.Ready:
		bucket, _ := slices.BinarySearch(readyBounds[:], e.Duration.Seconds())
		c.Ready[bucket]++
		c.ReadySeconds += max(0, e.Duration.Seconds())
	case events.StopRequested:
		if in.Stopped || in.Exited && !e.Cause.Failure() { // it is not what ended the instance
			return
		}
		in.Stopped = true
		if c.Stops == nil {
			c.Stops = map[labels]uint64{}
		}
		c.Stops[label("cause", string(e.Cause))]++
		if e.Cause.Failure() {
			fail(failed)
		}
		in.Left = slices.Contains([]events.Cause{"", events.CauseRequested, events.CauseClientClosed, events.CauseClientDied}, e.Cause)
	case events.Exited:
		in.Exited = true
		switch {
		case in.Stopped || ownerDied || e.Cause == events.CauseReplaced:
		case e.Signal == events.SIGKILL || e.OOM:
			fail(killed)
		case e.Signal != "" || e.ExitCode != nil && *e.ExitCode != 0 || len(e.Requests) > 0:
			fail(crashed)
		}
	case events.CooldownStarted:
		if in.Exited && !in.Stopped { // a clean exit, but too soon
			fail(crashed)
		}
	case events.KillSent:
		if e.Signal == events.SIGKILL && !in.Killed {
			in.Killed = true
			c.Kills++
		}
	case events.OrphanDetected:
		// To kill a wrapper is how some clients close a server, and its keeper is there for that.
		if !in.Wrapped || e.Cause != events.CauseOwnerDied || e.Actor != events.ActorKeeper {
			c.Orphans += in.addOrphans(e.Processes)
		}
	}
	if in.Handshake == events.HandshakeRefused && (in.Left || in.Stopped) {
		fail(handshakeRefused)
	} else if in.Handshake == events.HandshakeOverdue && in.Left {
		fail(handshakeTimeout)
	}
}

// addOrphans returns how many of the processes are new orphans.
func (in *instance) addOrphans(found []events.Process) (added uint64) {
	known := map[events.Identity]bool{}
	for _, id := range in.Orphans {
		known[id] = true
	}
	for _, p := range found {
		if p.Spared == "" && !known[p.Identity] {
			known[p.Identity], in.Orphans = true, append(in.Orphans, p.Identity)
			added++
		}
	}
	return added
}
