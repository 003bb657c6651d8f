package text

import (
	"cmp"
	"strconv"

	"github.com/mcplc/mcplc/events"
)

// These functions take the exit code and the signal as events hold them: with neither, nobody
// saw the status.

// ShortExit returns "status 3", "SIGKILL" or "status unknown".
func ShortExit(code *int, signal events.Signal) string {
	if code != nil && signal == "" {
		return "status " + strconv.Itoa(*code)
	}
	return cmp.Or(string(signal), "status unknown")
}

// DescribeExit returns words that follow a process's name, such as "exited with status 3".
func DescribeExit(code *int, signal events.Signal) string {
	switch {
	case signal != "":
		return "was killed by " + ShortExit(code, signal)
	case code != nil:
		return "exited with " + ShortExit(code, signal)
	}
	return "ended with a status that nobody saw"
}

// Killed reports whether a process died of SIGKILL, or exited as a launcher does whose child has.
func Killed(code *int, signal events.Signal) bool {
	return signal == events.SIGKILL || code != nil && *code == 128+9
}

// DescribeEnd is [DescribeExit], unless mcplc ended the server for a cause that its status does
// not tell. Reason is the words that came with the cause.
func DescribeEnd(code *int, signal events.Signal, cause events.Cause, reason string) string {
	switch {
	case cause == events.CauseRestart:
		return "was restarted"
	case cause.Failure() && reason != "":
		return "was stopped (" + reason + ")"
	}
	return DescribeExit(code, signal)
}

// PinAdvice tells what to do about a release that did not start, if an earlier one did. Otherwise it returns "".
func PinAdvice(p *events.Package) string {
	if p == nil || p.LastWorked == "" {
		return ""
	}
	return Plain("this is version " + p.Version + " of " + p.Name + ", and " + p.LastWorked + " is the last that worked; to pin that, write " +
		p.Name + "@" + p.LastWorked + " in the server's command")
}
