package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/projector"
)

// The errors to match with [errors.Is].
var (
	// ErrInvalid is a wrong option, spec or argument. Nothing was changed.
	ErrInvalid = errors.New("invalid argument")
	// ErrClosed is a call after Close.
	ErrClosed = errors.New("the engine is closed")
	// ErrLog is a state directory or log that cannot be used.
	ErrLog = errors.New("cannot use the log")

	// ErrStart is a command that could not start. It also matches its cause, such as
	// [os/exec.ErrNotFound], [io/fs.ErrNotExist] or [io/fs.ErrPermission].
	ErrStart = errors.New("cannot start")
	// ErrBadDir is a working directory that cannot be entered.
	ErrBadDir = errors.New("bad working directory")
	// ErrCooldown is a spawn during a cooldown. See [CooldownError].
	ErrCooldown = errors.New("cooling down")
	// ErrCap is a spawn beyond [Spec.Max].
	ErrCap = errors.New("too many copies")
	// ErrFull is a spawn beyond [Options.MaxServers] or [Options.MaxPerScope], when no server was idle.
	ErrFull = errors.New("too many servers")
	// ErrNotChild is an attempt to adopt what is no live child of this process.
	ErrNotChild = errors.New("not a child of this process")

	// ErrStopped is a write to a server that is being stopped, of which nothing was
	// sent, or a spawn that a shutdown overtook.
	ErrStopped = frames.ErrRefused
	// ErrOver is what [Standby.Next] returns once no process is to follow the last.
	ErrOver = errors.New("the server is over")
	// ErrSurvivors is a tree that could not be emptied. It stays in the orphans ledger
	// for the next reap.
	ErrSurvivors = errors.New("not fully ended")
)

// CooldownError is [ErrCooldown] with its details.
type CooldownError struct {
	Scope, Server string
	// Left is how long until the server may start.
	Left time.Duration
	// Failures counts the failures in a row, and Reason tells the last.
	Failures int
	Reason   string

	fingerprint events.Fingerprint
}

func (e *CooldownError) key() projector.CooldownKey {
	return projector.CooldownKey{Scope: e.Scope, Server: e.Server, Fingerprint: e.fingerprint}
}

func (e *CooldownError) Error() string {
	failures := "a failure"
	if e.Failures > 1 {
		failures = fmt.Sprintf("%d failures in a row", e.Failures)
	}
	left := text.Duration(max(e.Left.Round(100*time.Millisecond), 100*time.Millisecond))
	return fmt.Sprintf("%s is cooling down for %s after %s: %s", label(e.Scope, e.Server), left, failures, e.Reason)
}

// Unwrap returns [ErrCooldown].
func (*CooldownError) Unwrap() error { return ErrCooldown }

// label names a server in a message.
func label(scope, name string) string {
	if scope == "" {
		return fmt.Sprintf("server %q", name)
	}
	return fmt.Sprintf("server %q of scope %q", name, scope)
}

func survivorsError(scope, name, reason string) error {
	return fmt.Errorf("%s %w: %s", label(scope, name), ErrSurvivors, reason)
}

func logError(err error) error { return fmt.Errorf("%w: %w", ErrLog, err) }
