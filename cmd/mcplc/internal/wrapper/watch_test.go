package wrapper

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/fsnotify/fsnotify"
	"github.com/stretchr/testify/require"
)

// watched returns the watcher of a new folder, and the one source file in that.
func watched(t *testing.T) (w *Watcher, file string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	file = filepath.Join(dir, "server.js")
	require.NoError(t, os.WriteFile(file, []byte("1"), 0o600))
	w, err = NewWatcher([]string{dir})
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.notify.Close() })
	return w, file
}

func TestABuildThatRemovesItsOutputFirstIsSeenToItsEnd(t *testing.T) {
	w, file := watched(t)
	require.NoError(t, os.Remove(file))
	first, err := w.firstEdit(nil)
	require.NoError(t, err)
	require.Equal(t, edit{file, false}, first)

	require.NoError(t, os.WriteFile(file, []byte("22"), 0o600))
	first, err = w.firstEdit(map[string]bool{file: true})
	require.NoError(t, err)
	require.Equal(t, edit{file, true}, first)
}

func TestAFolderWithADotInItsNameIsWatched(t *testing.T) {
	w, file := watched(t)
	folder := filepath.Join(filepath.Dir(file), "Notes.Tools")
	require.NoError(t, os.Mkdir(folder, 0o700))
	require.True(t, w.matters(fsnotify.Event{Name: folder, Op: fsnotify.Create}))
	_, err := w.firstEdit(nil)
	require.NoError(t, err)
	require.True(t, w.matters(fsnotify.Event{Name: folder, Op: fsnotify.Rename}))
	require.False(t, w.matters(fsnotify.Event{Name: file + ".swp", Op: fsnotify.Remove}))
}

func TestASourceThatIsALinkIsWatchedWhereItLeads(t *testing.T) {
	w, file := watched(t)
	outside, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	link, between, target := filepath.Join(filepath.Dir(file), "tools.js"), filepath.Join(outside, "current"), filepath.Join(outside, "built", "tools")
	_ = os.Symlink(between, link) // Wine reports success, and makes none
	if _, err := os.Readlink(link); err != nil {
		t.Skip("it needs links:", err)
	}
	require.NoError(t, os.Symlink(filepath.Join("built", "tools"), between))
	first, err := w.firstEdit(nil)
	require.NoError(t, err)
	require.Zero(t, first, "it leads to nothing yet")
	require.Contains(t, w.notify.WatchList(), outside)

	require.NoError(t, os.Mkdir(filepath.Dir(target), 0o700))
	require.NoError(t, os.WriteFile(target, []byte("1"), 0o600))
	first, err = w.firstEdit(nil)
	require.NoError(t, err)
	require.Equal(t, edit{link, false}, first)
	require.Contains(t, w.notify.WatchList(), filepath.Dir(target))
	require.True(t, w.matters(fsnotify.Event{Name: target, Op: fsnotify.Write}))
	require.True(t, w.matters(fsnotify.Event{Name: between, Op: fsnotify.Create}))

	require.NoError(t, os.WriteFile(target, []byte("22"), 0o600))
	first, err = w.firstEdit(map[string]bool{target: true})
	require.NoError(t, err)
	require.Equal(t, edit{link, true}, first)
}
