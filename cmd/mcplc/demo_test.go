package main

import (
	"bufio"
	"io"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/platform"
)

// startDemo starts the demo with a temporary directory of its own.
func startDemo(t *testing.T) (w *runWrapper, tmp string) {
	s := newRunSite(t)
	tmp = t.TempDir()
	cmd := s.command("mcplc", "demo")
	cmd.Env = append(cmd.Env, "TMPDIR="+tmp, "TMP="+tmp)
	t.Cleanup(func() { require.NoDirExists(t, s.dir, "the demo keeps out of the person's log") })
	return s.start(cmd), tmp
}

func requireDemoLeftNothing(t *testing.T, shown, tmp string) {
	left, err := os.ReadDir(tmp)
	require.NoError(t, err)
	require.Empty(t, left)
	rows := regexp.MustCompile(`(?m) - +(?:ready|orphaned) +(\d+) `).FindAllStringSubmatch(shown, -1)
	require.NotEmpty(t, rows)
	for _, row := range rows {
		pid, _ := strconv.Atoi(row[1])
		args, _ := platform.CommandLine(pid)
		require.NotContains(t, args, "--play")
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	w, tmp := startDemo(t)
	out, err := io.ReadAll(w.stdout)
	require.NoError(t, err)
	w.exits(0)
	if runtime.GOOS != "windows" {
		require.Regexp(t, `live on as orphans: [45]\.`, string(out))
	}
	require.Regexp(t, `(?s)Still alive: 0\..*run_crashed.*reaped.*still alive: 0 of [1-9].*Latest trouble`, string(out))
	requireDemoLeftNothing(t, string(out), tmp)
}

func TestDemoCleansUpOnCtrlC(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("a test cannot send Ctrl-C to one process")
	}
	for _, act := range []string{"2. ", "4. "} {
		w, tmp := startDemo(t)
		var shown strings.Builder
		for lines := bufio.NewScanner(w.stdout); lines.Scan(); {
			if shown.WriteString(lines.Text() + "\n"); strings.HasPrefix(lines.Text(), act) {
				require.NoError(t, w.cmd.Process.Signal(os.Interrupt))
			}
		}
		w.exits(1)
		require.Equal(t, "mcplc: interrupted\n", w.stderr.String())
		requireDemoLeftNothing(t, shown.String(), tmp)
	}
}
