package launch

import (
	"runtime"

	"github.com/mcplc/mcplc/internal/pipes"
)

// TuneRuntime tunes the runtime for a process that runs once per server, all day, and is
// nearly always idle.
func TuneRuntime() {
	pipes.UseBlockingReads()
	// Each direction's read occupies a processor. With one, each message would wait for the
	// runtime to take it back; with dozens, each would cost memory.
	runtime.GOMAXPROCS(2)
}
