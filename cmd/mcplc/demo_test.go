package main

import (
	"io"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/platform"
)

func init() {
	// interrupted-mcplc gets Ctrl-C as it prints $INTERRUPT_AT. Sent by the test, it could come too late.
	programs["interrupted-mcplc"] = func() {
		root := newRootCommand()
		root.SetOut(interrupter{})
		os.Exit(exitStatus(root.Execute(), os.Stderr))
	}
}

type interrupter struct{}

func (interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), os.Getenv("INTERRUPT_AT")) {
		self, err := os.FindProcess(os.Getpid())
		fixture.Must(err)
		fixture.Must(self.Signal(os.Interrupt))
	}
	return os.Stdout.Write(p)
}

// startDemo starts the demo with a temporary directory of its own.
func startDemo(t *testing.T, program string, env ...string) (w *runWrapper, tmp string) {
	s := newRunSite(t)
	tmp = t.TempDir()
	cmd := s.command(program, "demo")
	cmd.Env = append(append(cmd.Env, env...), "TMPDIR="+tmp, "TMP="+tmp)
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
	w, tmp := startDemo(t, "mcplc")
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
	// With orphans that only the log knows of, and with keepers at work.
	for _, text := range []string{"live on as orphans", " indexer  - "} {
		w, tmp := startDemo(t, "interrupted-mcplc", "INTERRUPT_AT="+text)
		out, err := io.ReadAll(w.stdout)
		require.NoError(t, err)
		w.exits(1)
		require.Equal(t, "mcplc: interrupted\n", w.stderr.String())
		requireDemoLeftNothing(t, string(out), tmp)
	}
}
