package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/wrapper"
	"github.com/mcplc/mcplc/internal/text"
)

// The exit statuses that every command shares.
const (
	statusFailure = 1 // a failure or a finding
	statusUsage   = 2 // a wrong call
)

// statusError ends the program with a status, after a message if it has a cause.
type statusError struct {
	status int
	cause  error
}

func (e *statusError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

func (e *statusError) Unwrap() error { return e.cause }

// errFinding ends a command that has already printed what it found.
var errFinding = &statusError{status: statusFailure}

// wrongCall marks an error as the caller's mistake. It should name the fix.
func wrongCall(err error) error { return &statusError{statusUsage, err} }

// exitAs ends a command that stands in for another, with that one's status or why it did not start.
func exitAs(status int, err error) error {
	if err != nil {
		return &statusError{wrapper.Status(err), err}
	}
	if status != 0 {
		return &statusError{status: status}
	}
	return nil
}

// markFailures gives every error a status: what a command itself returns is a
// failure unless it says otherwise, and cobra's own complaints are wrong calls.
func markFailures(cmd *cobra.Command) {
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		var bad *pflag.InvalidValueError
		if errors.As(err, &bad) && bad.GetFlag().Value.Type() == "duration" {
			err = fmt.Errorf("invalid argument %q for \"--%s\"; give a time with its unit, such as 30s or 10m", bad.GetValue(), bad.GetFlag().Name)
		} else {
			err = fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
		}
		if cmd.Name() == "run" {
			return wrapper.Refuse(wrongCall(err))
		}
		return wrongCall(err)
	})
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			if err != nil && !errors.As(err, new(*statusError)) {
				return &statusError{statusFailure, err}
			}
			return err
		}
	}
	for _, sub := range cmd.Commands() {
		markFailures(sub)
	}
}

// exitStatus prints err on one line and returns the status that goes with it.
func exitStatus(err error, stderr io.Writer) int {
	if err == nil {
		return 0
	}
	var marked *statusError
	if !errors.As(err, &marked) {
		complaint := strings.Join(strings.Fields(err.Error()), " ")
		marked = &statusError{statusUsage, fmt.Errorf("%s; see 'mcplc --help'", complaint)}
	}
	if marked.cause != nil {
		warn(stderr, marked.cause.Error())
	}
	return marked.status
}

// warn prints one line of mcplc's own.
func warn(stderr io.Writer, message string) {
	fmt.Fprintln(stderr, "mcplc:", text.Plain(strings.ReplaceAll(message, "\n", "; ")))
}
