package metrics_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine/metrics"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
)

// The parts of a file for 'promtool test rules'.
type (
	ruleTests struct {
		RuleFiles []string   `json:"rule_files"`
		Tests     []ruleTest `json:"tests"`
	}
	ruleTest struct {
		Name     string      `json:"name"`
		Interval string      `json:"interval"`
		Series   []series    `json:"input_series"`
		Checks   []exprCheck `json:"promql_expr_test"`
	}
	series struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	exprCheck struct {
		Expr    string         `json:"expr"`
		At      string         `json:"eval_time"`
		Samples []sampleWanted `json:"exp_samples"`
	}
	sampleWanted struct {
		Labels string `json:"labels"`
		Value  int    `json:"value"`
	}
)

// scenario has scrapes before, for some minutes, and after from then on. It expects the
// alert at the first of those, and no other alert, and none before or long after.
func scenario(name, alert string, minutes int, before, after map[string]float64) ruleTest {
	test := ruleTest{Name: name, Interval: "1m"}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		earlier := "_ "
		if value, was := before[name]; was {
			earlier = fmt.Sprint(value, " ")
		}
		test.Series = append(test.Series, series{name, strings.Repeat(earlier, minutes) + fmt.Sprint(after[name], "+0x20")})
	}
	firing := func(at int, want ...sampleWanted) {
		test.Checks = append(test.Checks, exprCheck{`count by (alertname) (ALERTS{alertstate="firing"})`, fmt.Sprint(at, "m"), want})
	}
	firing(minutes - 1)
	if alert == "" {
		firing(minutes)
	} else {
		firing(minutes, sampleWanted{`{alertname="` + alert + `"}`, 1})
	}
	if alert != "McplcCallHangs" && alert != "McplcLogBehind" { // these last as long as their cause
		firing(minutes + 15)
	}
	return test
}

// The series are those that the exporter gives before and after the event.
func TestEachAlertFiresOnTheFirstOccurrence(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("no promtool on PATH; it comes with Prometheus")
	}
	h := newHistory(t)
	rules, err := filepath.Abs("../../docs/alerts.yml")
	require.NoError(t, err)
	file := ruleTests{RuleFiles: []string{rules}}
	for _, c := range []struct {
		alert  string
		happen func()
	}{
		{"McplcCrashLoop", func() {
			h.begin("", "db")(exit(1), reaped)
			h.begin("", "db")(exit(1), reaped)
			h.begin("", "db")(killed, reaped)
		}},
		{"McplcHang", func() { h.begin("", "db")(ready, stop(events.CauseHung), exit(0), reaped) }},
		{"McplcMemoryStop", func() { h.begin("", "db")(ready, stop(events.CauseMemory), exit(0), reaped) }},
		{"McplcGatewayCrash", func() { h.add(crash) }},
		{"McplcGatewayCrash", func() { h.guard()(exit(1), reaped) }},
		{"McplcGatewayCrash", func() {
			h.guard()
			h.add(crash)
		}},
		{"McplcGatewayCrash", func() { // a guard and its gateway are one alert
			h.guard()
			h.add(crash)
			h.startRun("")
			h.add(crash)
		}},
		{"McplcRefusals", func() { h.add(events.Event{Kind: events.SpawnRefused, Server: "db"}) }},
	} {
		alert := c.alert
		h.dir = filepath.Join(t.TempDir(), "state")
		h.startRun("")
		unknown := h.scrape()
		h.begin("", "db")(ready, stop(events.CauseIdle), exit(0), reaped)
		known := h.scrape()
		c.happen()
		after := h.scrape()
		file.Tests = append(file.Tests,
			scenario(alert+" of a known server", alert, 15, known, after),
			scenario(alert+" soon after the exporter began", alert, 2, known, after),
			scenario(alert+" of a new server", alert, 15, unknown, after),
			scenario(alert+" in the history of a new exporter", "", 15, nil, after))
	}
	const oldest = `mcplc_oldest_call_seconds{scope="",server="db"}`
	calm := h.scrape()
	require.Contains(t, calm, oldest)
	hanging := maps.Clone(calm)
	hanging[oldest] = 301
	file.Tests = append(file.Tests, scenario("a call that hangs", "McplcCallHangs", 15, calm, hanging))
	mark := statedir.BehindMark{Dir: h.dir}
	mark.Set(true)
	behind := scrape(t, &metrics.Handler{Dir: h.dir})
	mark.Set(false)
	file.Tests = append(file.Tests,
		scenario("a log that cannot be written", "McplcLogBehind", 15, calm, behind),
		scenario("a log that a new exporter finds behind", "McplcLogBehind", 15, nil, behind))

	data, err := json.Marshal(file)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "tests.yml")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	out, err := exec.CommandContext(t.Context(), promtool, "test", "rules", path).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
