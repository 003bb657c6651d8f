package pipes

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// widened counts the pipes that this process has widened, which are to stay few.
var widened atomic.Int32

// widen enlarges a pipe, which spares a large message most of its context switches.
func widen(pipe *os.File) {
	const most = 16
	_ = control(pipe, func(fd int) { // it works as it is, too
		if size, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0); err == nil && size < Wide && widened.Add(1) <= most {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, Wide)
		}
	})
}

// halfClosed is the event of a socket whose peer has shut down its writing.
const halfClosed = unix.POLLRDHUP
