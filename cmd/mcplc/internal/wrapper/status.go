package wrapper

import (
	"errors"
	"io/fs"
	"os/exec"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
)

// The exit statuses of a wrapper whose server did not start.
const (
	StatusTryLater   = 75
	StatusOwnFault   = 125
	StatusCannotExec = 126
	StatusNotFound   = 127
)

// ExitStatus returns what a shell would report of an exit.
func ExitStatus(code *int, signal events.Signal) int {
	switch {
	case signal != "":
		return 128 + signalNumber(signal)
	case code != nil:
		return *code
	}
	return StatusOwnFault
}

// Status returns the exit status that goes with an error of this package.
func Status(err error) int {
	switch {
	case errors.Is(err, engine.ErrStart) && (errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist)):
		return StatusNotFound
	case errors.Is(err, engine.ErrStart):
		return StatusCannotExec
	case errors.Is(err, engine.ErrCooldown), errors.Is(err, engine.ErrCap):
		return StatusTryLater
	}
	return StatusOwnFault
}
