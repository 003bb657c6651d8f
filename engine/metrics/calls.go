package metrics

import (
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/usage"
)

// So many tools of one server, and of all together, have a label of their own.
const (
	maxServerTools = 100
	maxTools       = 1000
)

// callBounds are the histogram's upper bounds, in seconds. Each is also a bound of the
// log's finer buckets, so the counts are exact.
var callBounds = [...]float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300}

var otherTool = label("tool", other)

// toolCounts is the calls of one tool.
type toolCounts struct {
	Outcomes [len(usage.Outcomes)]uint64 `json:"outcomes"`
	// Within has a count for each bound, and one for all beyond.
	Within  [len(callBounds) + 1]uint64 `json:"within"`
	Seconds float64                     `json:"seconds"`
}

// countUsage adds an event's usage. Like a server's, a tool's label goes to the first that come.
func (t *totals) countUsage(c *counts, u *events.Usage) {
	c.CPUSeconds += max(0, u.CPU.Seconds())
	for i := range u.Tools {
		tool := (*usage.Tool)(&u.Tools[i])
		key := label("tool", tool.Name())
		switch _, known := c.Tools[key]; {
		case known || key == otherTool:
		case len(c.Tools) >= maxServerTools || t.Tools >= maxTools:
			key = otherTool
		default:
			t.Tools++
		}
		if c.Tools == nil {
			c.Tools = map[labels]toolCounts{}
		}
		c.Tools[key] = c.Tools[key].plus(tool)
	}
}

func (c toolCounts) plus(tool *usage.Tool) toolCounts {
	for i, n := range tool.Counts() {
		c.Outcomes[i] += n
	}
	for _, b := range tool.Durations {
		bucket, _ := slices.BinarySearch(callBounds[:], b.UpTo.Seconds())
		c.Within[bucket] += b.Calls
	}
	c.Seconds += max(0, tool.Total.Seconds())
	return c
}

func (x *exposition) calls(t *totals) {
	byTool := func(write func(labels, toolCounts)) func(labels) {
		return func(s labels) {
			tools := t.Servers[s].Tools
			for _, tool := range slices.Sorted(maps.Keys(tools)) {
				write(s+","+tool, tools[tool])
			}
		}
	}
	x.family("calls_total", "counter", "Calls that have ended, by tool or method, and by outcome.", byTool(func(of labels, c toolCounts) {
		for i, outcome := range usage.Outcomes {
			sample(x, "", of.with("outcome", string(outcome)), c.Outcomes[i])
		}
	}))
	x.family("call_seconds", "histogram", "Time that the client waited for a call, a wake included.", byTool(func(of labels, c toolCounts) {
		x.histogram(of, callBounds[:], c.Within[:], c.Seconds)
	}))
}
