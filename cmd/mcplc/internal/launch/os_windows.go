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

// signalNumber knows one signal, because all that Windows can do is terminate.
func signalNumber(events.Signal) int { return int(syscall.SIGKILL) }
