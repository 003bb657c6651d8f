//go:build unix

package guard

import (
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
)

// releaseStreams leaves stdin and stdout to the host, so that its neighbours in a pipeline
// notice when it closes them.
func releaseStreams() {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return // then they notice when guard ends
	}
	defer null.Close()
	_, _ = unix.Dup2(int(null.Fd()), unix.Stdin), unix.Dup2(int(null.Fd()), unix.Stdout)
}

// DieOf ends this process by the signal that ended the host, and returns if it cannot. A status
// would not do: a shell leaves a loop only if Ctrl-C has killed the command in it.
func DieOf(name events.Signal) {
	sig := unix.SignalNum(string(name))
	_, fatal := sys.DefaultSignal(sig)
	if !fatal && (sig == unix.SIGHUP || sig == unix.SIGINT || sig == unix.SIGTERM) {
		signal.Reset(sig) // the Go runtime dies of these quietly
	} else if !fatal && sig != unix.SIGKILL {
		return
	}
	forbidCore() // it might replace the host's
	err := unix.Kill(os.Getpid(), sig)
	if err == nil {
		time.Sleep(time.Second) // another thread may be the one to take it
	}
}

// stopBy stops this process as the signal would have, had it not been caught.
func stopBy(sig unix.Signal) {
	restore, ok := sys.DefaultSignal(sig)
	defer restore()
	if !ok {
		sig = unix.SIGSTOP
	}
	err := unix.Kill(os.Getpid(), sig)
	if err == nil {
		time.Sleep(sameSignal) // for the same reason
	}
}
