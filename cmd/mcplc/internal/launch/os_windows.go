package launch

import (
	"errors"
	"syscall"

	"github.com/mcplc/mcplc/events"
)

const canExec = false

// Exec is never called for, since Windows cannot replace a process.
func (l *Launcher) Exec() error { return errors.ErrUnsupported }

// signalNumber knows one signal, because all that Windows can do is terminate.
func signalNumber(events.Signal) int { return int(syscall.SIGKILL) }
