//go:build unix

package wrapper

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// AsClientsRun rewrites the command lines that execvp starts and Go does not,
// since clients on Node use execvp and wrapping must not break an entry: a program
// in a relative folder of PATH, one with no PATH at all, and a script without "#!".
func AsClientsRun(words []string) []string {
	words = slices.Clone(words)
	words[0] = expandHome(words[0])
	path, err := exec.LookPath(words[0])
	switch _, hasPath := os.LookupEnv("PATH"); {
	case errors.Is(err, exec.ErrDot):
		path = "./" + path
		words[0] = path
	case !hasPath && !strings.Contains(words[0], "/"):
		path = inDefaultPath(words[0])
		if path == "" {
			return words
		}
		words[0] = path
	case err != nil:
		return words // the start reports it
	}
	if isBareScript(path) {
		return append([]string{"/bin/sh", "--", path}, words[1:]...)
	}
	return words
}

func inDefaultPath(name string) string {
	for _, dir := range []string{"/bin/", "/usr/bin/"} {
		if path, err := exec.LookPath(dir + name); err == nil {
			return path
		}
	}
	return ""
}

// isBareScript reports whether a file is text that names no interpreter.
func isBareScript(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 256)
	n, _ := file.Read(head)
	return n > 0 && !bytes.HasPrefix(head, []byte("#!")) && !bytes.Contains(head[:n], []byte{0})
}
