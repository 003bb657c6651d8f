package npx

import (
	"strconv"
	"strings"
)

// Failure is an exit of npx with a status other than 0.
type Failure struct {
	Message, Stderr string
	Status          int
	// Final is set if the command as it is written would only fail in the same way.
	Final bool
}

func (f *Failure) Error() string { return f.Message }

// fromRegistry reports whether the registry lacks the package, refuses it or cannot be reached.
// Any other failure, such as that of an install script, may come of how npx was asked.
func (f *Failure) fromRegistry() bool {
	for line := range strings.Lines(f.Stderr) {
		words := strings.Fields(line)
		if len(words) != 4 || words[0] != "npm" || words[2] != "code" {
			continue
		}
		switch words[3] {
		case "E401", "E403", "E404", "ETARGET", "ENOVERSIONS", "ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "ENETUNREACH", "EHOSTUNREACH", "ETIMEDOUT":
			return true
		}
	}
	return false
}

// launch returns a start that ends as npx did, so that the client, the log and the cooldown have
// what they would have had from a second try.
func (f *Failure) launch() *Launch {
	said := "mcplc: npx could not install the package, and said:\n" + strings.TrimSpace(f.Stderr)
	return &Launch{Command: []string{"/bin/sh", "-c", `printf '%s\n' "$1" >&2; exit "$2"`, "sh", said, strconv.Itoa(f.Status)}, Failed: true}
}
