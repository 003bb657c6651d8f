package scenarios

import (
	"bytes"
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/store"
)

// unrunnable returns a file that passes for a program until it is started.
func unrunnable(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "garbage.exe")
	require.NoError(t, os.WriteFile(path, []byte("\x00not a program"), 0o700))
	return path
}

func requireOneLine(t *testing.T, err error, naming string) {
	t.Helper()
	require.ErrorContains(t, err, naming)
	require.NotContains(t, err.Error(), "\n")
}

func TestAnInvalidCallChangesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	eng := r.Open()
	good, tree := r.Spec(fixture.Polite)
	before := r.Log()

	for field, spoil := range map[string]func(*engine.Spec){
		"name":     func(s *engine.Spec) { s.Name = "" },
		"command":  func(s *engine.Spec) { s.Command = "" },
		"grace":    func(s *engine.Spec) { s.Grace = -1 },
		"ready":    func(s *engine.Spec) { s.ReadyTimeout = -1 },
		"idle":     func(s *engine.Spec) { s.IdleTimeout = -1 },
		"lifetime": func(s *engine.Spec) { s.MaxLifetime = -1 },
		"max":      func(s *engine.Spec) { s.Max = -1 },
		"glob":     func(s *engine.Spec) { s.Spare = []string{"["} },
	} {
		spec := good
		spoil(&spec)
		_, err := eng.Spawn(r.Context(), spec)
		require.ErrorIs(t, err, engine.ErrInvalid, field)
		assert.Contains(t, strings.ToLower(err.Error()), field)
	}
	for _, pid := range []int{os.Getpid(), os.Getppid(), 1<<31 - 1} {
		_, err := eng.Adopt(r.Context(), pid, engine.Spec{Name: "not ours"})
		assert.ErrorIs(t, err, engine.ErrNotChild, "pid %d", pid)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := eng.Spawn(cancelled, good)
	assert.ErrorIs(t, err, context.Canceled)

	require.NoError(t, eng.Close())
	assert.Equal(t, []events.Kind{events.RunEnded}, r.Log()[len(before):].Kinds())
	assert.Empty(t, tree.All())
}

func TestACallAfterCloseChangesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	eng := r.Open()
	require.NoError(t, eng.Close())
	before := r.Log()
	spec, tree := r.Spec(fixture.Polite)
	ctx := r.Context()

	_, err := eng.Spawn(ctx, spec)
	assert.ErrorIs(t, err, engine.ErrClosed)
	_, err = eng.Adopt(ctx, os.Getpid(), spec)
	assert.ErrorIs(t, err, engine.ErrClosed)
	_, err = eng.Reap(ctx, engine.ReapOptions{})
	assert.ErrorIs(t, err, engine.ErrClosed)
	assert.ErrorIs(t, eng.Shutdown(ctx), engine.ErrClosed)
	assert.ErrorIs(t, eng.ShutdownScope(ctx, "any"), engine.ErrClosed)
	assert.ErrorIs(t, eng.Go("late", func(context.Context) error { return nil }), engine.ErrClosed)
	assert.NoError(t, eng.Close())

	assert.Equal(t, before, r.Log())
	assert.Empty(t, tree.All())
}

func TestACommandThatCannotStart(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		eng := r.Open()
		good, tree := r.Spec(fixture.Polite)
		missing := filepath.Join(t.TempDir(), "missing")
		garbage := unrunnable(t)
		for name, c := range map[string]struct {
			command, dir string
			naming       string
			matches      []error
		}{
			"not on the PATH":     {"no-such-mcp-server", "", "no-such-mcp-server", []error{engine.ErrStart, exec.ErrNotFound}},
			"no such file":        {missing + ".exe", "", "missing", []error{engine.ErrStart}},
			"no program":          {garbage, "", "garbage", []error{engine.ErrStart}},
			"no such directory":   {good.Command, missing, "missing", []error{engine.ErrBadDir}},
			"a file as directory": {good.Command, garbage, "garbage", []error{engine.ErrBadDir}},
		} {
			_, err := eng.Spawn(r.Context(), engine.Spec{Name: name, Command: c.command, Args: good.Args, Dir: c.dir})
			requireOneLine(t, err, c.naming)
			for _, sentinel := range c.matches {
				assert.ErrorIs(t, err, sentinel, name)
			}
		}
		assert.Empty(t, tree.All())
		r.Greet(r.Spawn(eng, good))
		require.NoError(t, eng.Close())
		r.RequireSettled()
		assert.GreaterOrEqual(t, len(r.Log().Only(events.SpawnFailed)), 3)
	})
}

func TestOpenRefusesBadOptions(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "state")
	_, err := engine.Open(t.Context(), engine.Options{Dir: dir, Grace: -time.Second})
	require.ErrorIs(t, err, engine.ErrInvalid)
	assert.NoDirExists(t, dir)

	require.NoError(t, os.WriteFile(dir, []byte("notes"), 0o600))
	_, err = engine.Open(t.Context(), engine.Options{Dir: dir})
	require.ErrorIs(t, err, engine.ErrLog)
	requireOneLine(t, err, "state")
	assert.Equal(t, map[string][]byte{dir: []byte("notes")}, contents(t, dir))
}

func TestOpenRefusesANewerLog(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "state")
	logtest.WriteNewer(t, dir)
	db := filepath.Join(dir, "events.db")
	before := contents(t, db)

	_, err := engine.Open(t.Context(), engine.Options{Dir: dir})

	require.ErrorIs(t, err, engine.ErrLog)
	require.ErrorIs(t, err, store.ErrNewerFormat)
	requireOneLine(t, err, "format 2")
	assert.True(t, maps.EqualFunc(before, contents(t, db), bytes.Equal), "the log changed")
}
