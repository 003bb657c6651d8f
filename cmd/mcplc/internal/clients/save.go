package clients

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/safefile"
)

// Save writes the change and returns the path of a backup of the file as it was.
// Backups hold secrets, so they are kept apart from the state directory.
func (c *Change) Save() (backup string, err error) {
	config, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("%s is unchanged: no folder for its backup: %w", c.File.Path, err)
	}
	backup, err = safefile.Replace(c.File.Path, c.File.doc, c.after.doc, filepath.Join(config, "mcplc", "backups"))
	if err != nil {
		return "", fmt.Errorf("%s is unchanged: %w", c.File.Path, err)
	}
	return backup, nil
}
