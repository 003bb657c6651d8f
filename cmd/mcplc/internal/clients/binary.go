package clients

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// OwnBinary returns the full path that this program was started by. Symlinks stay
// unresolved: a package manager points them at the next version.
func OwnBinary() (string, error) {
	resolved, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot find mcplc's own path: %w; name it with --binary", err)
	}
	if builtByGoRun(resolved) {
		return "", errors.New("this mcplc is a temporary file of 'go run'; install it with 'go install ./cmd/mcplc' and run that, or name an installed one with --binary")
	}
	called, err := exec.LookPath(os.Args[0])
	if err == nil {
		called, err = filepath.Abs(called)
	}
	if err == nil && len(Distinct([]string{resolved, called})) == 1 {
		return called, nil
	}
	return resolved, nil
}

// builtByGoRun knows the go command's work folder, and its cache wherever that is.
func builtByGoRun(path string) bool {
	return regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{2}/[0-9a-f]{64}-d)/[^/]+$`).MatchString(filepath.ToSlash(path))
}
