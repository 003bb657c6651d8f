package safefile

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type text string

func (t text) Reader() io.Reader { return strings.NewReader(string(t)) }

func setUp(t *testing.T) (path, backups string) {
	path = filepath.Join(t.TempDir(), "mcp.json")
	require.NoError(t, os.WriteFile(path, []byte("0"), 0o600))
	return path, filepath.Join(t.TempDir(), "backups")
}

func requireFile(t *testing.T, path, want string) {
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

func requireEntries(t *testing.T, dir string, want int) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, want)
}

func TestLinksAndPermissionsStay(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes, and symlinks need a privilege")
	}
	path, backups := setUp(t)
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(path, link))
	require.NoError(t, os.Chmod(path, 0o664))
	backup, err := Replace(link, text("0"), text("1"), backups)
	require.NoError(t, err)
	requireFile(t, path, "1")
	requireFile(t, backup, "0")
	for path, want := range map[string]os.FileMode{path: 0o664, backup: 0o600, backups: 0o700} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().Perm(), path)
	}
	require.NoError(t, os.Link(path, link+"2"))
	_, err = Replace(link, text("1"), text("2"), backups)
	require.ErrorContains(t, err, "hard link")
	requireFile(t, link, "1")
}

func TestAnotherWriterWins(t *testing.T) {
	path, backups := setUp(t)
	require.NoError(t, os.WriteFile(path, []byte("01"), 0o600))
	_, err := Replace(path, text("0"), text("1"), backups)
	require.ErrorIs(t, err, ErrChanged)
	_, err = Replace(path, text("012"), text("1"), backups)
	require.ErrorIs(t, err, ErrChanged)
	requireFile(t, path, "01")
	requireEntries(t, filepath.Dir(path), 1)
	requireEntries(t, backups, 0)
}

func TestNoBackupNoWrite(t *testing.T) {
	path, _ := setUp(t)
	_, err := Replace(path, text("0"), text("1"), filepath.Join(path, "below a file"))
	require.ErrorContains(t, err, "cannot keep a backup")
	requireFile(t, path, "0")
	requireEntries(t, filepath.Dir(path), 1)
}

func TestOldBackupsGoButTheFirstStays(t *testing.T) {
	path, backups := setUp(t)
	target, err := Resolve(path)
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(backups, 0o700))
	old := func(i int) string { return filepath.Join(backups, backupPrefix(target)+strconv.Itoa(1000+i)) }
	for i := range keptBackups {
		require.NoError(t, os.WriteFile(old(i), nil, 0o600))
	}
	backup, err := Replace(path, text("0"), text("1"), backups)
	require.NoError(t, err)
	requireEntries(t, backups, keptBackups)
	require.FileExists(t, backup)
	require.FileExists(t, old(0))
	require.NoFileExists(t, old(1))
}
