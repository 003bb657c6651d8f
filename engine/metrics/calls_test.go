package metrics_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/engine/metrics"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/usage"
)

func used(calls ...usage.Call) events.Event {
	e := events.Event{Kind: events.UsageSeen, Usage: usage.Of(calls)}
	e.Usage.CPU = 1500 * time.Millisecond
	return e
}

func call(tool string, took time.Duration, outcome usage.Outcome) usage.Call {
	return usage.Call{Method: "tools/call", Tool: tool, Duration: took, Outcome: outcome}
}

func TestCallsAndCPUAreCounted(t *testing.T) {
	h := newHistory(t)
	then := h.begin("work", "db")
	first := used(call("query", time.Second, usage.OK), call("query", time.Second+1, usage.ToolError), usage.Call{Method: "resources/read", Outcome: usage.OK})
	then(first)
	h.scrape()
	first.Restated = true
	last := used(call("query", time.Hour, usage.Unanswered))
	last.Kind = events.Exited
	then(first, last, reaped)
	refused := used(call("query", 0, usage.ProtocolError))
	refused.Scope, refused.Server, refused.Usage.CPU = "work", "db", 0
	h.add(refused)
	samples := h.scrape()
	for series, want := range map[string]float64{
		`calls_total{%s,tool="query",outcome="ok"}`: 1, `calls_total{%s,tool="query",outcome="tool_error"}`: 1, `calls_total{%s,tool="query",outcome="unanswered"}`: 1,
		`calls_total{%s,tool="query",outcome="protocol_error"}`: 1, `calls_total{%s,tool="query",outcome="cancelled"}`: 0, `calls_total{%s,tool="resources/read",outcome="ok"}`: 1,
		`call_seconds_bucket{%s,tool="query",le="1"}`: 2, `call_seconds_bucket{%s,tool="query",le="2.5"}`: 3, `call_seconds_bucket{%s,tool="query",le="300"}`: 3,
		`call_seconds_count{%s,tool="query"}`: 4, `call_seconds_sum{%s,tool="query"}`: 3602, `cpu_seconds_total{%s}`: 3,
	} {
		series = "mcplc_" + fmt.Sprintf(series, `scope="work",server="db"`)
		assert.Contains(t, samples, series)
		assert.InDelta(t, want, samples[series], 1e-6, series)
	}
}

func TestEndlessAndHostileToolsAreBounded(t *testing.T) {
	h := newHistory(t)
	h.begin("", "first")(used(call(hostile, 0, usage.OK), call(strings.Repeat("n", 5000), 0, usage.OK)))
	for server := range 12 {
		then := h.begin("", fmt.Sprint("server", server))
		for i := range 150 {
			then(used(call(fmt.Sprint("tool", i), 0, usage.OK)))
		}
	}
	samples := h.scrape()
	assert.Equal(t, 2+12*150, sum(samples, "calls_total"))
	assert.Equal(t, 50, sum(samples, `calls_total{scope="",server="server0",tool="(other)"`))
	assert.Equal(t, 150, sum(samples, `calls_total{scope="",server="server11",tool="(other)"`))
	got := text(t, &metrics.Handler{Dir: h.dir})
	assert.Equal(t, 1000+12, strings.Count(got, "\nmcplc_call_seconds_count"))
	assert.NotContains(t, got, "\nevil")
	assert.NotContains(t, got, strings.Repeat("n", 201))
}

func TestOwnersThatCrashAndRefusalsAreCounted(t *testing.T) {
	h := newHistory(t)
	h.add(events.Event{Kind: events.SpawnRefused, Server: "db"})
	for _, client := range []string{"", "claude", "claude"} {
		h.startRun(client)
		h.add(crash)
	}
	samples := h.scrape()
	assert.Equal(t, []int{1, 2, 1}, []int{
		sum(samples, `owner_crashes_total{owner="gateway"`), sum(samples, `owner_crashes_total{owner="wrapper"`), sum(samples, `refusals_total{scope="",server="db"`),
	})
}

// When a container is killed, the guard dies together with its gateway.
func TestAGuardIsNoSecondGateway(t *testing.T) {
	h := newHistory(t)
	h.guard()
	h.scrape()
	h.add(crash)
	h.startRun("")
	h.add(crash)
	samples := h.scrape()
	assert.Equal(t, 1, sum(samples, `owner_crashes_total{owner="guard"`))
	assert.Equal(t, 1, sum(samples, `owner_crashes_total{owner="gateway"`))
}

var crash = events.Event{Kind: events.RunCrashed, Actor: events.ActorKeeper}

func TestOnlyTheCrashOfAGuardedHostIsAnOwners(t *testing.T) {
	h := newHistory(t)
	h.begin("", "db")(exit(1), reaped)
	h.guard()(exit(0), reaped)
	h.guard()(stop(events.CauseRequested), exit(1), reaped)
	h.guard()(exit(1), reaped)
	h.guard()(killed, reaped)
	assert.Equal(t, 2, sum(h.scrape(), `owner_crashes_total{owner="host"`))
}

// guard makes the present run a guard, and begins its host.
func (h *history) guard() func(...events.Event) {
	return h.beginWith("", "host", &events.Cleanup{Host: true})
}

func TestATreeThatCannotBeSeenHasNoMemoryRatherThanNone(t *testing.T) {
	h := newHistory(t)
	h.begin("", "elsewhere")(ready) // its run has no place, as if in another PID namespace
	h.begin("", "ended")(exit(0), reaped)
	samples := h.scrape()
	for _, name := range []string{"mcplc_processes", "mcplc_memory_bytes", "mcplc_resident_memory_bytes"} {
		assert.NotContains(t, samples, name+`{scope="",server="elsewhere"}`)
		assert.Contains(t, samples, name+`{scope="",server="ended"}`)
	}
}
