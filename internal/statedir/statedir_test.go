package statedir

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWindowsFindsAnExistingLog(t *testing.T) {
	home := t.TempDir()
	local, shared := filepath.Join(home, "App [Data]"), filepath.Join(home, ".local", "state", "mcplc")
	create := func(dir, name string) string {
		require.NoError(t, os.MkdirAll(dir, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		return dir
	}
	requireDir := func(want string) {
		t.Helper()
		require.Equal(t, want, existingLog(shared, local))
		if runtime.GOOS == "windows" {
			t.Setenv("MCPLC_DIR", "")
			t.Setenv("USERPROFILE", home)
			t.Setenv("LOCALAPPDATA", local)
			got, err := Resolve("")
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	}
	requireDir(shared)
	create(filepath.Join(local, "mcplc"), "mcplc.exe")
	create(filepath.Join(local, "Packages", "Other_abc", "LocalCache", "Local", "mcplc"), "events.db")
	requireDir(shared)
	requireDir(create(filepath.Join(local, "mcplc"), "events.db"))
	requireDir(create(filepath.Join(local, "Packages", "Claude_abc", "LocalCache", "Local", "mcplc"), "events.lock"))
	requireDir(create(shared, "events.db"))
}
