package statedir

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func requireOnly(t *testing.T, path, want string) {
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(got))
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestWriteLeavesOnePrivateFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, WriteFile(path, []byte("the first")))
	require.NoError(t, os.Chmod(path, 0o644))
	require.NoError(t, WriteFile(path, []byte("new")))
	requireOnly(t, path, "new")
	if runtime.GOOS != "windows" {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	}
}

func TestAFailedWriteChangesNothing(t *testing.T) {
	path, full := filepath.Join(t.TempDir(), "key"), errors.New("disk full")
	require.NoError(t, WriteFile(path, []byte("old")))
	require.ErrorIs(t, WriteFileFunc(path, func(temp *os.File) error {
		_, err := temp.WriteString("half")
		require.NoError(t, err)
		return full
	}), full)
	requireOnly(t, path, "old")
	require.ErrorIs(t, WriteFile(filepath.Join(path+"-missing", "key"), nil), os.ErrNotExist)
}
