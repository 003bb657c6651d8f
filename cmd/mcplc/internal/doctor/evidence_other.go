//go:build !linux

package doctor

import (
	"errors"

	"github.com/mcplc/mcplc/platform"
)

// errUnsupported says why no leak is ever listed on this system. It is nil on Linux.
var errUnsupported = errors.New("only on Linux can mcplc see whether a process's stdin has another end")

func abandonedEvidence(int, platform.Members) (string, error) { return "", errUnsupported }

// ownedByUser leaves it to the system, which hides the arguments of other users' processes. Here
// a match only leads to a figure for memory.
func ownedByUser(int) bool { return true }

func workDir(int) string { return "" }
