package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/internal/text"
)

func TestRunLeavesNothingAfterAHangUp(t *testing.T) {
	t.Parallel()
	for _, shape := range fixture.Shapes() {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			w := s.run(nil, shape).greeted()
			assert.Equal(t, "hello", w.echo("hello"))
			w.hangUp().exits(0)
			assert.Empty(t, s.tree.Alive())
			assert.Equal(t, events.CauseClientClosed, s.events(events.StopRequested)[0].Cause)
			assert.Len(t, s.events(events.RunEnded), 1)
			assert.Empty(t, s.events(events.CooldownStarted))
		})
	}
}

func TestRunPassesOnTheServersStatusAndOutput(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	s.run(patiently(), fixture.Polite, fixture.Status(3)).greeted().hangUp().exits(3)

	w := s.run(nil, fixture.Grandchild, fixture.ExitAtOnce, fixture.Status(7), fixture.Stdout("not JSON"), fixture.Stderr("oh dear"))
	w.exits(7)
	out, err := io.ReadAll(w.stdout)
	require.NoError(t, err)
	assert.Equal(t, "not JSON\n", string(out))
	assert.Contains(t, w.stderr.String(), "oh dear\n")
	assert.Empty(t, s.tree.Alive())
}

func TestRunOverFiles(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	content := strings.Repeat("\x00\xff{\"a\":\r\n", 50_000) + "no line end"
	in, out := filepath.Join(t.TempDir(), "in"), filepath.Join(t.TempDir(), "out")
	require.NoError(t, os.WriteFile(in, []byte(content), 0o600))
	stdin, err := os.Open(in)
	require.NoError(t, err)
	defer stdin.Close()
	stdout, err := os.Create(out)
	require.NoError(t, err)
	defer stdout.Close()

	cmd := s.command("mcplc", s.words(patiently(), fixture.Polite, fixture.Cat)...)
	cmd.Stdin, cmd.Stdout = stdin, stdout
	s.start(cmd).exits(0)
	got, err := os.ReadFile(out)
	require.NoError(t, err)
	assert.True(t, content == string(got), "got %d bytes of %d", len(got), len(content))
}

func TestRunAnswersAPipedRequestWhateverTheGrace(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	for _, flags := range [][]string{{"--grace=1ms"}, {"--grace=1ms", "--restart"}} {
		cmd := s.command("mcplc", s.words(flags, fixture.Polite)...)
		cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}` + "\n")
		out, err := cmd.Output()
		require.NoError(t, err)
		assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"result":{}}`, string(out))
	}
	assert.Empty(t, s.events(events.CooldownStarted))
}

func TestRunStopsWhenTheClientStopsReading(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(nil, fixture.Deaf).greeted()
	require.NoError(t, w.stdout.Close())
	require.NoError(t, w.Begin("echo", "to nobody"))
	w.exits(0)
	assert.Empty(t, s.tree.Alive())
	assert.Len(t, s.events(events.RunEnded), 1)
}

func TestRunWorksWhileNobodyReadsStderr(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	unread, stderr, err := os.Pipe()
	require.NoError(t, err)
	defer unread.Close()
	defer stderr.Close()
	cmd := s.command("mcplc", s.words(nil, fixture.Stubborn, fixture.Spew(1<<20))...)
	cmd.Stderr = stderr
	s.start(cmd).greeted().hangUp().exits(0)
	assert.Empty(t, s.tree.Alive())
}

func TestRunSlowsAClientsRestartLoop(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	for i := range 3 {
		w := s.run(nil, fixture.Polite, fixture.ExitAfterHandshake).greeted()
		w.exits(0)
		if i == 2 {
			assert.Regexp(t, `^(mcplc: .*fixture.* after 2 failures in a row: .*; waiting\n)*$`, w.stderr.String())
		}
	}
	starts, ends := s.events(events.SpawnRequested), s.events(events.Exited)
	require.Len(t, starts, 3)
	assert.GreaterOrEqual(t, starts[1].Time.Sub(ends[0].Time), 750*time.Millisecond)
	assert.GreaterOrEqual(t, starts[2].Time.Sub(ends[1].Time), 1500*time.Millisecond)
}

func TestRunReportsALongCooldownOnlyIfAllowedOne(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	run := func(limit string) *runWrapper {
		return s.run([]string{"--or-exec", "--max-cooldown=" + limit}, fixture.Polite, fixture.ExitAtOnce, fixture.Status(3), fixture.Stderr("no key"))
	}
	run("1h").exits(3)
	tenth := s.events(events.CooldownStarted)[0]
	tenth.Failures, tenth.Duration, tenth.Until = 10, 9*time.Minute, tenth.Time.Add(9*time.Minute)
	logtest.Write(t, s.dir, tenth)

	w := run("1h")
	w.hearsWhy("no key; lift that with: mcplc cooldown clear")
	w.exits(75)
	assert.Regexp(t, `^mcplc: .* for \d+m.* 10 failures in a row: .*no key; .*\n$`, w.stderr.String())
	assert.Contains(t, w.stderr.String(), text.Command("mcplc", "cooldown", "clear", "--dir", s.dir, "--scope=", "fixture")+"\n")
	assert.Len(t, s.tree.All(), 1)
	run("10ms").exits(3)
}

func TestRunRefusesACopyOverTheCap(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	flags := []string{"--max=1", "--or-exec"}
	first := s.run(flags, fixture.Polite).greeted()
	second := s.run(flags, fixture.Polite)
	second.exits(75)
	assert.Regexp(t, `^mcplc: .*fixture.*\n$`, second.stderr.String())
	assert.Len(t, s.tree.All(), 1)
	first.hangUp().exits(0)
}

func TestRunStopsAServerThatIsNeverReady(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(patiently("--ready-timeout=50ms"), fixture.Polite, fixture.Mute, fixture.Status(4))
	w.exits(4)
	assert.Contains(t, w.stderr.String(), "did not reply within 50ms")
}
