package clients

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/safefile"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
	"github.com/mcplc/mcplc/internal/statedir"
)

// ownFolders returns where backups are kept, and the records that hold the path of each
// file that was edited. Both are the user's, whatever the state directory: backups hold
// secrets, and the records must cover every --dir.
func ownFolders() (backups, records string, err error) {
	config, err := os.UserConfigDir()
	return filepath.Join(config, "mcplc", "backups"), filepath.Join(config, "mcplc", "edited"), err
}

// Save writes the change and returns the path of a backup of the file as it was.
func (c *Change) Save() (backup string, err error) {
	backups, records, err := ownFolders()
	if err != nil {
		return "", fmt.Errorf("%s is unchanged: no folder for its backup: %w", c.File.Path, err)
	}
	backup, err = safefile.Replace(c.File.Path, c.File.doc, c.after.doc, backups)
	if err != nil {
		return "", fmt.Errorf("%s is unchanged: %w", c.File.Path, err)
	}
	if target, err := safefile.Resolve(c.File.Path); err == nil {
		// Without this record, Edited still has the backup.
		_ = os.MkdirAll(records, 0o700)
		_ = statedir.WriteFile(filepath.Join(records, safefile.ID(target)), []byte(target))
	}
	return backup, nil
}

// Edited returns every file that mcplc has edited for this user, also those that are gone.
// The first release left only backups, whose names hold a hash of the path. Such a file is
// looked for in the known places; of each that is not found, the latest backup is returned.
func Edited() (paths, unplaced []string) {
	backups, records, err := ownFolders()
	if err != nil {
		return nil, nil // nor was there a place for a backup
	}
	latest := safefile.LatestBackups(backups)
	entries, _ := os.ReadDir(records) // nothing was edited yet
	for _, entry := range entries {
		if path, err := os.ReadFile(filepath.Join(records, entry.Name())); err == nil && safefile.ID(string(path)) == entry.Name() {
			paths = append(paths, string(path))
			delete(latest, entry.Name())
		}
	}
	if len(latest) > 0 {
		for _, path := range append(Installed(), filesOfClaudeProjects()...) {
			if target, err := safefile.Resolve(path); err == nil && latest[safefile.ID(target)] != "" {
				paths = append(paths, target)
				delete(latest, safefile.ID(target))
			}
		}
	}
	return paths, slices.Sorted(maps.Values(latest))
}

// filesOfClaudeProjects returns the files of any client in the folders where Claude Code was run.
func filesOfClaudeProjects() (files []string) {
	known := knownClients()
	for _, path := range clientNamed(known, "claude-code").user[0].files() {
		data, _ := read(path) // whoever loads it says what is wrong
		_, _ = syntax.Parse(path, data, func(keys []string) syntax.Keep {
			switch {
			case len(keys) == 0, len(keys) == 1 && keys[0] == "projects":
				return syntax.KeepSome
			case len(keys) == 2:
				for _, c := range known {
					files = append(files, c.projectFiles(keys[1])...)
				}
			}
			return syntax.KeepNone
		})
	}
	return files
}

// SplitMissing separates the paths at which there is no file from the others.
func SplitMissing(paths []string) (present, missing []string) {
	for _, path := range paths {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, path)
		} else {
			present = append(present, path)
		}
	}
	return present, missing
}
