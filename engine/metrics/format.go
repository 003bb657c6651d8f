package metrics

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/projector"
)

// health says how far the other metrics can be trusted.
type health struct{ damaged, saved bool }

// gauges is one server as it is now.
type gauges struct {
	states                       map[projector.State]int
	processes, memory, footprint uint64
	cooldown                     float64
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
		stops := t.Servers[s].Stops
		for _, cause := range slices.Sorted(maps.Keys(stops)) {
			sample(x, "", s+","+cause, stops[cause])
		}
	})
	x.family("orphans_total", "counter", "Processes that outlived their leader or owner.", func(s labels) { sample(x, "", s, t.Servers[s].Orphans) })
	x.family("forced_kills_total", "counter", "Instances that took SIGKILL to end.", func(s labels) { sample(x, "", s, t.Servers[s].Kills) })
	x.family("time_to_ready_seconds", "histogram", "Time from a server's start to its first reply.", func(s labels) {
		var within uint64
		for i, n := range t.Servers[s].Ready {
			bound := "+Inf"
			if i < len(readyBounds) {
				bound = strconv.FormatFloat(readyBounds[i], 'f', -1, 64)
			}
			within += n
			sample(x, "_bucket", s.with("le", bound), within)
		}
		sample(x, "_sum", s, t.Servers[s].ReadySeconds)
		sample(x, "_count", s, within)
	})

	x.family("servers", "gauge", "Copies of a server in each state now.", func(s labels) {
		for _, state := range states {
			sample(x, "", s.with("state", string(state)), now[s].states[state])
		}
	})
	x.family("processes", "gauge", "Processes in a server's trees now.", func(s labels) { sample(x, "", s, now[s].processes) })
	x.family("resident_memory_bytes", "gauge", "Resident memory of those processes, summed.", func(s labels) { sample(x, "", s, now[s].memory) })
	x.family("memory_bytes", "gauge", "Their memory with shared pages counted once.", func(s labels) { sample(x, "", s, now[s].footprint) })
	x.family("cooldown_seconds", "gauge", "What is left of a server's longest cooldown.", func(s labels) { sample(x, "", s, now[s].cooldown) })

	x.begin("missed_events_total", "counter", "Events that retention or damage took before they were counted.")
	sample(x, "", "", t.Missed)
	x.begin("log_damaged", "gauge", "1 if this reading met damage in the log.")
	sample(x, "", "", bit(h.damaged))
	x.begin("counters_saved", "gauge", "0 if the counters could not be kept in the state directory, and may fall when the log is pruned.")
	sample(x, "", "", bit(h.saved))
	return x.Bytes()
}
