//go:build unix

package scenarios

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// Whoever can write the log decides who is killed.
func TestOpenRefusesADirectoryThatOthersControl(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(dir string) error{
		"writable by all":       func(dir string) error { return os.Chmod(dir, 0o777) },
		"writable by its group": func(dir string) error { return os.Chmod(dir, 0o770) },
		"another user's":        func(dir string) error { return os.Chown(dir, os.Geteuid()+1, -1) },
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t)
			r.Recover()
			info, err := os.Stat(r.Options.Dir)
			require.NoError(t, err)
			require.Equal(t, fs.FileMode(0o700), info.Mode().Perm())
			if err := spoil(r.Options.Dir); err != nil {
				t.Skip("only root can give a directory away")
			}
			requireRefused(t, r)
		})
	}
}

func TestOpenRefusesADirectoryItCannotWrite(t *testing.T) {
	t.Parallel()
	if !fixture.NotRoot(t) {
		return
	}
	r := rig.New(t)
	r.Recover()
	require.NoError(t, exec.Command("chmod", "-R", "u-w", r.Options.Dir).Run())
	defer func() { assert.NoError(t, exec.Command("chmod", "-R", "u+w", r.Options.Dir).Run()) }()
	requireRefused(t, r)
}

func requireRefused(t *testing.T, r *rig.Rig) {
	t.Helper()
	before := contents(t, r.Options.Dir)
	_, err := engine.Open(r.Context(), r.Options)
	require.ErrorIs(t, err, engine.ErrLog)
	requireOneLine(t, err, r.Options.Dir)
	assert.True(t, maps.EqualFunc(before, contents(t, r.Options.Dir), bytes.Equal), "the directory changed")
}

func TestACommandThatMayNotBeRun(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		script := filepath.Join(t.TempDir(), "server.sh")
		require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\n"), 0o600))
		_, err := r.Open().Spawn(r.Context(), engine.Spec{Name: "script", Command: script})
		assert.ErrorIs(t, err, engine.ErrStart)
		assert.ErrorIs(t, err, fs.ErrPermission)
		requireOneLine(t, err, script)
	})
}
