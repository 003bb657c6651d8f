package doctor

import (
	"runtime"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/platform"
)

// lack is something that a system may be unable to do, with what mcplc does instead.
type lack struct {
	applies bool
	message string
}

// lookAtSystem names the features that this system lacks, as docs/reference/platforms.md lists them.
// Leaks and the containment have lines of their own.
func (r *Report) lookAtSystem() {
	if _, err := platform.Place(); err != nil {
		r.find(Finding{Kind: System, Message: "mcplc cannot run servers here: " + err.Error(), Fix: "until that is mended, only --or-exec starts them, unprotected"})
	}
	const system = runtime.GOOS
	for _, l := range append(kernelLacks(),
		lack{system != "linux", "a daemon that other sessions use ends with the server that started it, unless --spare names it"},
		lack{system != "linux", "a kill for lack of memory is not told from any other"},
		lack{!catalogue.SeesThreads, "a call that wakes a lazy server does not wait until the server has taken in its roots"},
		lack{!catalogue.SeesPorts, "a server's ports cannot be seen, so a lazy server starts with its client and never goes dormant"},
		lack{system != "linux" && system != "darwin", "guard cannot see a process's stdin, so when you quit a host, an unwrapped server that does not exit stays too"},
		lack{system == "freebsd", "shared pages count for each process, so --max-memory is reached sooner"},
	) {
		if l.applies {
			r.note(Finding{Kind: System, Message: l.message})
		}
	}
}
