// Package statedir finds the state directory.
package statedir

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// KeyFile holds the secret of a state directory, for keyed hashes. The first start creates it.
const KeyFile = "fingerprint.key"

// Resolve returns the absolute path of dir, else of MCPLC_DIR, else of the default.
// XDG_STATE_HOME is not read: most MCP clients strip it from a server's
// environment, which would split the history in two.
func Resolve(dir string) (string, error) {
	home, below := os.UserHomeDir, ".local/state/mcplc"
	switch dir = cmp.Or(dir, os.Getenv("MCPLC_DIR")); {
	case FromHome(dir):
		below = dir[1:] // no shell has seen a client's file, or expands --dir=~/x
	case dir != "":
		return filepath.Abs(dir)
	case runtime.GOOS == "windows":
		home, below = os.UserCacheDir, "mcplc" // %LOCALAPPDATA%
	}
	base, err := home()
	if err != nil {
		return "", fmt.Errorf("no state directory: %w; name one with --dir or MCPLC_DIR", err)
	}
	return filepath.Abs(filepath.Join(base, below))
}

// FromHome reports whether dir begins with the ~ that stands for the home directory.
func FromHome(dir string) bool {
	return dir == "~" || len(dir) > 1 && dir[0] == '~' && os.IsPathSeparator(dir[1])
}
