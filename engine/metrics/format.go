package metrics

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

// health says how far the other metrics can be trusted.
type health struct{ damaged, saved bool }

// gauges is one server as it is now.
type gauges struct {
	states                       map[projector.State]int
	processes, memory, footprint uint64
	cooldown, oldestCall         float64
	// unseen is set if one of its trees cannot be seen from here.
	unseen bool
}

// foreign is the state of an instance on another host that shares the directory.
const foreign = projector.State(engine.Foreign)

var states = []projector.State{
	projector.Dormant, projector.Starting, projector.Running, projector.Ready, projector.Stopping, projector.Orphaned, projector.Stuck, foreign,
}

func present(t *totals, status engine.Status) map[labels]gauges {
	all := map[labels]gauges{}
	update := func(scope, server string, change func(*gauges)) {
		key := t.admit(scope, server)
		g := all[key]
		if g.states == nil {
			g.states = map[projector.State]int{}
		}
		change(&g)
		all[key] = g
	}
	for _, in := range slices.Concat(status.Active, status.Orphans, status.Dormant) {
		if in.Owner == engine.Foreign {
			in.State = foreign
		}
		update(in.Scope, in.Server, func(g *gauges) {
			g.states[in.State]++
			g.processes += uint64(in.Count)
			g.memory += in.Memory
			g.footprint += in.Footprint
			g.unseen = g.unseen || in.Unverified
			if len(in.Waiting) > 0 && in.Owner == engine.Live {
				g.oldestCall = max(g.oldestCall, time.Since(in.Waiting[0].Since).Round(time.Second).Seconds())
			}
		})
	}
	for _, c := range status.Cooldowns {
		update(c.Scope, c.Server, func(g *gauges) { g.cooldown = max(g.cooldown, c.Left.Seconds()) })
	}
	return all
}

// exposition is the exposition being written, a family at a time.
type exposition struct {
	bytes.Buffer
	name    string
	servers []labels
}

func (x *exposition) begin(name, kind, help string) {
	x.name = "mcplc_" + name
	fmt.Fprintf(x, "# HELP %s %s\n# TYPE %s %s\n", x.name, help, x.name, kind)
}

// family writes a metric that each server has.
func (x *exposition) family(name, kind, help string, samples func(labels)) {
	x.begin(name, kind, help)
	for _, server := range x.servers {
		samples(server)
	}
}

func sample[N int | uint64 | float64](x *exposition, suffix string, of labels, value N) {
	if of != "" {
		of = "{" + of + "}"
	}
	fmt.Fprintf(x, "%s%s%s %v\n", x.name, suffix, of, value)
}

// histogram takes a count for each bound, and one for all beyond.
func (x *exposition) histogram(of labels, bounds []float64, counts []uint64, sum float64) {
	var within uint64
	for i, n := range counts {
		bound := "+Inf"
		if i < len(bounds) {
			bound = strconv.FormatFloat(bounds[i], 'f', -1, 64)
		}
		within += n
		sample(x, "_bucket", of.with("le", bound), within)
	}
	sample(x, "_sum", of, sum)
	sample(x, "_count", of, within)
}

// alertedCauses are the causes of a stop that are listed before the first such stop.
var alertedCauses = []events.Cause{events.CauseFailed, events.CauseHung, events.CauseMemory, events.CauseNotReady}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

// format writes a zero for all that a server has not done, so that its first failure is an increase.
func format(t *totals, status engine.Status, h health) []byte {
	now := present(t, status)
	x := &exposition{servers: slices.Sorted(maps.Keys(t.Servers))}

	x.family("starts_total", "counter", "Starts of a server, those that failed included.", func(s labels) { sample(x, "", s, t.Servers[s].Starts) })
	x.family("failures_total", "counter", "Instances that failed, by outcome.", func(s labels) {
		for how, name := range outcomes {
			sample(x, "", s.with("outcome", name), t.Servers[s].Failures[how])
		}
	})
	x.family("stops_total", "counter", "Instances that were asked to end, by cause.", func(s labels) {
		stops := map[labels]uint64{}
		for _, cause := range alertedCauses {
			stops[label("cause", string(cause))] = 0
		}
		maps.Copy(stops, t.Servers[s].Stops)
		for _, cause := range slices.Sorted(maps.Keys(stops)) {
			sample(x, "", s+","+cause, stops[cause])
		}
	})
	x.family("orphans_total", "counter", "Processes that outlived their leader or owner.", func(s labels) { sample(x, "", s, t.Servers[s].Orphans) })
	x.family("forced_kills_total", "counter", "Instances that took SIGKILL to end.", func(s labels) { sample(x, "", s, t.Servers[s].Kills) })
	x.family("time_to_ready_seconds", "histogram", "Time from a server's start to its first reply.", func(s labels) {
		c := t.Servers[s]
		x.histogram(s, readyBounds[:], c.Ready[:], c.ReadySeconds)
	})
	x.family("refusals_total", "counter", "Starts that a limit on copies or on servers refused.", func(s labels) { sample(x, "", s, t.Servers[s].Refusals) })
	x.family("waits_total", "counter", "Starts that stood in line for a place.", func(s labels) { sample(x, "", s, t.Servers[s].Waits) })
	x.family("waits_given_up_total", "counter", "Those of them whose callers left first.", func(s labels) { sample(x, "", s, t.Servers[s].GaveUp) })
	x.family("wait_seconds_total", "counter", "Time that starts stood in line.", func(s labels) { sample(x, "", s, t.Servers[s].WaitSeconds) })
	x.family("cpu_seconds_total", "counter", "CPU time that a server's trees have used.", func(s labels) { sample(x, "", s, t.Servers[s].CPUSeconds) })
	x.calls(t)

	x.family("servers", "gauge", "Copies of a server in each state now.", func(s labels) {
		for _, state := range states {
			sample(x, "", s.with("state", string(state)), now[s].states[state])
		}
	})
	ifSeen := func(s labels, value uint64) {
		if !now[s].unseen {
			sample(x, "", s, value)
		}
	}
	x.family("processes", "gauge", "Processes in a server's trees now.", func(s labels) { ifSeen(s, now[s].processes) })
	x.family("resident_memory_bytes", "gauge", "Resident memory of those processes, summed.", func(s labels) { ifSeen(s, now[s].memory) })
	x.family("memory_bytes", "gauge", "Their memory with shared pages counted once.", func(s labels) { ifSeen(s, now[s].footprint) })
	x.family("cooldown_seconds", "gauge", "What is left of a server's longest cooldown.", func(s labels) { sample(x, "", s, now[s].cooldown) })
	x.family("oldest_call_seconds", "gauge", "How long a server's oldest call in flight has waited.", func(s labels) { sample(x, "", s, now[s].oldestCall) })

	x.begin("owner_crashes_total", "counter", "Owners that were found dead. To kill a wrapper is how some clients close a server.")
	sample(x, "", label("owner", "gateway"), t.GatewayCrashes)
	sample(x, "", label("owner", "guard"), t.GuardCrashes)
	sample(x, "", label("owner", "host"), t.HostCrashes)
	sample(x, "", label("owner", "wrapper"), t.WrapperCrashes)
	x.begin("missed_events_total", "counter", "Events that retention or damage took before they were counted.")
	sample(x, "", "", t.Missed)
	x.begin("log_damaged", "gauge", "1 if this reading met damage in the log.")
	sample(x, "", "", bit(h.damaged))
	x.begin("log_behind", "gauge", "1 while a process has records that it cannot write, so that the other metrics stand still.")
	sample(x, "", "", bit(status.LogBehind))
	x.begin("counters_saved", "gauge", "0 if the counters could not be kept in the state directory, and may fall when the log is pruned.")
	sample(x, "", "", bit(h.saved))
	return x.Bytes()
}
