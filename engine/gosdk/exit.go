package gosdk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/plain"
)

// ExitError is why a call failed when its server ended. The server may or may not
// have acted on the call, so it is never repeated. It matches [mcp.ErrConnectionClosed].
type ExitError struct {
	Exit engine.Exit

	fault error // why this package ended the server, if it did
}

// Error tells how the server ended, and the last lines of its stderr.
func (e *ExitError) Error() string {
	var text string
	switch exit := e.Exit; {
	case e.fault != nil:
		text = fmt.Sprintf("the server was stopped: %v", e.fault)
	case exit.Cause != "":
		text = fmt.Sprintf("the server was stopped (%s)", exit.Cause)
	case exit.Signal != "":
		text = fmt.Sprintf("the server was killed by %s", exit.Signal)
	case exit.Code != nil:
		text = fmt.Sprintf("the server exited with status %d", *exit.Code)
	default:
		text = "the server ended"
	}
	if words := lastWords(e.Exit.Stderr); words != "" {
		text += "; stderr: " + words
	}
	return text
}

func (e *ExitError) Unwrap() error { return mcp.ErrConnectionClosed }

// lastWords returns the end of stderr as one line. Indented lines are left out:
// as a rule they are a stack trace, which would crowd out its message.
func lastWords(stderr string) string {
	const maxLines, maxBytes = 3, 200
	var lines []string
	for line := range strings.Lines(stderr) {
		if text := strings.TrimSpace(line); len(text) > 1 && line[0] != ' ' && line[0] != '\t' {
			if len(text) > maxBytes {
				text = strings.ToValidUTF8(text[:maxBytes], "") + "..."
			}
			lines = append(lines, plain.Text(text))
		}
	}
	return strings.Join(lines[max(0, len(lines)-maxLines):], " | ")
}

var (
	errStdinClosed  = errors.New("it closed its stdin and kept running")
	errStdoutClosed = errors.New("it closed its stdout and kept running")
)

// unsentError is why a call failed that came too late for its server.
type unsentError struct{}

func (unsentError) Error() string   { return "the server was stopped before the call was sent" }
func (unsentError) Unwrap() []error { return []error{engine.ErrStopped, mcp.ErrConnectionClosed} }

// exitPatience is how long a server that has closed a pipe gets to exit.
const exitPatience = 2 * time.Second

// explain turns a broken pipe into the server's end. One that lives on cannot be
// talked to any more, and is stopped for that fault.
func (c *conn) explain(fault error) error {
	select {
	case <-c.config.Server.Stopping():
	case <-time.After(exitPatience):
		c.fail(fault)
	}
	return c.exitError()
}

// fail ends the server for a fault that calls in flight will be told.
func (c *conn) fail(fault error) {
	c.failure.CompareAndSwap(nil, &fault)
	_ = c.config.Server.Fail(context.Background(), fault) // Close reports survivors
}

// exitError waits for the end of a server that is stopping.
func (c *conn) exitError() error {
	exit, err := c.config.Server.Wait(context.Background())
	if err != nil {
		return fmt.Errorf("%w: %w", mcp.ErrConnectionClosed, err)
	}
	ended := &ExitError{Exit: exit}
	if fault := c.failure.Load(); fault != nil && exit.Cause.Failure() {
		ended.fault = *fault
	}
	return ended
}
