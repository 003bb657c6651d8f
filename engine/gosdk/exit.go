package gosdk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
)

// ExitError is why a call failed when its server ended. The server may or may not
// have acted on the call, so it is never repeated. It matches [mcp.ErrConnectionClosed].
type ExitError struct {
	Exit engine.Exit

	fault error // why this package ended the server, if it did
}

// Error tells how the server ended, and the last lines of its stderr.
func (e *ExitError) Error() string {
	var message string
	switch exit := e.Exit; {
	case e.fault != nil:
		message = fmt.Sprintf("the server was stopped: %v", e.fault)
	case exit.Cause != "" && exit.Reason != "":
		message = fmt.Sprintf("the server was stopped (%s): %s", exit.Cause, exit.Reason)
	case exit.Cause != "":
		message = fmt.Sprintf("the server was stopped (%s)", exit.Cause)
	default:
		message = "the server " + text.DescribeExit(exit.Code, exit.Signal)
	}
	if e.Exit.Advice != "" {
		message += "; " + e.Exit.Advice
	}
	if words := text.LastLines(e.Exit.Stderr); words != "" {
		message += "; stderr: " + words
	}
	return message
}

func (e *ExitError) Unwrap() error { return mcp.ErrConnectionClosed }

// callsForRetry reports whether a start has failed for a reason that the next will not meet.
func callsForRetry(err error) bool {
	var ended *ExitError
	return errors.As(err, &ended) && ended.Exit.Retry
}

var (
	errStdinClosed  = errors.New("it closed its stdin and kept running")
	errStdoutClosed = errors.New("it closed its stdout and kept running")
)

// rejection is why a message was not written to a connection that is sound.
type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

// Is matches the error by which the SDK knows that. After any other it would fail the replies
// that the calls in flight still need.
func (rejection) Is(target error) bool {
	const rejectedByTransport = -32005
	wire, ok := target.(*jsonrpc.Error)
	return ok && wire.Code == rejectedByTransport
}

var unsent = rejection{unsentError{}}

// unsentError is why a call failed that came too late for its server.
type unsentError struct{}

func (unsentError) Error() string   { return "the server was stopped before the call was sent" }
func (unsentError) Unwrap() []error { return []error{engine.ErrStopped, mcp.ErrConnectionClosed} }

// exitWait is how long a server that has closed its stdin gets to exit. The engine has
// done that waiting before it ends a server's stdout.
const exitWait = 2 * time.Second

// explain turns a broken pipe into the server's end. One that outlasts the limit cannot
// be talked to any more, and is stopped for that fault.
func (c *conn) explain(limit time.Duration, fault error) error {
	stopping := wait.Within(limit, c.config.Server.Stopping())
	if !stopping {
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
