package launch

import (
	"errors"
	"syscall"

	"github.com/mcplc/mcplc/events"
)

const canExec = false

// Exec is never called for, since Windows cannot replace a process.
func (l *Launcher) Exec() error { return errors.ErrUnsupported }

// AsClientsRun expands a leading ~ in the command, as some clients do.
func AsClientsRun(words []string) []string {
	return append([]string{expandHome(words[0])}, words[1:]...)
}

// signalNumber knows what Go makes of Windows's console events, and its one way to kill.
func signalNumber(signal events.Signal) int {
	switch signal {
	case events.SIGINT:
		return int(syscall.SIGINT)
	case events.SIGTERM:
		return int(syscall.SIGTERM)
	}
	return int(syscall.SIGKILL)
}
