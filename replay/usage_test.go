package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/usage"
)

const mib = 1 << 20

// count makes calls one after the other, and returns them numbered.
func (in *instance) count(n int, tool string, took time.Duration, outcome usage.Outcome) (all []usage.Call) {
	for range n {
		c := usage.Call{Time: in.now, Method: "tools/call", Tool: tool, Duration: took, Outcome: outcome}
		in.meter.Count(&c)
		in.wait(took)
		all = append(all, c)
	}
	return all
}

func (in *instance) calls(n int, tool string, took time.Duration, outcome usage.Outcome) *instance {
	in.count(n, tool, took, outcome)
	return in.emit(events.Event{Kind: events.UsageSeen, Usage: in.meter.Take()})
}

func (in *instance) holds(memory uint64, cpu time.Duration) *instance {
	in.meter.Sample(in.now, memory, cpu)
	return in
}

// greet is ready as this version records it.
func (in *instance) greet(version string, memory uint64) *instance {
	u := in.after(300*time.Millisecond).holds(memory, time.Second).meter.Take()
	u.Version = version
	return in.emit(events.Event{Kind: events.Ready, Duration: 300 * time.Millisecond, Usage: u})
}

func (in *instance) end(code int) {
	in.emit(events.Event{Kind: events.Exited, ExitCode: &code, Usage: in.meter.Take()}).reap()
}

func (in *instance) files(d stderrlog.Dir) *stderrlog.Writer {
	return d.NewWriter(in.id, stderrlog.Note{Scope: in.scope, Server: in.server, Run: in.run}, redact.New(nil, nil), func(events.InstanceID) bool { return true })
}

func (in *instance) lines(dir string, calls []usage.Call) {
	w := in.files(stderrlog.CallsIn(dir))
	for i := range calls {
		w.AddCall(&calls[i])
	}
	w.Close(time.Minute)
}

// live holds the lock of the script's run, as its owner would.
func (s *script) live(t *testing.T, dir string) {
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "locks"), 0o700))
	lock, err := statedir.TryLock(filepath.Join(dir, "locks", "run-"+string(s.run)))
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Unlock() })
}

// workday has a lazy server with failing calls, one that leaks, and one that nobody calls.
func workday() *script {
	s := newScript("")
	github := s.sleep("github", events.CauseUnused, "")
	unused, browser := s.spawn("unused").greet("1", 80*mib), s.spawn("browser").greet("2.0", 100*mib)
	first := usage.Call{Time: s.now.Add(10 * time.Second), Method: "tools/call", Tool: "whoami", Duration: 5 * time.Second, Wake: 4800 * time.Millisecond, Outcome: usage.OK}
	github.after(12*time.Second).emit(events.Event{Kind: events.SpawnRequested}).greet("0.9.1", 60*mib).after(3 * time.Second).meter.Count(&first)
	github.calls(0, "", 0, usage.OK).after(20*time.Second).calls(9, "search", time.Second, usage.OK)
	for i := range uint64(4) {
		browser.after(10*time.Second).holds(300*mib+i*200*mib, 9*time.Second).calls(1, "navigate", 2*time.Second, usage.OK)
	}
	github.calls(3, "search", 2*time.Second, usage.ToolError).after(20 * time.Second)
	browser.end(134)
	github.stop(events.CauseIdle).end(0)
	s.sleep("github", events.CauseIdle, github.id).after(time.Minute)
	unused.stop(events.CauseShutdown).end(0)
	s.emit(events.Event{Kind: events.RunEnded})
	return s
}

func usageOf(t *testing.T, dir string, q Query) (map[string]ServerUsage, string) {
	t.Helper()
	q.Zone = time.UTC
	report, err := Usage(t.Context(), dir, q)
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, report.WriteText(&text))
	rows := map[string]ServerUsage{}
	for _, row := range report.Servers {
		rows[strings.TrimPrefix(row.Scope+"/"+row.Server, "/")] = row
	}
	return rows, text.String()
}

func TestUsageSumsUpEachServer(t *testing.T) {
	t.Parallel()
	dir := workday().write(t)
	_, text := usageOf(t, dir, Query{})
	assert.Equal(t, `Usage since 2026-03-01 03:00:00 UTC:

SERVER   SESSIONS  CALLED IN  CALLS  FAILED  MEDIAN  SLOWEST  CPU  PEAK MEMORY
browser  1         1          4      0       2s      2s       9s   900 MiB
unused   1         0          0      0       -       -        1s   80 MiB
github   1         1          13     3       870ms   5s       1s   60 MiB

Never called: unused (1 session).

Saved: 0 starts that no session needed, and 1m13s in which a server had no process.
As an estimate, that kept 60 MiB of memory free for that long, going by each server's smallest peak.
`, text)

	rows, text := usageOf(t, dir, Query{Subject: "github"})
	assert.Regexp(t, `search +12 +3 +870ms +2s\nwhoami +1 +0 +5s +5s\n`, text)
	assert.Equal(t, "0.9.1", rows["github"].Version)
	assert.Len(t, rows["github"].Tools, 2)

	rows, _ = usageOf(t, dir, Query{Since: epoch.Add(95 * time.Second)})
	assert.Equal(t, []uint64{3, 0, 80 * mib}, []uint64{rows["github"].Calls, rows["browser"].Calls, rows["unused"].PeakMemory})
	assert.Equal(t, time.Minute, rows["github"].Dormant)
	rows, _ = usageOf(t, dir, Query{Until: epoch.Add(60 * time.Second)})
	assert.EqualValues(t, 10, rows["github"].Calls)

	_, err := Usage(t.Context(), dir, Query{Subject: "gihtub"})
	assert.ErrorContains(t, err, `did you mean "github"`)
}

func TestUsageCountsSessionsAndScopes(t *testing.T) {
	t.Parallel()
	s := newScript("claude")
	s.spawn("files").end(1)
	s.spawn("files").greet("", 50*mib).calls(2, "read", time.Second, usage.OK).end(0)
	for range 2 {
		s.startRun("claude")
		s.sleep("files", events.CauseUnused, "").after(time.Hour)
		s.emit(events.Event{Kind: events.RunEnded})
	}
	s.startRun("claude")
	s.sleep("files", events.CauseUnused, "") // its wrapper is gone, and nobody has noticed
	s.startRun("")
	s.spawn("acme::db").greet("", mib).holds(mib, time.Minute).end(0)
	s.spawn("acme::db").greet("", mib).calls(1, "query", time.Second, usage.OK).end(0)
	s.spawn("zeta::db").greet("", mib).end(0)
	s.spawn("old").ready().exit(0).reap()
	host := s.request("claude")
	s.events[len(s.events)-1].Cleanup.Host = true
	host.holds(mib, time.Hour).end(0)
	rows, text := usageOf(t, s.write(t), Query{})
	files := rows["files"]
	assert.Equal(t, []int{4, 1, 2, 3}, []int{files.Sessions, files.CallingSessions, files.Starts, files.SavedStarts})
	assert.InDelta(t, 7200*50*mib, files.SavedMemory, 1)
	assert.Equal(t, 2, rows["acme/db"].Sessions)
	assert.NotContains(t, rows, "claude")
	assert.Regexp(t, `SCOPE .*\nacme +2 +1 +1 .* 1m1s `, text)
	assert.Contains(t, text, "The calls of 1 session are unknown")
	assert.NotContains(t, text, "Never called", "db was called in one scope, and of old nothing is known")
}

func TestCallsThatOnlyTheLinesHaveCountOnce(t *testing.T) {
	t.Parallel()
	s := newScript("claude")
	in := s.spawn("files").greet("", mib)
	lines := in.count(2, "read", time.Second, usage.OK)
	in.calls(0, "", 0, usage.OK)
	lines = append(lines, in.count(1, "write", time.Second, usage.ToolError)...)
	lines[2].Message = "disk\nfull"
	s.crash(events.ActorKeeper)
	in.by(events.ActorKeeper).exit(0).reap()
	dir := s.write(t)
	in.lines(dir, lines)
	rows, _ := usageOf(t, dir, Query{})
	assert.Equal(t, []uint64{3, 1}, []uint64{rows["files"].Calls, rows["files"].Failures})
	_, text := explain(t, dir, "files")
	assert.Contains(t, text, "It had 3 calls")
	assert.Contains(t, text, "read (1s), read (1s) and write (1s, tool error: disk full).")

	rows, _ = usageOf(t, filepath.Join(dir, "events.db"), Query{})
	assert.EqualValues(t, 2, rows["files"].Calls)
}

func TestExplainTellsOfCallsAndMemory(t *testing.T) {
	t.Parallel()
	dir := workday().write(t)
	x, text := explain(t, dir, "")
	assert.Equal(t, []PatternKind{"memory_grows"}, kinds(x))
	for _, says := range []string{"version as 2.0.", "It had 4 calls", "Its memory grew from 100 MiB to 900 MiB in 1m30s.", "9s of CPU, and 900 MiB of memory at its peak", "Spec.MaxMemory"} {
		assert.Contains(t, text, says)
	}
	assert.NotContains(t, text, "--max-memory", "a library has no flags")
	_, text = explain(t, dir, "github")
	assert.Contains(t, text, "Calls that failed: 3 of 12 to search.")

	s := newScript("claude")
	s.spawn("starts large").greet("", 10*mib).after(time.Second).holds(500*mib, 0).after(time.Hour).holds(510*mib, 0).stop(events.CauseIdle).end(0)
	s.spawn("gives it back").greet("", 50*mib).after(time.Minute).holds(500*mib, 0).after(time.Hour).holds(60*mib, 0).stop(events.CauseIdle).end(0)
	calledAtOnce := s.spawn("sampled in mid-start").greet("", 60*mib).calls(1, "query", time.Millisecond, usage.OK)
	calledAtOnce.after(time.Second).holds(200*mib, 0).after(time.Hour).holds(200*mib, 0).stop(events.CauseIdle).end(0)
	s.spawn("large").greet("", mib).stop(events.CauseMemory).end(0)
	x, text = explain(t, s.write(t), "")
	assert.Equal(t, []PatternKind{"over_memory_limit"}, kinds(x))
	assert.Contains(t, text, "raise --max-memory")
}

func TestExplainNamesTheToolsThatFailedMost(t *testing.T) {
	t.Parallel()
	s := newScript("")
	in := s.spawn("db").greet("", mib)
	for i := range 8 {
		in.calls(1, fmt.Sprint("rare", i), time.Second, usage.ToolError)
	}
	in.calls(50, "query", time.Second, usage.ToolError).end(1)
	_, text := explain(t, s.write(t), "db")
	assert.Contains(t, text, "Calls that failed: 50 of 50 to query, 1 of 1 to rare0,")
}

func TestExplainFindsFailuresThatBeganWithAVersion(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		failedBefore, failedAfter, exitAfter int
		finding                              string
	}{
		"calls":         {0, 2, 0, "4 of 14 calls failed with version 1.1, and 0 of 10 with 1.0"},
		"crashes":       {0, 0, 1, "2 of 2 starts failed with version 1.1, and 0 of 2 with 1.0"},
		"as bad before": {1, 2, 0, ""},
		"a few":         {0, 1, 0, ""},
	} {
		s := newScript("claude")
		for i := range 4 {
			in := s.spawn("db").greet(fmt.Sprint("1.", i/2), mib).calls(5, "query", time.Minute, usage.OK)
			in.calls([]int{c.failedBefore, c.failedAfter}[i/2], "query", time.Second, usage.ToolError).end(i / 2 * c.exitAfter)
		}
		x, text := explain(t, s.write(t), "")
		if c.finding == "" {
			assert.Empty(t, x.Patterns, name)
			continue
		}
		assert.Contains(t, text, "db began to fail with a new version: "+c.finding, name)
		assert.NotContains(t, text, "No trouble", name)
	}
}

func TestExplainTellsOfACallThatWaitsNow(t *testing.T) {
	t.Parallel()
	for _, crashed := range []bool{false, true} {
		s := newScript("")
		in := s.spawn("db").ready()
		if crashed {
			s.spawn("files").exit(1).reap()
		}
		dir := s.write(t)
		s.live(t, dir)
		w := in.files(stderrlog.In(dir))
		w.SetUse(stderrlog.Use{Waiting: []events.Request{{Method: "tools/call", Tool: "query", Since: time.Now().Add(-3 * time.Second)}}})
		w.Close(time.Minute)
		_, text := explain(t, dir, "")
		assert.Regexp(t, `(?m)^Waiting now: db is running, but has not answered tools/call \(query\) for \d`, text)
		assert.NotContains(t, text, "No trouble")
		assert.Equal(t, crashed, strings.HasPrefix(text, "Latest trouble: files crashed"))
	}
}
