package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() { programs["guard-host"] = playHost }

const hostRole fixture.Role = "host"

// hostOrders are what a line of stdin can make a host do, beside "exit N". Each answers "did LINE".
var hostOrders = map[string]func(){"nothing": func() {}}

// playHost is a careless gateway. It reports to the directory in its first argument, starts
// the server in the others, says "up", and then obeys its stdin. It never closes its server.
func playHost() {
	fixture.SelfDestruct()
	fixture.Join(os.Args[1], hostRole)
	if len(os.Args) > 2 {
		server := exec.Command(os.Args[2], os.Args[3:]...)
		stdin, err := server.StdinPipe()
		fixture.Must(err)
		stdout, err := server.StdoutPipe()
		fixture.Must(err)
		fixture.Must(server.Start())
		fixture.Must(fixture.NewClient(stdin, stdout).Initialize())
		defer stdin.Close()
	}
	fmt.Println("up")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if word, exits := strings.CutPrefix(lines.Text(), "exit "); exits {
			status, _ := strconv.Atoi(word)
			fixture.Exit(status)
		}
		hostOrders[lines.Text()]()
		fmt.Println("did", lines.Text())
	}
	fixture.Exit(0)
}

// guardWords are the arguments of mcplc that guard a host with a server, if one is given.
func (s *runSite) guardWords(flags []string, server ...string) []string {
	return slices.Concat([]string{"guard", "--name=gateway", "--grace=100ms"}, flags, []string{"--", "guard-host", s.tree.Dir}, server)
}

func (s *runSite) server(shape fixture.Shape, opts ...fixture.Option) []string {
	command, args := s.tree.Command(shape, opts...)
	return append([]string{command}, args...)
}

// guarded is a started mcplc guard, with all that it has printed.
type guarded struct {
	*runWrapper
	screen runOutput
	read   int // how much of the screen has been expected
}

func (s *runSite) guard(flags []string, server ...string) *guarded {
	return s.startGuard(s.command("mcplc", s.guardWords(flags, server...)...)).expect("up")
}

func (s *runSite) startGuard(cmd *exec.Cmd) *guarded {
	g := &guarded{runWrapper: s.start(cmd)}
	go func() { _, _ = io.Copy(&g.screen, g.stdout) }()
	return g
}

// expect waits until the text comes after what was expected before.
func (g *guarded) expect(text string) *guarded {
	g.t.Helper()
	require.True(g.t, fixture.Eventually(func() bool { return strings.Contains(g.screen.String()[g.read:], text) }),
		"waiting for %q after %d bytes of:\n%s\n%s", text, g.read, &g.screen, &g.stderr)
	g.read += strings.Index(g.screen.String()[g.read:], text) + len(text)
	return g
}

func (g *guarded) order(line string) {
	g.t.Helper()
	g.send(line + "\n")
	g.expect("did " + line)
}

func (s *runSite) eventsOf(server string, kind events.Kind) []events.Event {
	return slices.DeleteFunc(s.events(kind), func(e events.Event) bool { return e.Server != server })
}

func eachShape(t *testing.T, test func(*testing.T, fixture.Shape)) {
	t.Parallel()
	for _, shape := range fixture.Shapes() {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			test(t, shape)
		})
	}
}

func TestGuardLeavesNothingOfACrashedHost(t *testing.T) {
	eachShape(t, func(t *testing.T, shape fixture.Shape) {
		s := newRunSite(t)
		g := s.guard(nil, s.server(shape)...)
		require.Len(t, s.tree.Alive(), 1+shape.Size())
		g.send("exit 3\n")
		g.exits(3)
		assert.Empty(t, s.tree.Alive())
		assert.Equal(t, ptr.To(3), s.events(events.Exited)[0].ExitCode)
		assert.Empty(t, s.events(events.CooldownStarted))
	})
}

func TestGuardedServersMayEndByThemselves(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard(patiently(), s.server(fixture.Polite)...)
	g.hangUp().exits(0)
	assert.Empty(t, s.events(events.KillSent))
	assert.Empty(t, g.stderr.String())
	assert.Contains(t, s.output("explain", "gateway"), "gateway exited at ")
}

func TestExplainAGuardedHostsCrash(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard(nil, s.server(fixture.Deaf)...)
	g.send("exit 1\n")
	g.exits(1)
	out := strings.Join(strings.Fields(s.output("explain")), " ")
	assert.Regexp(t, `^Latest trouble: gateway crashed at `, out)
	assert.Regexp(t, fmt.Sprintf(`1 process outlived it: \S+\[%d\]`, s.tree.Find(fixture.Leader).PID), out)
	assert.Contains(t, out, "Its guard sent ")
	assert.NotRegexp(t, "not seen ready|No request|stdin", out)
}

func TestGuardKilledTakesItsTreeAlong(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard(nil, s.server(fixture.Hardest())...)
	require.NoError(t, g.cmd.Process.Kill())
	s.tree.AwaitGone()
	_ = g.cmd.Wait()
	s.output("reap")
	s.await(1, events.Reaped)
}

func TestGuardLetsWrappersEndTheirOwnTrees(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	// The wrapper's first rung alone outlasts guard's first two.
	g := s.guard(nil, append([]string{"mcplc"}, s.words([]string{"--grace=500ms"}, fixture.Stubborn)...)...)
	g.send("exit 1\n")
	g.exits(1)
	assert.Empty(t, s.tree.Alive())
	assert.Empty(t, s.eventsOf("gateway", events.KillSent))
	assert.Empty(t, s.eventsOf("gateway", events.OrphanDetected))
	assert.Equal(t, events.ActorOwner, s.eventsOf("fixture", events.Reaped)[0].Actor)
	assert.Len(t, s.events(events.RunEnded), 2)
}

func TestGuardSparesWhatItOrAWrapperIsToldTo(t *testing.T) {
	t.Parallel()
	spare := []string{"--no-cgroup", "--spare=" + filepath.Base(fixture.Executable())}
	shape := fixture.Hardest()
	for name, start := range map[string]func(*runSite) *guarded{
		"guard": func(s *runSite) *guarded { return s.guard(spare, s.server(shape)...) },
		"wrapper": func(s *runSite) *guarded {
			return s.guard([]string{"--no-cgroup"}, append([]string{"mcplc"}, s.words(spare, shape)...)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			start(s).hangUp().exits(0)
			daemon := s.tree.Find(fixture.Child)
			assert.True(t, daemon.Alive())
			assert.Empty(t, daemon.Signals())
			assert.True(t, slices.ContainsFunc(s.eventsOf("gateway", events.Reaped)[0].Processes, func(p events.Process) bool {
				return p.PID == daemon.PID && p.Spared != ""
			}))
		})
	}
}

func TestGuardRestartsOnceTheLeftoversAreGone(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	// A second server could not take the lock from the first.
	g := s.guard([]string{"--restart", "--max-cooldown=300ms"}, s.server(fixture.Stubborn, fixture.Lock(filepath.Join(t.TempDir(), "lock")))...)
	g.send("exit 1\n")
	g.expect("up").send("exit 2\n")
	g.expect("up").send("exit 0\n")
	g.exits(0)
	assert.Empty(t, s.tree.Alive())
	starts, cooldowns := s.events(events.SpawnRequested), s.events(events.CooldownStarted)
	require.Len(t, starts, 3)
	require.Len(t, cooldowns, 2)
	assert.Len(t, s.events(events.Dormant), 2)
	for i, cooldown := range cooldowns {
		assert.Equal(t, i+1, cooldown.Failures)
		assert.Less(t, s.events(events.Reaped)[i].Seq, starts[i+1].Seq)
	}
	assert.Contains(t, g.stderr.String(), "gateway exited with status 2; starting it again")
}

func TestAGuardedHostIsStoppedOnlyByName(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard([]string{"--restart"}, s.server(fixture.Setsid)...)
	assert.Contains(t, s.output("stop", "--all"), "Nothing to stop")
	g.order("nothing")
	s.output("stop", "gateway")
	_ = g.cmd.Wait()
	assert.Empty(t, s.tree.Alive())
	assert.Len(t, s.events(events.SpawnRequested), 1)
	assert.Empty(t, s.events(events.CooldownStarted))
}

func TestGuardRefusesWhatItCannotRun(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	for words, status := range map[string]int{"": 2, "--grace=0 x": 2, "--spare=[ x": 2, "no-such-host": 127, "--restart no-such-host": 127} {
		w := s.start(s.command("mcplc", append([]string{"guard"}, strings.Fields(words)...)...))
		w.exits(status)
		assert.Regexp(t, `\Amcplc: .+\n\z`, w.stderr.String(), words)
	}
}
