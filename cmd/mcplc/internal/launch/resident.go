package launch

import (
	"runtime"
	"runtime/debug"
	"time"

	"github.com/mcplc/mcplc/internal/pipes"
)

// startUp is over once the tree's first, frequent samples are.
const startUp = 4 * time.Second

// Reside tunes the runtime for a process that runs once per server, all day, and is
// nearly always idle.
func Reside() {
	pipes.Attend()
	// Each direction's read occupies a processor. With one, each message would wait for the
	// runtime to take it back; with dozens, each would cost memory.
	runtime.GOMAXPROCS(2)
	// By default garbage is left to fill 4 MiB. Collecting any sooner would delay the start.
	time.AfterFunc(startUp, func() {
		debug.SetGCPercent(20)
		debug.FreeOSMemory()
	})
}
