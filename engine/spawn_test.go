package engine_test

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestWrongCallsChangeNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	for _, spec := range []engine.Spec{
		{Command: "x"},
		{Name: "x"},
		{Name: "x", Command: "x", Grace: -1},
		{Name: "x", Command: "x", IdleTimeout: -1},
		{Name: "x", Command: "x", Max: -1},
		{Name: "x", Command: "x", Spare: []string{"["}},
		{Name: "x", Command: "x", Args: []string{"a\x00b"}},
	} {
		_, err := r.Spawn(t.Context(), spec)
		require.ErrorIs(t, err, engine.ErrInvalid, "%+v", spec)
	}
	for _, pid := range []int{-1, 0, 1, os.Getpid(), os.Getppid()} {
		_, err := r.Adopt(t.Context(), pid, engine.Spec{Name: "x"})
		require.ErrorIs(t, err, engine.ErrNotChild, pid)
	}
	require.ErrorIs(t, r.Go("", nil), engine.ErrInvalid)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Spawn(cancelled, engine.Spec{Name: "x", Command: "x"})
	require.ErrorIs(t, err, context.Canceled)
	_, err = engine.Open(t.Context(), engine.Options{Dir: r.dir, Grace: -1})
	require.ErrorIs(t, err, engine.ErrInvalid)
	require.Len(t, logtest.Events(t, r.dir), 1)
}

func TestEveryCallAfterCloseSaysSo(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	require.NoError(t, r.Close())
	ctx, spec := t.Context(), engine.Spec{Name: "x", Command: "x"}
	for name, err := range map[string]error{
		"Spawn":          errOf(r.Spawn(ctx, spec)),
		"Adopt":          errOf(r.Adopt(ctx, 1, spec)),
		"Track":          errOf(r.Track(ctx, engine.TrackOptions{Spec: spec, Match: acceptAll}, func() error { return nil })),
		"Reap":           errOf(r.Reap(ctx, engine.ReapOptions{})),
		"StopInstances":  errOf(r.StopInstances(ctx)),
		"ClearCooldowns": errOf(r.ClearCooldowns(ctx, engine.Filter{})),
		"Ledgers":        errOf(r.Ledgers(ctx)),
		"Shutdown":       r.Shutdown(ctx),
		"Go":             r.Go("x", func(context.Context) error { return nil }),
	} {
		require.ErrorIs(t, err, engine.ErrClosed, name)
	}
	_, open := <-r.Subscribe().Events()
	require.False(t, open)
	require.Len(t, logtest.Events(t, r.dir), 2)
}

func errOf[T any](_ T, err error) error { return err }

func TestAFailedStartNamesItsCauseAndClosesItsRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	junk := filepath.Join(t.TempDir(), "junk.exe")
	require.NoError(t, os.WriteFile(junk, []byte("\x00no program"), 0o700))

	_, err := r.Spawn(t.Context(), engine.Spec{Name: "missing", Command: "no-such-mcp-server"})
	require.ErrorIs(t, err, exec.ErrNotFound)
	_, err = r.Spawn(t.Context(), engine.Spec{Name: "lost", Command: fixture.Executable(), Dir: filepath.Join(r.dir, "nowhere")})
	require.ErrorIs(t, err, engine.ErrBadDir)
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = r.Spawn(t.Context(), engine.Spec{Name: "junk", Command: junk})
	require.ErrorIs(t, err, engine.ErrStart)

	require.Len(t, r.events(events.SpawnFailed), 3)
	ledgers, err := r.Ledgers(t.Context())
	require.NoError(t, err)
	require.Empty(t, ledgers.Active)
	require.Len(t, ledgers.Cooldowns, 3)
}

func TestACapHoldsAcrossEngines(t *testing.T) {
	t.Parallel()
	first := newRig(t, engine.Options{})
	second := newRig(t, engine.Options{Dir: first.dir})
	running := first.spawn(engine.Spec{Name: "one", Max: 1}, fixture.Polite)

	spec, _ := second.spec(engine.Spec{Name: "one", Max: 1}, fixture.Polite)
	_, err := second.Spawn(t.Context(), spec)
	require.ErrorIs(t, err, engine.ErrCap)
	second.spawn(engine.Spec{Name: "one", Scope: "other", Max: 1}, fixture.Polite)

	require.NoError(t, running.Stop(t.Context()))
	_, err = second.Spawn(t.Context(), spec)
	require.NoError(t, err)
}

func TestReplaceKeepsTheOldCopyIfTheNewCannotStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	old := r.spawn(engine.Spec{Name: "one"}, fixture.Polite)
	_, err := r.Spawn(t.Context(), engine.Spec{Name: "one", Command: "no-such-mcp-server", Replace: true})
	require.ErrorIs(t, err, engine.ErrStart)
	require.NoError(t, old.client.Initialize())
}

func TestAllowEnvPassesOnlyWhatItNames(t *testing.T) {
	t.Setenv("WANTED_COLOUR", "teal")
	t.Setenv("UNWANTED_COLOUR", "mauve")
	r := newRig(t, engine.Options{})
	for variable, want := range map[string]string{"WANTED_COLOUR": "teal\n", "UNWANTED_COLOUR": "\n", "GIVEN": "plum\n"} {
		s := r.spawn(engine.Spec{AllowEnv: []string{"WANTED_*"}, Env: []string{"GIVEN=plum"}}, fixture.Polite, fixture.StderrEnv(variable))
		require.NoError(t, s.client.Initialize())
		require.NoError(t, s.Stop(t.Context()))
		exit, err := s.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, exit.Stderr)
	}
}

func TestAMendedAllowEnvEndsTheCooldown(t *testing.T) {
	t.Setenv("NEEDED_COLOUR", "teal")
	r := newRig(t, engine.Options{Cooldown: longCooldowns})
	for _, spec := range []engine.Spec{
		{AllowEnv: []string{}},
		{},
		{AllowEnv: []string{"PATH"}},
		{AllowEnv: []string{"PATH", "NEEDED_*"}},
		{AllowEnv: []string{"PATH"}, Env: []string{"NEEDED_COLOUR=teal"}},
	} {
		spec.Name, spec.Command = "x", "no-such-mcp-server"
		require.NotErrorIs(t, errOf(r.Spawn(t.Context(), spec)), engine.ErrCooldown, "%+v", spec)
		require.ErrorIs(t, errOf(r.Spawn(t.Context(), spec)), engine.ErrCooldown)
	}
}

func TestUptimeResetsTheCountOfFailures(t *testing.T) {
	t.Parallel()
	service := filepath.Join(t.TempDir(), "up")
	failing := newRig(t, engine.Options{Cooldown: engine.CooldownPolicy{Base: time.Nanosecond, Stable: forever}})
	spec, _ := failing.spec(engine.Spec{}, fixture.Polite, fixture.Needs(service))
	for n := 1; n <= 3; n++ {
		require.True(t, fixture.Eventually(func() bool {
			srv, err := failing.Spawn(t.Context(), spec)
			return err == nil && errOf(srv.Wait(t.Context())) == nil
		}))
		require.Equal(t, n, failing.events(events.CooldownStarted)[n-1].Failures)
	}

	require.NoError(t, os.WriteFile(service, nil, 0o600))
	mended := newRig(t, engine.Options{Dir: failing.dir, Cooldown: engine.CooldownPolicy{Stable: time.Millisecond}})
	_, err := mended.Spawn(t.Context(), spec)
	require.NoError(t, err)
	logtest.Await(t, mended.dir, func(e events.Event) bool { return e.Kind == events.CooldownCleared })
}

func TestAHistorySizeIsRememberedForAll(t *testing.T) {
	t.Setenv("MCPLC_HISTORY", "1 GiB")
	r := newRig(t, engine.Options{})
	remembered, err := os.ReadFile(filepath.Join(r.dir, "history.size"))
	require.NoError(t, err)
	require.Equal(t, "1073741824\n", string(remembered))

	t.Setenv("MCPLC_HISTORY", "lots")
	_, err = engine.Open(t.Context(), engine.Options{Dir: r.dir})
	require.ErrorIs(t, err, engine.ErrInvalid)
}

func TestADormantServersCommandIsAbridgedAndHasNoSecret(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	args := append([]string{"--token", "h7Kd92LsQ0"}, make([]string, 4000)...)
	standby, err := r.Standby(engine.Spec{Name: "x", Command: "x", Args: args}, false)
	require.NoError(t, err)
	standby.Sleep()
	require.Eventually(t, func() bool { return len(r.events(events.Dormant)) > 0 }, time.Minute, 10*time.Millisecond)
	command := r.events(events.Dormant)[0].Command
	require.Len(t, command, 129)
	require.Equal(t, []string{"x", "--token", "[redacted]"}, command[:3])
}
