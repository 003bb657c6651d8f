//go:build unix

package platform

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPrivateDirIsMadeForItsOwnerAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state", "mcplc")
	require.NoError(t, PrivateDir(dir))
	info, err := os.Stat(dir)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())

	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, PrivateDir(dir), "readers decide nothing")
}

func TestPrivateDirRefusesWhatOthersCanWrite(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(dir, link))
	for _, mode := range []os.FileMode{0o770, 0o702, 0o777 | os.ModeSticky} {
		require.NoError(t, os.Chmod(dir, mode))
		require.ErrorContains(t, PrivateDir(dir), "can be written by other users")
		require.ErrorContains(t, PrivateDir(link), "can be written by other users")
		require.NoError(t, PrivateDir(filepath.Join(dir, "mcplc")), "the suggested subfolder")
	}
}

func TestPrivateDirRefusesAnotherUsers(t *testing.T) {
	dir := t.TempDir()
	if err := os.Chown(dir, os.Geteuid()+1, -1); err != nil {
		t.Skipf("cannot give a directory away: %v", err)
	}
	require.ErrorContains(t, PrivateDir(dir), "belongs to another user")
}

func TestPrivateDirRefusesAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.ErrorContains(t, PrivateDir(file), "--dir")
}
