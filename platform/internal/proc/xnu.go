package proc

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/platform/internal/tree"
)

// What macOS's kernel returns is parsed here, where every system can test it.

// parseProcArgs parses kern.procargs2: the number of arguments, the program's path
// padded to eight bytes, then the arguments and the environment, each ended by a NUL.
func parseProcArgs(raw []byte) (program tree.Program, env []string) {
	if len(raw) < 4 {
		return tree.Program{}, nil
	}
	path, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	// Any NUL beyond the padding is an empty argument. To skip it would pass off a
	// variable, perhaps a secret, as the last argument.
	for n := len(path) + 1; n%8 != 0; n++ {
		rest = strings.TrimPrefix(rest, "\x00")
	}
	words := strings.Split(rest, "\x00")
	words = words[:len(words)-1] // what no NUL ends was cut short
	count := min(uint32(len(words)), binary.LittleEndian.Uint32(raw))
	args, env := words[:count:count], words[count:]
	// A program that sets its title blanks the rest of its arguments.
	for len(args) > 0 && args[len(args)-1] == "" {
		args = args[:len(args)-1]
	}
	return tree.Program{Path: path, Args: args}, slices.DeleteFunc(env, func(entry string) bool { return entry == "" })
}

const taskInfoSize = 96

// parseTaskInfo parses struct proc_taskinfo, which begins with the virtual and resident
// sizes and the user and system times. Those are in ticks: nanoseconds only on Intel.
func parseTaskInfo(raw [taskInfoSize]byte, hertz uint64) (memory uint64, cpu time.Duration) {
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(raw[8*i:]) }
	if hertz != 0 {
		cpu = time.Duration(float64(field(2)+field(3)) / float64(hertz) * float64(time.Second))
	}
	return field(1), cpu
}
