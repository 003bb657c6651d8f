package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func init() {
	// heap-of-mcplc is mcplc, but prints only the most heap that it ever had.
	programs["heap-of-mcplc"] = func() {
		root := newRootCommand()
		root.SetOut(io.Discard)
		status := exitStatus(root.Execute(), os.Stderr)
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		fmt.Print(stats.HeapSys)
		os.Exit(status)
	}
}

func TestHistoryStreamsAMillionEvents(t *testing.T) {
	total, limit := 1_000_000, 64<<20
	if build, _ := debug.ReadBuildInfo(); testing.Short() || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		total, limit = 40_000, 24<<20 // still less than holding the events would take
	}
	dir := filepath.Join(t.TempDir(), "state")
	var batch []events.Event
	for i := range total / 8 {
		e := events.Event{Run: events.RunID(fmt.Sprintf("%036d", i)), Client: "zed", Dir: dir}
		for _, e.Kind = range []events.Kind{
			events.RunStarted, events.SpawnRequested, events.Spawned, events.Ready, events.StopRequested, events.Exited, events.Reaped, events.RunEnded,
		} {
			e.Instance, e.Server = events.InstanceID(e.Run), fmt.Sprint("server", i%20)
			if strings.HasPrefix(string(e.Kind), "run_") {
				e.Instance, e.Server = "", ""
			}
			batch = append(batch, e)
			e.Client, e.Dir = "", ""
		}
		if len(batch) == 20_000 {
			logtest.Write(t, dir, batch...)
			batch = batch[:0]
		}
	}

	for name, args := range map[string][]string{
		"log":     {"log", "--json", "--cwd", dir},
		"replay":  {"replay", "--at", "now"},
		"explain": {"explain"},
		"verify":  {"verify"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), "heap-of-mcplc", append(args, "--dir", dir)...)
			cmd.Env = append(os.Environ(), "GOGC=100", "GORACE=atexit_sleep_ms=0")
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", out)
			var heap int
			_, err = fmt.Sscan(string(out), &heap)
			require.NoError(t, err, "%s", out)
			t.Logf("%d events in %.1f MiB of heap", total, float64(heap)/(1<<20))
			require.Less(t, heap, limit)
		})
	}
}
