//go:build unix

package wrapper

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
)

const canExec = true

// Exec replaces this process with the server. It returns only if that fails.
func Exec(spec engine.Spec) error {
	path, err := exec.LookPath(spec.Command)
	if err == nil {
		err = syscall.Exec(path, append([]string{spec.Command}, spec.Args...), os.Environ())
		err = &os.PathError{Op: "exec", Path: path, Err: err}
	}
	return fmt.Errorf("%w: %w", engine.ErrStart, err)
}

func signalNumber(signal events.Signal) int {
	if n, err := strconv.Atoi(strings.TrimPrefix(string(signal), "SIG")); err == nil {
		return n // a real-time signal has no name
	}
	return int(unix.SignalNum(string(signal)))
}
