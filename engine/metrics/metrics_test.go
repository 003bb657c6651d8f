package metrics_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/metrics"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/replay"
	"github.com/mcplc/mcplc/store"
)

func TestMain(m *testing.M) { rig.Main(m) }

// history makes up events, a second apart.
type history struct {
	t       *testing.T
	dir     string
	n       int
	run     events.RunID
	pending []events.Event
}

func newHistory(t *testing.T) *history {
	t.Parallel()
	h := &history{t: t, dir: filepath.Join(t.TempDir(), "state")}
	h.startRun("")
	return h
}

func (h *history) add(e events.Event) {
	h.n++
	e.Run, e.Time = h.run, time.Date(2026, 3, 1, 0, 0, h.n, 0, time.UTC)
	h.pending = append(h.pending, e)
}

func (h *history) startRun(client string) {
	h.run = events.RunID(fmt.Sprint("run", h.n))
	h.add(events.Event{Kind: events.RunStarted, Client: client})
}

// begin starts an instance, and returns what adds its further events.
func (h *history) begin(scope, server string) func(...events.Event) {
	return h.beginWith(scope, server, nil)
}

func (h *history) beginWith(scope, server string, cleanup *events.Cleanup) func(...events.Event) {
	id := events.InstanceID(fmt.Sprint("instance", h.n))
	then := func(all ...events.Event) {
		for _, e := range all {
			e.Instance, e.Scope, e.Server = id, scope, server
			h.add(e)
		}
	}
	then(events.Event{Kind: events.SpawnRequested, Cleanup: cleanup})
	return then
}

// write commits what is pending to a log that keeps little.
func (h *history) write() string {
	require.NoError(h.t, os.MkdirAll(h.dir, 0o700))
	log, err := store.Open(h.dir, new(projector.Ledgers), store.Options{History: 256 << 10, LockTimeout: time.Minute})
	require.NoError(h.t, err)
	defer log.Close()
	require.NoError(h.t, log.Update(h.t.Context(), func(emit store.Emit) error {
		for _, e := range h.pending {
			emit(e)
		}
		return nil
	}))
	h.pending = nil
	return h.dir
}

// scrape reads as a new process would.
func (h *history) scrape() map[string]float64 { return scrape(h.t, &metrics.Handler{Dir: h.write()}) }

func text(t *testing.T, handler *metrics.Handler) string {
	var text strings.Builder
	require.NoError(t, handler.WriteText(t.Context(), &text))
	return text.String()
}

func scrape(t *testing.T, handler *metrics.Handler) map[string]float64 {
	samples := map[string]float64{}
	for line := range strings.Lines(text(t, handler)) {
		if space := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			require.NoError(t, err, line)
			_, twice := samples[line[:space]]
			require.False(t, twice, line)
			samples[line[:space]] = value
		}
	}
	return samples
}

func sum(samples map[string]float64, prefix string) (total int) {
	for name, value := range samples {
		if strings.HasPrefix(name, "mcplc_"+prefix) {
			total += int(value)
		}
	}
	return total
}

func exit(code int) events.Event { return events.Event{Kind: events.Exited, ExitCode: &code} }

func stop(cause events.Cause) events.Event {
	return events.Event{Kind: events.StopRequested, Cause: cause}
}

func orphans(cause events.Cause, actor events.Actor, pids ...int) events.Event {
	e := events.Event{Kind: events.OrphanDetected, Cause: cause, Actor: actor}
	for _, pid := range pids {
		e.Processes = append(e.Processes, events.Process{Identity: events.Identity{PID: pid}})
	}
	return e
}

var (
	ready   = events.Event{Kind: events.Ready, Duration: 500 * time.Millisecond}
	overdue = events.Event{Kind: events.HandshakeChanged, Handshake: events.HandshakeOverdue}
	refused = events.Event{Kind: events.HandshakeChanged, Handshake: events.HandshakeRefused}
	sigkill = events.Event{Kind: events.KillSent, Signal: events.SIGKILL}
	killed  = events.Event{Kind: events.Exited, Signal: events.SIGKILL}
	cooling = events.Event{Kind: events.CooldownStarted}
	reaped  = events.Event{Kind: events.Reaped}
)

func everyEnding(h *history) {
	for server, life := range map[string][]events.Event{
		"missing":          {{Kind: events.SpawnFailed}, cooling},
		"done":             {ready, exit(0), reaped},
		"too soon":         {exit(0), cooling, reaped},
		"crash":            {ready, exit(1), stop(events.CauseShutdown), cooling, reaped},
		"busy":             {{Kind: events.Exited, Requests: []events.Request{{Method: "ping"}}}, reaped},
		"shot":             {killed, orphans(events.CauseLeaderExited, "", 1, 2), orphans(events.CauseLeaderExited, "", 2, 3), reaped},
		"slow":             {stop(events.CauseNotReady), exit(1), cooling, reaped},
		"stubborn":         {ready, stop(events.CauseIdle), stop(events.CauseFailed), sigkill, sigkill, killed, reaped},
		"hung":             {stop("hung"), sigkill, killed, reaped},
		"large":            {stop("memory"), exit(0), reaped},
		"evicted":          {stop("evicted"), exit(0), reaped},
		"silent":           {overdue, stop(events.CauseClientClosed), exit(0), reaped},
		"late":             {overdue, {Kind: events.HandshakeChanged, Handshake: events.HandshakeDone}, stop(events.CauseClientClosed), exit(0), reaped},
		"unasked":          {overdue, stop(events.CauseShutdown), exit(0), reaped},
		"refuses":          {refused, stop(events.CauseReplaced), exit(0), reaped},
		"refuses late":     {stop(events.CauseClientClosed), refused, exit(0), reaped},
		"refuses and dies": {refused, exit(1), reaped},
		"again":            {stop("restart"), exit(1), reaped},
	} {
		h.begin("", server)(life...)
	}
	for _, client := range []string{"", "claude"} {
		h.startRun(client)
		then, waiting := h.begin("", "left by "+client), h.begin("", "given up by "+client)
		waiting(overdue)
		h.add(events.Event{Kind: events.RunCrashed, Actor: events.ActorKeeper})
		then(orphans(events.CauseOwnerDied, events.ActorKeeper, 1), events.Event{Kind: events.Exited, Signal: events.SIGTERM, Actor: events.ActorKeeper},
			events.Event{Kind: events.Reaped, Actor: events.ActorKeeper})
		waiting(orphans(events.CauseOwnerDied, events.ActorKeeper, 2), events.Event{Kind: events.Reaped, Actor: events.ActorKeeper})
	}
}

func TestTheCountsAreThoseOfExplain(t *testing.T) {
	h := newHistory(t)
	everyEnding(h)
	all := h.pending
	for _, e := range all { // each reading must pick up where the last left off
		h.pending = []events.Event{e}
		h.scrape()
	}
	samples := h.scrape()
	x, err := replay.Explain(t.Context(), h.dir, replay.Query{})
	require.NoError(t, err)
	require.Len(t, x.Servers, 22)
	for _, s := range x.Servers {
		of := fmt.Sprintf(`{scope="",server=%q`, s.Server)
		assert.Equal(t, []int{s.Starts, s.Failures, s.Orphans, s.ForcedKills},
			[]int{sum(samples, "starts_total"+of), sum(samples, "failures_total"+of), sum(samples, "orphans_total"+of), sum(samples, "forced_kills_total"+of)}, s.Server)
		assert.Equal(t, s.Failures, sum(samples, "failures_total"+of+`,outcome="`+string(s.Outcome)), s.Server)
	}
	for _, cause := range []string{"hung", "memory", "evicted", "restart", "idle"} {
		n := 0
		for name, value := range samples {
			if strings.HasSuffix(name, `cause="`+cause+`"}`) {
				n += int(value)
			}
		}
		assert.Equal(t, 1, n, cause)
	}
	for series, want := range map[string]float64{`_bucket{%s,le="0.25"}`: 0, `_bucket{%s,le="0.5"}`: 1, `_bucket{%s,le="+Inf"}`: 1, `_sum{%s}`: 0.5, `_count{%s}`: 1} {
		assert.Equal(t, want, samples["mcplc_time_to_ready_seconds"+fmt.Sprintf(series, `scope="",server="done"`)], series)
	}
}

func TestALiveServerShowsItsStateAndMemory(t *testing.T) {
	r := rig.New(t)
	spec, _ := r.Spec(fixture.Polite)
	spec.Scope, spec.Name = "work", "files"
	server := r.Spawn(r.Open(), spec)
	r.Greet(server)
	r.Await(server.ID(), events.Ready)
	handler, of := &metrics.Handler{Dir: r.Options.Dir}, `{scope="work",server="files"`
	samples := scrape(t, handler)
	assert.Equal(t, 1, sum(samples, "servers"+of+`,state="ready"`))
	assert.Equal(t, 1, sum(samples, "servers"))
	assert.Equal(t, 1, sum(samples, "processes"+of))
	assert.Greater(t, sum(samples, "resident_memory_bytes"+of), 1<<20)
	assert.Positive(t, sum(samples, "memory_bytes"+of))

	require.NoError(t, server.Stop(r.Context()))
	r.Await(server.ID(), events.Reaped)
	samples = scrape(t, handler)
	assert.Zero(t, sum(samples, "servers")+sum(samples, "resident_memory_bytes"))
	assert.Equal(t, 1, sum(samples, "stops_total"+of+`,cause="requested"`))
}

func TestADormantServerIsAStateAndNoStart(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(fixture.LockDir(t), "state")
	owner, err := engine.Open(t.Context(), engine.Options{Dir: dir, LockTimeout: fixture.Patience})
	require.NoError(t, err)
	defer owner.Close()
	run := logtest.Await(t, dir, func(e events.Event) bool { return e.Kind == events.RunStarted }).Run
	sleeper := events.Event{Kind: events.Dormant, Run: run, Instance: "sleeper", Server: "files"}
	logtest.Write(t, dir, sleeper)
	handler := &metrics.Handler{Dir: dir}
	samples := scrape(t, handler)
	assert.Equal(t, 1, sum(samples, `servers{scope="",server="files",state="dormant"`))
	assert.Zero(t, sum(samples, "starts_total"))

	sleeper.Kind = events.StopRequested
	logtest.Write(t, dir, sleeper)
	assert.Zero(t, sum(scrape(t, handler), "servers"))
}

// crashes adds about a third of a file's worth of events.
func (h *history) crashes() int {
	const n = 4
	crash := exit(1)
	crash.Stderr = strings.Repeat("x", 4000)
	for range n {
		h.begin("", "db")(ready, crash, reaped)
	}
	return n
}

func TestCountersOutliveTheEvents(t *testing.T) {
	h := newHistory(t)
	stopped := h.begin("", "files")
	resident, starts := &metrics.Handler{Dir: h.write()}, 0
	scrape(t, resident)
	for range 16 {
		starts += h.crashes()
		samples := h.scrape()
		require.Equal(t, starts, sum(samples, "failures_total"))
		require.Zero(t, sum(samples, "missed_events_total"))
	}
	x, err := replay.Explain(t.Context(), h.dir, replay.Query{})
	require.NoError(t, err)
	require.Less(t, x.Servers[0].Starts, starts, "the log was pruned")
	assert.Equal(t, starts, sum(scrape(t, resident), "failures_total"), "a handler takes over what others counted")

	// Nobody reads while more is pruned, a stop among it.
	stopped(stop(events.CauseIdle))
	for range 16 {
		h.crashes()
		h.write()
	}
	stopped(exit(1), reaped)
	samples := h.scrape()
	assert.Greater(t, sum(samples, "failures_total"), starts)
	assert.Zero(t, sum(samples, `failures_total{scope="",server="files"`))
	assert.Positive(t, sum(samples, "missed_events_total"))
}

func TestARestoredBackupIsNotCountedAgain(t *testing.T) {
	for name, since := range map[string]int{"shorter": 1, "longer": 5} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t)
			crash := func(n int) {
				for range n {
					h.begin("", "db")(exit(1), reaped)
				}
			}
			crash(1)
			backup := t.TempDir()
			require.NoError(t, os.CopyFS(backup, os.DirFS(h.write())))
			crash(3)
			require.Equal(t, 4, sum(h.scrape(), "failures_total"))
			for _, file := range []string{"events.db", "events.lock"} {
				require.NoError(t, os.Rename(filepath.Join(backup, file), filepath.Join(h.dir, file)))
			}
			crash(since)
			assert.Equal(t, 4+since, sum(h.scrape(), "failures_total"))
			crash(1)
			assert.Equal(t, 5+since, sum(h.scrape(), "failures_total"))
		})
	}
}

func TestRestatedEventsAreNotCountedAgain(t *testing.T) {
	h := newHistory(t)
	then := h.begin("", "files")
	then(ready, events.Event{Kind: events.SpawnRequested, Restated: true}, events.Event{Kind: events.Ready, Restated: true})
	samples := h.scrape()
	assert.Equal(t, []int{1, 1}, []int{sum(samples, "starts_total"), sum(samples, "time_to_ready_seconds_count")})
}

func TestSpoiltCountersAreCountedAgain(t *testing.T) {
	h := newHistory(t)
	everyEnding(h)
	want, path := h.scrape(), filepath.Join(h.dir, "metrics.json")
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, spoilt := range []string{"", "null", `{"servers":null}`, `{"read":"many"}`, string(whole[:len(whole)/2])} {
		require.NoError(t, os.WriteFile(path, []byte(spoilt), 0o600))
		assert.Equal(t, want, h.scrape(), spoilt)
	}
}

func TestScopesAndNamesThatComeAndGoAreBounded(t *testing.T) {
	h := newHistory(t)
	round := func() (map[string]float64, int64) {
		for range 250 {
			h.begin(fmt.Sprint("session", h.n), "files")(reaped)
			h.begin("", fmt.Sprint("server", h.n))(reaped)
		}
		samples := h.scrape()
		info, err := os.Stat(filepath.Join(h.dir, "metrics.json"))
		require.NoError(t, err)
		return samples, info.Size()
	}
	for range 201 { // so that this server has its name before the others use up theirs
		h.begin(fmt.Sprint("session", h.n), "files")(reaped)
	}
	first, size := round()
	second, later := round()
	assert.Equal(t, 201+1000, sum(second, "starts_total"))
	assert.Equal(t, 501, sum(second, `starts_total{scope="(other)",server="files"`))
	assert.Equal(t, 301, sum(second, `starts_total{scope="",server="(other)"`))
	assert.InDelta(t, size, later, 16)
	assert.Len(t, second, len(first))
	maps.DeleteFunc(first, func(name string, value float64) bool { return second[name] >= value })
	assert.Empty(t, first, "these fell")
}

const hostile = "a\"} 1\nevil{b=\"\\\x1b[2J\xff\u202e שלום"

func TestNamesStayText(t *testing.T) {
	h := newHistory(t)
	h.begin(hostile, strings.Repeat("n", 5000))(stop(hostile))
	got := text(t, &metrics.Handler{Dir: h.write()})
	assert.Contains(t, got, `mcplc_starts_total{scope="a\"} 1\\nevil{b=\"\\\\x1b[2J\\xff\\u202e שלום",server="`+strings.Repeat("n", 200)+`..."} 1`)
	assert.NotContains(t, got, "\nevil")
	assert.Equal(t, got, text(t, &metrics.Handler{Dir: h.dir}), "they are the same once they were saved")
}

func TestPromtoolAcceptsIt(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("no promtool on PATH; it comes with Prometheus")
	}
	h := newHistory(t)
	check := func() {
		cmd := exec.CommandContext(t.Context(), promtool, "check", "metrics")
		cmd.Stdin = strings.NewReader(text(t, &metrics.Handler{Dir: h.write()}))
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Empty(t, string(out))
	}
	check()
	everyEnding(h)
	h.begin(hostile, hostile)(ready, used(call(hostile, time.Second, usage.OK)), stop(hostile))
	check()
}

func TestTheHandler(t *testing.T) {
	h := newHistory(t)
	everyEnding(h)
	get := func(handler *metrics.Handler) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return w
	}
	handler := &metrics.Handler{Dir: h.write()}
	var scrapers sync.WaitGroup
	for _, handler := range []*metrics.Handler{handler, handler, {Dir: h.dir}} {
		scrapers.Go(func() {
			w := get(handler)
			assert.Equal(t, "text/plain; version=0.0.4; charset=utf-8", w.Header().Get("Content-Type"))
			assert.Contains(t, w.Body.String(), `mcplc_starts_total{scope="",server="crash"} 1`+"\n")
		})
	}
	scrapers.Wait()

	newer := filepath.Join(t.TempDir(), "state")
	logtest.WriteNewer(t, newer)
	assert.Equal(t, http.StatusInternalServerError, get(&metrics.Handler{Dir: newer}).Code)
}
