// Package exitstatus words how a process ended. Its functions take the exit code and the
// signal as events hold them: with neither, nobody saw the status.
package exitstatus

import (
	"cmp"
	"strconv"

	"github.com/mcplc/mcplc/events"
)

// Short returns "status 3", "SIGKILL" or "status unknown".
func Short(code *int, signal events.Signal) string {
	if code != nil && signal == "" {
		return "status " + strconv.Itoa(*code)
	}
	return cmp.Or(string(signal), "status unknown")
}

// Describe returns words that follow a process's name, such as "exited with status 3".
func Describe(code *int, signal events.Signal) string {
	switch {
	case signal != "":
		return "was killed by " + Short(code, signal)
	case code != nil:
		return "exited with " + Short(code, signal)
	}
	return "ended with a status that nobody saw"
}
