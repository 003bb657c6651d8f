package sys

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// blocking is a pipe that one goroutine at a time reads by blocking its thread.
type blocking struct {
	wideningPipe
	reader atomic.Int64 // the thread that is in Read, or 0
}

// makeBlocking replaces f with a copy that the poller does not know, if it can.
func makeBlocking(f *os.File) Pipe {
	var blocked unix.Sigset_t
	err := unix.PthreadSigmask(unix.SIG_BLOCK, nil, &blocked)
	if err != nil || blocked.Val[0]>>(unix.SIGURG-1)&1 != 0 {
		return WrapPipe(f) // nothing could call a read off
	}
	fd := -1
	controlErr := control(f, func(own int) { fd, err = unix.FcntlInt(uintptr(own), unix.F_DUPFD_CLOEXEC, 0) })
	if controlErr != nil || err != nil {
		return WrapPipe(f)
	}
	_ = f.Close()                   // nothing was written
	_ = unix.SetNonblock(fd, false) // else the poller takes it on, which works too
	return &blocking{wideningPipe: wideningPipe{File: os.NewFile(uintptr(fd), f.Name())}}
}

func (a *blocking) Read(p []byte) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	a.reader.Store(int64(unix.Gettid()))
	defer a.reader.Store(0)
	n, err := a.wideningPipe.Read(p)
	if errors.Is(err, unix.EAGAIN) {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

// Interrupt has the kernel restart a blocked read, which then finds that it may not
// block. The runtime takes SIGURG for its own, and tolerates one too many.
func (a *blocking) Interrupt() {
	_ = control(a.File, func(fd int) { _ = unix.SetNonblock(fd, true) }) // fails if it is closed
	if thread := a.reader.Load(); thread != 0 {
		_ = unix.Tgkill(os.Getpid(), int(thread), unix.SIGURG) // it may have finished
	}
}

func (a *blocking) Close() error {
	a.Interrupt()
	return a.File.Close()
}

// widened counts the pipes that this process has widened, which are to stay few.
var widened atomic.Int32

// widen enlarges a pipe, which spares a large message most of its context switches.
func widen(pipe *os.File) {
	const most = 16
	_ = control(pipe, func(fd int) { // it works as it is, too
		size, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
		if err != nil || size >= WidePipe {
			return
		}
		count := widened.Add(1)
		if count <= most {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, WidePipe)
		}
	})
}

// halfClosed is the event of a socket whose peer has shut down its writing.
const halfClosed = unix.POLLRDHUP
