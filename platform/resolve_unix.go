//go:build unix

package platform

import (
	"os/exec"
	"path/filepath"
	"strings"
)

// Resolve finds a command as [exec.Cmd] would: a bare name on the caller's PATH, and
// a relative path from dir, which is absolute.
func Resolve(command, dir string) (string, error) {
	if strings.Contains(command, "/") && !filepath.IsAbs(command) {
		_, err := exec.LookPath(dir + "/" + command)
		return command, err
	}
	return exec.LookPath(command)
}
