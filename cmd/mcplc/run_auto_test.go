package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// Tests that play several sessions within seconds turn this rule off, unless it is their subject.
const noReconnect = "--without=reconnect"

func TestAReconnectGetsWhatALoginHasChanged(t *testing.T) {
	p := newProject(t)
	require.NotContains(t, p.visit("--auto"), "inbox")
	p.write("login", "inbox")
	require.NotContains(t, p.visit("--lazy"), "inbox", "no key sees a login")
	require.Contains(t, p.visit("--auto"), "inbox")
	require.Len(t, p.mends(events.MendReconnect), 1)
	require.Contains(t, p.visit("--auto", noReconnect), "inbox", "the entry has learned it")
	require.Equal(t, 2, p.starts())
}

func TestAReconnectIsServedTheEntryIfTheServerFails(t *testing.T) {
	p := newProject(t)
	want := p.visit("--auto")
	p.write("down", "the database is away")
	c := p.connect("--auto")
	require.Equal(t, want, c.tools())
	c.leaveAfterFailure()
	require.Equal(t, 2, p.starts())
}

func TestAReconnectAnswersAClientThatHasClosedStdin(t *testing.T) {
	p := newProject(t)
	p.visit("--auto")
	p.write("login", "inbox")
	c := p.connect("--auto")
	c.begin("tools/list", "{}")
	c.hangUp()
	require.Len(t, c.finish().Result.Tools, 4)
	c.exits(0)

	w := p.start(p.command("mcplc", p.words("--auto")...))
	c = &talk{runWrapper: w, lines: bufio.NewReader(w.stdout)}
	c.begin("initialize", `{"protocolVersion":"2025-06-18","clientInfo":{"name":"editor","version":"1"},"capabilities":{}}`)
	c.send(initializedLine)
	c.begin("tools/list", "{}")
	c.hangUp()
	require.Equal(t, 1, c.next().ID)
	require.Len(t, c.finish().Result.Tools, 4)
	c.exits(0)
}

func TestFiftySessionsInARowStartTheServerAFewTimes(t *testing.T) {
	p := newProject(t)
	for range 50 {
		require.Contains(t, p.visit("--auto"), "work")
	}
	require.Equal(t, 3, p.starts(), "the first, and two checks that find nothing")
}

func TestAFavouriteStartsBehindItsEntry(t *testing.T) {
	p := newProject(t)
	for range 2 {
		c := p.connect("--auto", noReconnect)
		c.work()
		c.leave()
	}
	p.visit("--auto", "--without=reconnect,favourite,recheck")
	require.Equal(t, 2, p.starts())

	c := p.connect("--auto", noReconnect)
	p.await(3, events.Spawned)
	require.Contains(t, p.events(events.SpawnRequested)[2].Reason, "called in each of its last two sessions")
	c.leave()
	p.visit("--auto", noReconnect)
	require.Equal(t, 3, p.starts(), "a session with no call ends the habit")
}

func TestWhatHasNotMatteredStopsCounting(t *testing.T) {
	p := newProject(t)
	visit := func(flag, variable string) []string {
		cmd := p.command("mcplc", p.words(flag)...)
		cmd.Env, cmd.Dir = append(cmd.Env, variable), t.TempDir()
		c := talkTo(p.start(cmd))
		defer c.leave()
		return c.tools()
	}
	for n := range 5 {
		visit("--auto", fmt.Sprint("NEW_TERMINAL_TAB=", n))
	}
	require.Equal(t, 3, p.starts())
	require.Contains(t, p.output("catalogue", "project"), "the variable NEW_TERMINAL_TAB")
	visit("--lazy", "NEW_TERMINAL_TAB=5")
	require.Equal(t, 4, p.starts(), "--lazy wants an exact match")

	p.write("login", "inbox")
	require.Contains(t, visit("--auto", "ACCOUNT=work"), "inbox", "another variable still counts")
}

func TestACrashCostsOnlyTheCallInFlight(t *testing.T) {
	p := newProject(t)
	c := p.connect("--auto", "--max-cooldown=10ms")
	first, added := c.work()
	require.Empty(t, added)
	require.Contains(t, c.call("crash").failure(), "crashing as asked")
	require.Contains(t, c.tools(), "work")
	require.Equal(t, 1, p.starts(), "only a call starts it again")

	second, added := c.work()
	require.NotEqual(t, first, second)
	require.Contains(t, added, "new process")
	_, added = c.work()
	require.Empty(t, added, "the loss is told once")
	c.leave()
	require.Len(t, p.mends(events.MendRetry), 1)
	require.Len(t, p.mends(events.MendAnnounce), 1)
	require.Contains(t, p.output("explain", string(p.events(events.Spawned)[0].Instance)), "Mended: it exited with status 1")
}

func TestAServerThatKeepsFailingStillCoolsDown(t *testing.T) {
	p := newProject(t)
	p.visit("--auto")
	p.write("down", "the database is away")
	c := p.connect("--auto", noReconnect, "--max-cooldown=1h")
	require.True(t, fixture.Eventually(func() bool {
		failure := c.call("work").failure()
		require.Contains(t, failure, "the database is away")
		return strings.Contains(failure, "cooling down")
	}))
	require.LessOrEqual(t, p.starts(), 7, "the pauses double, and one of over 5 s is not waited out")
	require.Contains(t, c.tools(), "work")

	p.write("down", "")
	p.output("cooldown", "clear", "project")
	c.work()
	c.leave()
}

func TestAFirstStartThatFailsEndsTheSession(t *testing.T) {
	p := newProject(t)
	p.write("down", "no token")
	p.start(p.command("mcplc", p.words("--auto")...)).exits(1)
	require.Empty(t, p.events(events.Mended))
}

func TestARuleThatIsTurnedOffDoesNothing(t *testing.T) {
	p := newProject(t)
	c := p.connect("--auto", "--without=announce", "--max-cooldown=10ms")
	c.work()
	c.call("crash")
	_, added := c.work()
	require.Empty(t, added)
	c.leave()

	c = p.connect("--auto", "--without=retry,reconnect", "--max-cooldown=10ms")
	c.call("crash")
	c.exits(1)

	p.write("banner", "Welcome\n")
	w := p.start(p.command("mcplc", p.words("--auto", "--lazy=false", "--without=noise", "--max-cooldown=10ms")...))
	line, err := bufio.NewReader(w.stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "Welcome\n", line)
	w.hangUp().exits(0)
}

func TestAnEagerServerIsMendedToo(t *testing.T) {
	p := newProject(t)
	p.visit("--auto")
	c := p.connect("--auto", "--lazy=false", "--max-cooldown=10ms")
	require.Equal(t, 2, p.starts())
	c.work()
	c.call("crash")
	_, added := c.work()
	require.Contains(t, added, "new process")
	c.leave()
}

func TestStateThatAnIdleStopOrARestartLosesIsAnnounced(t *testing.T) {
	p := newProject(t)
	c := p.connect("--auto")
	c.work()
	p.output("restart", "project")
	_, added := c.work()
	require.Contains(t, added, "restart")
	c.leave()

	c = p.connect("--auto", "--idle=50ms", "--lazy=false")
	c.work()
	p.await(1, events.Dormant)
	require.True(t, fixture.Eventually(func() bool { return len(p.status().Active) == 0 }))
	_, added = c.work()
	require.Contains(t, added, "unused")
	c.leave()
}

func TestNoiseGoesToStderr(t *testing.T) {
	p := newProject(t)
	noise := "Welcome!\n" + `{"level":30,"msg":"listening","id":1}` + "\n\x00\xff\x1b[31m\n" + strings.Repeat("\x00long", 1<<20) + "\nthe end\n"
	p.write("banner", noise)
	c := p.connect("--auto")
	c.work()
	c.leave()
	require.Equal(t, len(noise)*2, len(c.stderr.String()))
	require.True(t, c.stderr.String() == noise+noise) //nolint:testifylint // too long to print
	require.Equal(t, []string{"Welcome!"}, p.mends(events.MendNoise))
	require.Contains(t, p.output("explain", "project"), "Mended: it wrote to stdout")
}

func TestAClientThatFramesOtherwiseIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(patiently("--auto"), fixture.Polite, fixture.Cat)
	const message = "Content-Length: 2\r\n\r\n{}"
	w.send(message)
	got := make([]byte, len(message))
	for read := 0; read < len(got); {
		n, err := w.stdout.Read(got[read:])
		require.NoError(t, err)
		read += n
	}
	require.Equal(t, message, string(got))
	w.hangUp().exits(0)
}

func TestMishapsCostAConversationOnlyItsCallsInFlight(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p, r := newProject(t), rand.New(rand.NewPCG(seed, 0))
			flags := []string{"--auto", "--max-cooldown=1ms"}
			c, last, extra := p.connect(flags...), 0, "none"
			for step := range 25 {
				switch r.IntN(7) {
				case 0:
					require.Contains(t, c.call("crash").failure(), "crashing as asked", "step %d", step)
					last = -1
				case 1:
					p.write("banner", []string{"", "text\n", "{\"msg\":1}\n", "\xff\x00\n[\n"}[r.IntN(4)])
				case 2: // the next process has other tools
					extra = fmt.Sprint("tool", step)
					p.write("login", extra)
				case 3:
					require.Subset(t, c.tools(), []string{"work", "crash"}, "step %d", step)
				case 4:
					c.leaveAfterFailure()
					c, last = p.connect(flags...), 0
				default:
					pid, added := c.work()
					if last > 0 {
						require.Equal(t, last, pid)
						require.Empty(t, added)
					}
					last = pid
				}
			}
			c.call("crash")
			c.work()
			require.Equal(t, extra != "none", slices.Contains(c.tools(), extra))
			c.leave()
		})
	}
}

func TestWatchReplacesAServerAfterItsCalls(t *testing.T) {
	p := newProject(t)
	c := p.connect("--auto", "--watch", p.folder)
	c.tools()
	first, _ := c.work()
	c.begin("tools/call", `{"name":"slow"}`)
	require.True(t, fixture.Eventually(func() bool { _, err := os.Stat(filepath.Join(p.folder, "begun")); return err == nil }))
	p.write("node_modules/left/index.js", "out")
	p.write("notes.txt", "no code")
	for n := range 5 {
		p.write("tools.js", fmt.Sprint("work fresh", n))
	}
	p.await(1, events.StopRequested)
	p.write("finish", "now")
	require.Equal(t, fmt.Sprint(first), c.finish().Result.Content[0].Text)
	c.awaitNews(1)
	require.Equal(t, []string{"work", "fresh4"}, c.tools())
	second, added := c.work()
	require.NotEqual(t, first, second)
	require.Contains(t, added, "tools.js has changed")
	c.leave()
	require.Equal(t, 2, p.starts())
}

func TestWatchKeepsTheSessionThroughABrokenBuild(t *testing.T) {
	for _, flags := range [][]string{{"--auto"}, {}} {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			p := newProject(t)
			c := p.connect(append(flags, "--watch", p.folder)...)
			c.tools()
			c.work()
			p.write("tools.js", "work\nbroken (")
			p.await(1, events.CooldownStarted)
			failure := c.call("work").failure()
			require.Contains(t, failure, "SyntaxError")
			require.Contains(t, failure, "tools.js:2")

			told := c.told
			p.write("tools.js", "work mended")
			c.awaitNews(told + 1)
			require.Contains(t, c.tools(), "mended")
			c.work()
			c.leave()
		})
	}
}

func TestWatchLeavesOutWhatTheServerWrites(t *testing.T) {
	p := newProject(t)
	p.write("generates", "yes")
	c := p.connect("--auto", "--watch", p.folder)
	c.tools()
	c.work()
	time.Sleep(2 * time.Second) // the first edit comes while the server is not at work
	for n := range 3 {
		p.write("tools.js", fmt.Sprint("work edit", n))
		c.awaitNews(n + 1)
		require.Contains(t, c.tools(), fmt.Sprint("edit", n))
		c.work()
	}
	c.leave()
	require.LessOrEqual(t, p.starts(), 6, "one for each edit, or two if its events come far apart")
}

func TestWatchRefusesWhatItCannotWatch(t *testing.T) {
	p := newProject(t)
	for n := range 2001 {
		require.NoError(t, os.Mkdir(filepath.Join(p.folder, fmt.Sprint(n)), 0o700))
	}
	for path, reason := range map[string]string{filepath.Join(p.folder, "src"): "does not exist", p.folder: "over 2000 folders"} {
		w := p.start(p.command("mcplc", p.words("--watch", path)...)).hangUp()
		w.exits(125)
		require.Contains(t, w.stderr.String(), reason)
	}
	require.NoDirExists(t, p.dir)
}
