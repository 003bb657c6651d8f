package main

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

const (
	discoverLine   = `{"jsonrpc":"2.0","id":"d","method":"server/discover"}` + "\n"
	initializeLine = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}` + "\n"
)

// inEachMode runs a test with each way of relaying.
func inEachMode(t *testing.T, test func(t *testing.T, s *runSite, mode string)) {
	t.Parallel()
	for _, mode := range []string{"--lazy=false", "--lazy", "--idle=1h", "--restart"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, newRunSite(t), mode)
		})
	}
}

func TestRunReconnectsOnceTheOldCopyLetsGo(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *runSite, mode string) {
		lock := fixture.Lock(filepath.Join(t.TempDir(), "lock"))
		old := s.run(patiently(), fixture.Deaf, lock).greeted().hangUp()
		holder := s.tree.Find(fixture.Leader)
		s.await(1, events.StopRequested)
		w := s.run([]string{mode}, fixture.Polite, lock)
		w.send(initializeLine)
		s.await(1, events.Exited)
		require.NoError(t, holder.Signal(os.Kill))
		reply, err := bufio.NewReader(w.stdout).ReadString('\n')
		require.NoError(t, err, &w.stderr)
		assert.Contains(t, reply, `"id":1,"result"`)
		assert.Equal(t, "hello", w.echo("hello"))
		w.hangUp().exits(0)
		_ = old.cmd.Wait()
		assert.Len(t, s.events(events.Spawned), 3)
		assert.Empty(t, s.events(events.CooldownStarted))
		assert.NotContains(t, w.stderr.String(), "mcplc:")
		story, err := s.command("mcplc", "explain", string(s.events(events.Exited)[0].Instance)).Output()
		require.NoError(t, err)
		assert.Contains(t, string(story), "tried once more")
		assert.NotContains(t, string(story), "crashed")
	})
}

func TestRunWakesAServerOnceTheOldCopyLetsGo(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	lock := fixture.Lock(filepath.Join(t.TempDir(), "lock"))
	w := s.run([]string{"--idle=100ms"}, fixture.Polite, lock).greeted()
	s.await(1, events.Reaped)
	old := s.run(patiently(), fixture.Deaf, lock).greeted().hangUp()
	holder := s.tree.Alive()[0]
	s.await(2, events.StopRequested)
	require.NoError(t, w.Begin("echo", "hello"))
	s.await(2, events.Exited)
	require.NoError(t, holder.Signal(os.Kill))
	reply, err := bufio.NewReader(w.stdout).ReadString('\n')
	require.NoError(t, err, &w.stderr)
	assert.Contains(t, reply, `"text":"hello"`)
	w.hangUp().exits(0)
	_ = old.cmd.Wait()
}

func TestRunWaitsForNoCopyThatIsNotInItsWay(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	lock := fixture.Lock(filepath.Join(t.TempDir(), "lock"))
	old := s.run(patiently(), fixture.Deaf, lock).greeted()
	holder := s.tree.Find(fixture.Leader)
	s.run(nil, fixture.Polite, lock).hangUp().exits(fixture.StatusLocked)
	assert.Len(t, s.events(events.Spawned), 2, "a copy in use is not waited for")

	old.hangUp()
	s.await(1, events.StopRequested)
	s.run(nil, fixture.Polite).greeted().hangUp().exits(0)
	require.True(t, holder.Alive())

	capped := s.run([]string{"--max=1"}, fixture.Polite)
	s.await(4, events.RunStarted)
	require.NoError(t, holder.Signal(os.Kill))
	capped.greeted().hangUp().exits(0)
	_ = old.cmd.Wait()
}

// hearsWhy plays a client that tries server/discover first.
func (w *runWrapper) hearsWhy(cause string) {
	w.t.Helper()
	replies := bufio.NewReader(w.stdout)
	for _, request := range []string{discoverLine, initializeLine} {
		w.send(request)
		reply, err := replies.ReadString('\n')
		require.NoError(w.t, err, &w.stderr)
		assert.Contains(w.t, reply, `"error":{"code":-32603,"message":"mcplc: `)
		assert.Contains(w.t, reply, cause)
		assert.NotContains(w.t, reply, "hunter2")
	}
}

func TestRunTellsTheClientWhyItHasNoServer(t *testing.T) {
	inEachMode(t, func(_ *testing.T, s *runSite, mode string) {
		w := s.start(s.command("mcplc", "run", mode, "no-such-program --token=hunter2hunter2"))
		w.hearsWhy("no-such-program")
		w.exits(127)

		w = s.run([]string{mode, "--max-cooldown=1ms"}, fixture.Polite, fixture.ExitAtOnce, fixture.Status(3), fixture.Stderr("bad key: password=hunter2hunter2"))
		w.hearsWhy("exited with status 3 before it answered; stderr: bad key")
		if mode == "--restart" {
			_ = w.hangUp().cmd.Wait()
		} else {
			w.exits(3)
		}
	})
}

func TestRunTellsTheClientOfARefusal(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	first := s.run(nil, fixture.Polite).greeted()
	for _, c := range []struct {
		flag, cause string
		status      int
	}{
		{"--max=1", "too many copies", 75},
		{"--dir=" + fixture.Executable(), "cannot use the log", 125},
		{"--idle=-1s", "--idle is -1s", 2},
		{"--nonsense", "unknown flag", 2},
	} {
		w := s.run([]string{c.flag}, fixture.Polite)
		w.hearsWhy(c.cause)
		w.exits(c.status)
	}
	first.hangUp().exits(0)
}

func TestRunAddsNothingWhereNoRequestWaits(t *testing.T) {
	t.Parallel()
	w := newRunSite(t).run(nil, fixture.Polite, fixture.ExitAtOnce, fixture.Status(3), fixture.Stdout("usage"))
	out, err := io.ReadAll(w.stdout)
	require.NoError(t, err)
	assert.Equal(t, "usage\n", string(out))
	w.exits(3)
}
