package caller

import (
	"os"
	"slices"
	"strconv"
)

// tie is what a process above this one has to do with our stdin.
type tie uint8

const (
	unclear   tie = iota // nothing that can be seen, which is the rule outside Linux
	handsDown            // it is that process's stdin too
	feeds                // it is the client
)

func tieOf(pid int) tie {
	ours, err := os.Stdin.Stat()
	if err != nil {
		return unclear
	}
	if ours.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return feeds // with a terminal or a file, the parent is all the client there is
	}
	descriptors := "/proc/" + strconv.Itoa(pid) + "/fd/"
	// Reading the links, unlike a stat, cannot hang on somebody's network file.
	name, _ := os.Readlink("/proc/self/fd/0")
	theirs, err := os.Readlink(descriptors + "0")
	switch {
	case err != nil:
		return unclear
	case theirs == name:
		return handsDown
	case ours.Mode()&os.ModeSocket != 0, holds(descriptors, name):
		return feeds // a socket's other end is another file, but no shell sets one up
	}
	return unclear // as the shell of a pipeline
}

// holds reports whether a process has either end of a pipe open.
func holds(descriptors, pipe string) bool {
	dir, err := os.Open(descriptors)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // what was read will do
	// A client may have thousands, and ours is among its newest.
	for _, name := range slices.Backward(names) {
		if file, err := os.Readlink(descriptors + name); err == nil && file == pipe {
			return true
		}
	}
	return false
}
