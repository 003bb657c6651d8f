//go:build !linux

package leaks

import (
	"errors"

	"github.com/mcplc/mcplc/platform"
)

// ErrUnsupported says why no leak is ever listed on this system. It is nil on Linux.
var ErrUnsupported = errors.New("only on Linux can mcplc see whether a process's stdin has another end")

func abandoned(int, platform.Members) (string, error) { return "", ErrUnsupported }

// ours leaves it to the system, which hides the arguments of other users' processes. Here
// a match only leads to a figure for memory.
func ours(int) bool { return true }

func workDir(int) string { return "" }
