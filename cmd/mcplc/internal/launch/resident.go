package launch

import (
	"runtime"
	"runtime/debug"
	"time"
)

// startUp is over once the tree's first, frequent samples are.
const startUp = 4 * time.Second

// Reside tunes the runtime for a process that runs once per server, all day, and is
// nearly always idle.
func Reside() {
	// Reading stdin occupies one processor. With no other, each reply would wait for the
	// runtime to take that back; with dozens, each would cost memory.
	runtime.GOMAXPROCS(2)
	// By default garbage is left to fill 4 MiB. Collecting any sooner would delay the start.
	time.AfterFunc(startUp, func() {
		debug.SetGCPercent(20)
		debug.FreeOSMemory()
	})
}
