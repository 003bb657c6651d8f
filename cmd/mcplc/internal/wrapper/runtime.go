package wrapper

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/mcplc/mcplc/internal/sys"
)

// spareThreads covers all that a wrapper can be blocked in at once: three streams, the
// log, signals, the poller and both processors.
const spareThreads = 10

// TuneRuntime tunes the runtime for a process that runs one server, all day, and is nearly
// always idle. It comes before the first start, which a dormant wrapper may never make.
var TuneRuntime = sync.OnceFunc(func() {
	sys.UseBlockingReads()
	// Each direction's read occupies a processor. With one, each message would wait for the
	// runtime to take it back; with dozens, each would cost memory.
	runtime.GOMAXPROCS(2)
	sys.ReserveThreads(spareThreads)
})

// fitRuntime comes before each start of a server, and after each end.
func fitRuntime(running bool) {
	if running {
		TuneRuntime()
		shrinkIfLarge()
	} else {
		shrinkSoon()
	}
}

// shrinkSoon gives back the memory that served a server which has gone to sleep. The heap is
// too small for the runtime ever to do that.
func shrinkSoon() { time.AfterFunc(time.Second, debug.FreeOSMemory) }

// shrinkIfLarge gives back what went into reading large ledgers. For small ones a collection
// would cost more memory than it frees.
var shrinkIfLarge = sync.OnceFunc(func() {
	const large = 2 << 20
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}} // ReadMemStats would itself cost 450 KiB
	metrics.Read(allocated)
	if allocated[0].Value.Uint64() > large {
		shrinkSoon()
	}
})
