//go:build !linux

package doctor

import (
	"os"
	"runtime"

	"github.com/mcplc/mcplc/platform"
)

func kernelLacks() []lack {
	self, _ := platform.Lookup(platform.Local(), os.Getpid()) // without it the note stands
	return []lack{{
		runtime.GOOS == "darwin" && self.ParentVersion == 0,
		"before macOS 15.4, a process does not tell who forked it, so a daemon escapes more easily",
	}}
}
