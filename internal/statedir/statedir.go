// Package statedir finds the state directory, and has what processes need to share one: files
// that are replaced whole, locks that die with their holder, and a bell to wake a run's owner.
package statedir

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
)

// KeyFile holds the secret of a state directory, for keyed hashes. The first start creates it.
const KeyFile = "fingerprint.key"

// The variables by which a user declares something about the state directory.
const (
	TrustGroupVariable = "MCPLC_TRUST_GROUP"
	OwnDirVariable     = "MCPLC_OWN_DIR"
)

// Declared reports whether an option is set, or the variable that stands for it.
func Declared(option bool, variable string) (bool, error) {
	value := os.Getenv(variable)
	if option || value == "" {
		return option, nil
	}
	declared, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("%s is %q; give 1 or 0", variable, value)
	}
	return declared, nil
}

// Create makes a state directory for the caller alone, or checks that nobody else can write an
// existing one: whoever can write the log decides who is killed. With trustGroup, or its
// variable, the directory's group may. This is the only check of an owner or a mode in it.
func Create(dir string, trustGroup bool) error {
	trustGroup, err := Declared(trustGroup, TrustGroupVariable)
	if err != nil {
		return err
	}
	return create(dir, trustGroup)
}

// Resolve returns the absolute path of dir, else of MCPLC_DIR, else of the default.
// XDG_STATE_HOME is not read: most MCP clients strip it from a server's
// environment, which would split the history in two.
func Resolve(dir string) (string, error) {
	below := ".local/state/mcplc"
	dir = cmp.Or(dir, os.Getenv("MCPLC_DIR"))
	switch {
	case FromHome(dir):
		below = dir[1:] // no shell has seen a client's file, or expands --dir=~/x
	case dir != "":
		return filepath.Abs(dir)
	}
	home, err := os.UserHomeDir()
	path := filepath.Join(home, below)
	if local := os.Getenv("LOCALAPPDATA"); runtime.GOOS == "windows" && dir == "" {
		if err != nil && local != "" {
			return filepath.Abs(filepath.Join(local, "mcplc"))
		}
		path = existingLog(path, cmp.Or(local, filepath.Join(home, "AppData", "Local")))
	}
	if err != nil {
		return "", fmt.Errorf("no state directory: %w; name one with --dir or MCPLC_DIR", err)
	}
	return filepath.Abs(path)
}

// existingLog returns dir, unless it has no log and one lies below %LOCALAPPDATA%, the
// default of earlier versions on Windows. That is no longer the default because a
// folder that a packaged app's descendant creates there is really made in the package's
// own folder, where a terminal does not look. Such a copy comes first, and by its real
// path: inside the package it hides the other, so it is the only one that both can see.
func existingLog(dir, localAppData string) string {
	candidates := []string{dir}
	packaged, _ := fs.Glob(os.DirFS(localAppData), "Packages/Claude_*/LocalCache/Local/mcplc") // fails only for a bad pattern
	for _, name := range append(packaged, "mcplc") {
		candidates = append(candidates, filepath.Join(localAppData, name))
	}
	for _, candidate := range candidates {
		for _, name := range []string{"events.db", "events.lock"} { // the first is absent during a rotation
			if _, err := os.Stat(filepath.Join(candidate, name)); err == nil {
				return candidate
			}
		}
	}
	return dir
}

// FromHome reports whether dir begins with the ~ that stands for the home directory.
func FromHome(dir string) bool {
	return dir == "~" || len(dir) > 1 && dir[0] == '~' && os.IsPathSeparator(dir[1])
}
