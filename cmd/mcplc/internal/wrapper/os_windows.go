package wrapper

import (
	"errors"
	"os/exec"
	"syscall"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
)

const canExec = false

// Exec fails, since Windows cannot replace a process.
func Exec(engine.Spec) error { return errors.ErrUnsupported }

// AsClientsRun expands a leading ~ in the command, as some clients do, and finds one in
// the working directory, as those on Node do and Go will not.
func AsClientsRun(words []string) []string {
	command := expandHome(words[0])
	if path, err := exec.LookPath(command); errors.Is(err, exec.ErrDot) {
		command = `.\` + path
	}
	return append([]string{command}, words[1:]...)
}

// signalNumber knows what Go makes of Windows's console events, and its one way to kill.
func signalNumber(signal events.Signal) int {
	switch signal {
	case events.SIGHUP:
		return int(syscall.SIGHUP)
	case events.SIGINT:
		return int(syscall.SIGINT)
	case events.SIGTERM:
		return int(syscall.SIGTERM)
	}
	return int(syscall.SIGKILL)
}
