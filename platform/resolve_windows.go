package platform

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Resolve finds a command as [exec.Cmd] would: a bare name on the caller's PATH, and
// a relative path from dir, which is absolute. Either may lack its extension, if
// PATHEXT lists that.
func Resolve(command, dir string) (string, error) {
	if strings.ContainsAny(command, `\/`) && filepath.VolumeName(command) == "" {
		if os.IsPathSeparator(command[0]) {
			dir = filepath.VolumeName(dir) + `\`
		}
		command = filepath.Join(dir, command)
	}
	return exec.LookPath(command)
}
