package usage

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// Other stands for the names that a bound has no room for.
const Other = "(other)"

// Tool is the totals of one tool, or of several together.
type Tool events.ToolUsage

// Name returns the tool's name, or else the method.
func (t *Tool) Name() string { return text.Clip(cmp.Or(t.Tool, t.Method), 128) }

// Outcomes lists the outcomes that are counted, in the order of [Tool.Counts].
var Outcomes = [...]Outcome{OK, ToolError, ProtocolError, Cancelled, Unanswered}

// Counts returns how many calls had each of the [Outcomes].
func (t *Tool) Counts() [len(Outcomes)]uint64 {
	return [...]uint64{t.OK, t.ToolErrors, t.ProtocolErrors, t.Cancelled, t.Unanswered}
}

// Calls counts all the calls.
func (t *Tool) Calls() uint64 { return t.OK + t.Failures() }

// Failures counts the calls whose outcome is [Outcome.Failed].
func (t *Tool) Failures() uint64 { return t.ToolErrors + t.ProtocolErrors + t.Cancelled + t.Unanswered }

// Median is within a sixth of the true median. Of two calls, or of calls that share a
// bucket, it is the mean.
func (t *Tool) Median() time.Duration {
	calls := t.Calls()
	if calls == 2 || calls > 0 && len(t.Durations) == 1 {
		return t.Total / time.Duration(calls)
	}
	var below uint64
	for _, b := range t.Durations {
		below += b.Calls
		if 2*below >= calls {
			return min(b.UpTo/100*87, t.Slowest)
		}
	}
	return 0
}

// bucketOf returns the upper bound of a duration's bucket. There are ten to each power of
// ten, and the round bounds of a Prometheus histogram are among them.
func bucketOf(d time.Duration) time.Duration {
	const longest = 1e6 * time.Second
	unit := 10 * time.Nanosecond
	for unit*1000 < min(d, longest) {
		unit *= 10
	}
	for _, step := range [...]time.Duration{125, 160, 200, 250, 300, 400, 500, 600, 800} {
		if d <= step*unit {
			return step * unit
		}
	}
	return 1000 * unit
}

func (t *Tool) count(b events.Bucket) {
	i, found := slices.BinarySearchFunc(t.Durations, b.UpTo, func(b events.Bucket, upTo time.Duration) int { return cmp.Compare(b.UpTo, upTo) })
	if found {
		t.Durations[i].Calls += b.Calls
	} else {
		t.Durations = slices.Insert(t.Durations, i, b)
	}
}

func (t *Tool) addCall(c *Call) {
	switch c.Outcome {
	case OK:
		t.OK++
	case ToolError:
		t.ToolErrors++
	case ProtocolError:
		t.ProtocolErrors++
	case Cancelled:
		t.Cancelled++
	default:
		t.Unanswered++
	}
	t.Total += c.Duration
	t.Wake += c.Wake
	t.Slowest = max(t.Slowest, c.Duration)
	t.count(events.Bucket{UpTo: bucketOf(c.Duration), Calls: 1})
}

// Add adds other totals.
func (t *Tool) Add(more *events.ToolUsage) {
	t.OK += more.OK
	t.ToolErrors += more.ToolErrors
	t.ProtocolErrors += more.ProtocolErrors
	t.Cancelled += more.Cancelled
	t.Unanswered += more.Unanswered
	t.Total += more.Total
	t.Wake += more.Wake
	t.Slowest = max(t.Slowest, more.Slowest)
	for _, b := range more.Durations {
		t.count(events.Bucket{UpTo: bucketOf(b.UpTo), Calls: b.Calls}) // whatever bounds a log has
	}
}

// Tools is totals by tool, in the order of their first calls.
type Tools []events.ToolUsage

// How many names are told apart in one event, and in a sum of events.
const (
	maxEventTools = 32
	maxSumTools   = 200
)

// of returns a name's totals, or those of [Other] once there are limit names.
func (all *Tools) of(method, tool string, limit int) *Tool {
	for i := range *all {
		if t := &(*all)[i]; t.Tool == tool && t.Method == method {
			return (*Tool)(t)
		}
	}
	if len(*all) >= limit {
		return all.of(Other, "", len(*all)+1)
	}
	*all = append(*all, events.ToolUsage{Method: method, Tool: tool})
	return (*Tool)(&(*all)[len(*all)-1])
}

// Add adds other totals, tool by tool.
func (all *Tools) Add(more []events.ToolUsage) {
	for i := range more {
		all.of(more[i].Method, more[i].Tool, maxSumTools).Add(&more[i])
	}
}

// WorstFirst returns the tools with the most failures first, and then those with the most calls.
func (all Tools) WorstFirst() []*Tool {
	sorted := make([]*Tool, len(all))
	for i := range all {
		sorted[i] = (*Tool)(&all[i])
	}
	slices.SortStableFunc(sorted, func(a, b *Tool) int {
		return cmp.Or(cmp.Compare(b.Failures(), a.Failures()), cmp.Compare(b.Calls(), a.Calls()))
	})
	return sorted
}

// Together returns the totals of all the tools as one.
func (all Tools) Together() *Tool {
	sum := new(Tool)
	for i := range all {
		sum.Add(&all[i])
	}
	return sum
}
