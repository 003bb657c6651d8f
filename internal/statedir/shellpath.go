package statedir

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// shellPathFile holds the PATH of the shell in which mcplc wrap last ran. A client that is started
// from a desktop often has a poorer one.
const shellPathFile = "shell.path"

// NoteShellPath keeps a PATH in a state directory that exists. It keeps the real folders, since a
// version manager's link may last only as long as its shell. The programs in them stay as they
// are: a virtual environment's python is a link that must not be followed.
func NoteShellPath(dir, list string) error {
	var folders []string
	for _, folder := range filepath.SplitList(list) {
		resolved, err := filepath.EvalSymlinks(folder)
		if err == nil && filepath.IsAbs(folder) && !slices.Contains(folders, resolved) {
			folders = append(folders, resolved)
		}
	}
	return WriteFile(filepath.Join(dir, shellPathFile), []byte(strings.Join(folders, string(os.PathListSeparator))))
}

// ShellPath returns those of the noted folders that still exist.
func ShellPath(dir string) []string {
	list, _ := os.ReadFile(filepath.Join(dir, shellPathFile)) // none may have been noted
	return slices.DeleteFunc(filepath.SplitList(strings.TrimSpace(string(list))), func(folder string) bool {
		info, err := os.Stat(folder)
		return err != nil || !info.IsDir() || !filepath.IsAbs(folder)
	})
}
