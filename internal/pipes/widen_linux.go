package pipes

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// widened counts the pipes that widen has been tried on. The pages of all a user's pipes
// are rationed, and past the ration new ones come out tiny, so only a few are widened.
var widened atomic.Int32

// widen enlarges a pipe, which spares a large message most of its context switches.
func widen(pipe *os.File) {
	const most = 16
	if widened.Add(1) <= most {
		_ = control(pipe, func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, Wide) }) // it works as it is, too
	}
}
