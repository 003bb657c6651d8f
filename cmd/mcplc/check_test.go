package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/check"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() {
	// check-server SHAPE [OPTION...] is the fixture under a name that a transcript can spell.
	programs["check-server"] = playFixture
	// brittle-server is the same, but exits unless its first request is initialize.
	programs["brittle-server"] = func() {
		greeted := false
		playFixtureBehind(func(line string) string {
			greeted = greeted || strings.Contains(line, `"initialize"`)
			if !greeted {
				fixture.Exit(1)
			}
			return line
		})
	}
	// modern-server refuses initialize, which check tries on a server that is slow to start.
	programs["modern-server"] = func() { playFixtureBehind(strings.NewReplacer(`"initialize"`, `"unknown"`).Replace) }
	// check-logged N KIND counts the events of a kind.
	scriptCommands["check-logged"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(ts.Exec("mcplc", "log", "--json"))
		if got := strings.Count(ts.ReadFile("stdout"), `"kind":"`+args[1]+`"`); strconv.Itoa(got) != args[0] {
			ts.Fatalf("got %d of %s, want %s", got, args[1], args[0])
		}
	}
}

func playFixture() {
	os.Args = append([]string{os.Args[0], fixture.Arg}, os.Args[1:]...)
	fixture.Main()
}

// playFixtureBehind passes each line of stdin through filter.
func playFixtureBehind(filter func(line string) string) {
	lines := bufio.NewScanner(os.Stdin)
	r, w, err := os.Pipe()
	fixture.Must(err)
	os.Stdin = r
	go func() {
		defer w.Close()
		for lines.Scan() {
			fmt.Fprintln(w, filter(lines.Text()))
		}
	}()
	playFixture()
}

func TestCheckJudgesEveryShape(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the shapes differ by signals, which Windows lacks")
	}
	t.Parallel()
	// They mostly wait, so all run at once, with a grace that a busy machine can meet.
	var checks sync.WaitGroup
	defer checks.Wait()
	leaks := []check.Kind{check.Leaks, check.IgnoresTerm}
	for shape, want := range map[fixture.Shape]struct {
		rung     check.Rung
		leaked   int
		findings []check.Kind
	}{
		fixture.Polite:     {check.RungStdin, 0, nil},
		fixture.Deaf:       {check.RungTerm, 1, []check.Kind{check.IgnoresStdin}},
		fixture.Stubborn:   {check.RungKill, 1, []check.Kind{check.IgnoresStdin, check.IgnoresTerm}},
		fixture.Launcher:   {check.RungTerm, 2, []check.Kind{check.IgnoresStdin}},
		fixture.Grandchild: {check.RungKill, 1, leaks},
		fixture.Setsid:     {check.RungKill, 1, leaks},
		fixture.Daemon:     {check.RungKill, 1, leaks},
	} {
		judge := func(t *testing.T) {
			if shape == fixture.Daemon && runtime.GOOS != "linux" {
				t.Skip("only a Linux keeper is sure to find it")
			}
			site := newRunSite(t)
			command, args := site.tree.Command(shape)
			grace := "--grace=3s"
			if shape == fixture.Stubborn { // which meets none
				grace = "--grace=100ms"
			}
			cmd := site.command("mcplc", append([]string{"check", "--json", grace, "--", command}, args...)...)
			out, _ := cmd.Output()
			assert.Empty(t, site.tree.Alive())
			assert.Equal(t, min(1, len(want.findings)), cmd.ProcessState.ExitCode())

			var reports []check.Report
			require.NoError(t, json.Unmarshal(out, &reports))
			require.Len(t, reports, 1)
			report := reports[0]
			var kinds []check.Kind
			for _, finding := range report.Findings {
				kinds = append(kinds, finding.Kind)
			}
			assert.Equal(t, want.findings, kinds)
			assert.Equal(t, want.rung, report.Rung)
			assert.Len(t, report.Leaked, want.leaked)
			assert.Equal(t, shape.Size(), report.Processes)
			assert.Equal(t, site.events(events.Ready)[0].Duration, report.Ready)
			assert.Greater(t, report.Memory, uint64(1<<20))
		}
		checks.Go(func() { t.Run(string(shape), judge) })
	}
}

func TestCheckLeavesNothingWhenInterrupted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt")
	}
	t.Parallel()
	site := newRunSite(t)
	command, args := site.tree.Command(fixture.Stubborn, fixture.Mute)
	cmd := site.command("mcplc", append([]string{"check", "--grace=1h", "--timeout=1h", "--", command}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	require.NoError(t, cmd.Start())
	site.tree.Await(1)

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.EqualError(t, cmd.Wait(), "exit status 1")
	assert.Contains(t, stderr.String(), "interrupted after 0 of 1 servers")
	assert.Empty(t, site.tree.Alive())
}
