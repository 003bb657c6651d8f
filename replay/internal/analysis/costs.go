package analysis

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/projector"
)

// Cost is what a server, or a group of them, did and cost in a period.
type Cost struct {
	Key
	// Of its Sessions, Calling had a call, and the calls of Unknown were not recorded.
	Sessions, Calling, Unknown int
	Starts, SavedStarts        int
	Tools                      usage.Tools
	CPU, Dormant               time.Duration
	PeakMemory                 uint64
	// SavedMemory is an estimate, in bytes times seconds.
	SavedMemory float64
	Version     string
}

// Costs sums up usage from the events of one log or more. It holds only the sessions of
// open runs. It needs no story of each instance, and so is quicker than an [Analyzer].
type Costs struct {
	q       Query
	servers map[Key]*Cost
	names   map[Key]bool
	// leastPeak is, by a server's name, the smallest peak of an instance that became ready.
	leastPeak map[string]uint64

	runs   map[events.RunID]*owner
	phases map[events.InstanceID]*phase
	// unrecorded are the instances whose owners may have left calls only beside the log.
	unrecorded []*phase
}

type owner struct {
	wrapper bool
	// latest is each server's phase that began or ended last.
	latest map[Key]*phase
	phases map[events.InstanceID]*phase
}

// session is a client's hold on a server: a wrapper's run, or a row of instances that
// dormancies join.
type session struct {
	key                               Key
	counted, called, unknown, started bool
}

// phase is one id of a session: a dormancy, an instance, or one and then the other.
type phase struct {
	*session
	id  events.InstanceID
	run events.RunID
	// dormant is since when it saves a process, or zero.
	dormant             time.Time
	running, ready      bool
	exited              bool // its owner has recorded all its usage
	calls, peak, memory uint64
}

// NewCosts returns sums that have seen nothing.
func NewCosts(q Query) *Costs {
	return &Costs{
		q: q, servers: map[Key]*Cost{}, names: map[Key]bool{}, leastPeak: map[string]uint64{},
		runs: map[events.RunID]*owner{}, phases: map[events.InstanceID]*phase{},
	}
}

// Resume takes the ledgers from which a log's events go on, and earlier events about them.
func (c *Costs) Resume(ledgers projector.View, earlier []events.Event) {
	for _, r := range ledgers.Runs {
		c.owner(r.ID).wrapper = r.Client != ""
	}
	for _, in := range slices.Concat(ledgers.Active, ledgers.Orphans, ledgers.Dormant) {
		e := &events.Event{Time: in.Time, Run: in.Run, Instance: in.ID, Scope: in.Scope, Server: in.Server, Cleanup: &in.Cleanup, Previous: in.Previous, Cause: in.Cause}
		p := c.begin(e)
		switch {
		case p == nil:
		case in.State == projector.Dormant:
			p.sleep(e)
		default:
			p.running, p.started = true, true
		}
	}
	for i := range earlier {
		if e := &earlier[i]; e.Kind == events.Ready || e.Kind == events.UsageSeen {
			c.Apply(e)
		}
	}
}

func (c *Costs) owner(run events.RunID) *owner {
	if c.runs[run] == nil {
		c.runs[run] = &owner{latest: map[Key]*phase{}, phases: map[events.InstanceID]*phase{}}
	}
	return c.runs[run]
}

// Apply takes the next event.
func (c *Costs) Apply(e *events.Event) {
	if !c.q.Until.IsZero() && e.Time.After(c.q.Until) {
		e = &events.Event{Kind: events.RunEnded, Run: e.Run, Time: c.q.Until}
	}
	p := c.phases[e.Instance]
	switch {
	case e.Kind == events.RunStarted:
		c.owner(e.Run).wrapper = e.Client != ""
	case e.Kind == events.RunEnded, e.Kind == events.RunCrashed && e.Actor == events.ActorKeeper:
		c.endRun(e.Run, e.Time)
	case e.Kind == events.RunCrashed:
		c.endRun(e.Run, e.LastSeen)
	case e.Restated, strings.HasSuffix(e.Server, usage.NpxSuffix):
	case e.Kind == events.Dormant:
		p := c.begin(e)
		if p != nil {
			p.sleep(e)
		}
	case e.Kind == events.SpawnRequested, e.Kind == events.Adopted:
		c.start(e)
	case e.Usage != nil:
		c.use(p, e)
	case p == nil:
	case e.Kind == events.Ready:
		p.unknown = true
	case e.Kind == events.Reaped, e.Kind == events.SpawnFailed, e.Kind == events.StopRequested && !p.running:
		c.end(p, e.Time)
	}
}

// begin returns the phase that an event is about, or nil for a guarded host, which is no server.
func (c *Costs) begin(e *events.Event) *phase {
	if e.Cleanup != nil && e.Cleanup.Host || strings.HasSuffix(e.Server, usage.NpxSuffix) {
		return nil
	}
	if p := c.phases[e.Instance]; p != nil {
		return p
	}
	o, key := c.owner(e.Run), Key{e.Scope, e.Server}
	p := &phase{id: e.Instance, run: e.Run, session: &session{key: key, started: e.Previous != ""}}
	if previous := cmp.Or(c.phases[e.Previous], o.latest[key]); previous != nil && (o.wrapper || e.Previous != "") {
		p.session = previous.session
	}
	if previous := c.phases[e.Previous]; previous != nil && !previous.running { // its start was never recorded
		previous.started = true
		c.end(previous, e.Time)
	}
	c.names[key], c.phases[p.id], o.phases[p.id], o.latest[key] = true, p, p, p
	return p
}

func (p *phase) sleep(e *events.Event) {
	if e.Cause == events.CauseUnused || e.Cause == events.CauseIdle {
		p.dormant = e.Time
	}
}

func (c *Costs) start(e *events.Event) {
	p := c.begin(e)
	if p == nil {
		return
	}
	c.wake(p, e.Time)
	p.running, p.started = true, true
	p.unknown = p.unknown || e.Kind == events.Adopted
	if cost := c.costAt(p.key, e.Time); cost != nil {
		cost.Starts++
	}
}

// costAt returns a server's sums, or nil if the query leaves out that server or time.
func (c *Costs) costAt(key Key, at time.Time) *Cost {
	if at.Before(c.q.Since) || c.q.Scope != nil && *c.q.Scope != key.Scope || c.q.Subject != "" && !c.q.names(key) {
		return nil
	}
	if c.servers[key] == nil {
		c.servers[key] = &Cost{Key: key}
	}
	return c.servers[key]
}

func (c *Costs) wake(p *phase, at time.Time) {
	if cost := c.costAt(p.key, at); cost != nil && !p.dormant.IsZero() {
		cost.Dormant += max(0, min(at.Sub(p.dormant), at.Sub(c.q.Since)))
	}
	p.dormant = time.Time{}
}

// use takes an event with usage. It has no phase if it is about calls that no instance took.
func (c *Costs) use(p *phase, e *events.Event) {
	u, key := e.Usage, Key{e.Scope, e.Server}
	if p == nil && e.Instance != "" {
		return
	}
	if p != nil {
		p.calls, p.peak = max(p.calls, u.CallsSoFar), max(p.peak, u.PeakMemory)
		p.ready, p.exited = p.ready || e.Kind == events.Ready, e.Kind == events.Exited
		if len(u.Memory) > 0 {
			p.memory = u.Memory[len(u.Memory)-1].Bytes
		}
	}
	c.names[key] = true
	cost := c.costAt(key, e.Time)
	if cost == nil {
		return
	}
	cost.Tools.Add(u.Tools)
	cost.CPU += u.CPU
	cost.PeakMemory = max(cost.PeakMemory, u.PeakMemory)
	cost.Version = cmp.Or(u.Version, cost.Version)
	if p == nil && c.runs[e.Run] != nil {
		p = c.runs[e.Run].latest[key]
	}
	if p != nil && len(u.Tools) > 0 {
		p.noteCall(cost)
	}
}

func (s *session) noteCall(cost *Cost) {
	if !s.called {
		s.called = true
		cost.Calling++
	}
}

func (c *Costs) endRun(run events.RunID, at time.Time) {
	if o := c.runs[run]; o != nil {
		for _, p := range o.phases {
			c.end(p, at)
		}
		delete(c.runs, run)
	}
}

// end closes a phase, and counts its session if that is the first of it in the period.
func (c *Costs) end(p *phase, at time.Time) {
	c.wake(p, at)
	delete(c.phases, p.id)
	delete(c.runs[p.run].phases, p.id)
	c.runs[p.run].latest[p.key] = p
	if least, known := c.leastPeak[p.key.Server]; p.ready && p.peak > 0 && (!known || p.peak < least) {
		c.leastPeak[p.key.Server] = p.peak
	}
	cost := c.costAt(p.key, at)
	if cost == nil {
		return
	}
	cost.PeakMemory = max(cost.PeakMemory, p.memory) // an idle instance has no event in the period
	if p.running && !p.exited {
		c.unrecorded = append(c.unrecorded[max(0, len(c.unrecorded)+1-maxUnrecorded):], p)
	}
	if p.counted {
		return
	}
	p.counted = true
	cost.Sessions++
	if p.unknown {
		cost.Unknown++
	}
	if !p.started {
		cost.SavedStarts++
	}
}

// maxUnrecorded is well over the number of instances that have files beside the log.
const maxUnrecorded = 10_000

// Finish ends a log. It asks which of its open runs live now, and for the calls of an
// instance that came after those that the log has.
func (c *Costs) Finish(lives func(events.RunID) bool, callsAfter func(events.InstanceID, uint64) []usage.Call) {
	now := time.Now()
	if !c.q.Until.IsZero() && c.q.Until.Before(now) {
		now = c.q.Until
	}
	for run, o := range c.runs {
		if len(o.phases) > 0 && !lives(run) { // since when it is dead is unknown
			for _, p := range o.phases {
				p.dormant = time.Time{}
			}
		}
		c.endRun(run, now)
	}
	for _, p := range c.unrecorded {
		calls := slices.DeleteFunc(callsAfter(p.id, p.calls), func(call usage.Call) bool { return call.Time.Before(c.q.Since) || call.Time.After(now) })
		if len(calls) > 0 {
			c.servers[p.key].Tools.Add(usage.Of(calls).Tools)
			p.noteCall(c.servers[p.key])
		}
	}
	c.unrecorded = nil
}

// Result returns each server's sums, the costliest first. A name or a scope that no log has
// is an error.
func (c *Costs) Result() ([]*Cost, error) {
	if err := c.q.checkScope(c.names); err != nil {
		return nil, err
	}
	if c.q.Subject != "" && !slices.ContainsFunc(slices.Collect(maps.Keys(c.names)), c.q.names) {
		return nil, c.q.unknown("server", c.names)
	}
	for _, cost := range c.servers {
		cost.SavedMemory = cost.Dormant.Seconds() * float64(c.leastPeak[cost.Server])
	}
	return slices.SortedFunc(maps.Values(c.servers), costlier), nil
}

func costlier(a, b *Cost) int {
	return cmp.Or(cmp.Compare(b.CPU, a.CPU), cmp.Compare(b.PeakMemory, a.PeakMemory), cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Server, b.Server))
}

// Group adds up the costs that have the same key, and returns the costliest first.
func Group(costs []*Cost, keyOf func(Key) Key) []*Cost {
	groups := map[Key]*Cost{}
	for _, c := range costs {
		key := keyOf(c.Key)
		if groups[key] == nil {
			groups[key] = &Cost{Key: key}
		}
		g := groups[key]
		g.Sessions += c.Sessions
		g.Calling += c.Calling
		g.Unknown += c.Unknown
		g.Starts += c.Starts
		g.SavedStarts += c.SavedStarts
		g.Tools.Add(c.Tools)
		g.CPU += c.CPU
		g.Dormant += c.Dormant
		g.PeakMemory = max(g.PeakMemory, c.PeakMemory)
		g.SavedMemory += c.SavedMemory
	}
	return slices.SortedFunc(maps.Values(groups), costlier)
}
