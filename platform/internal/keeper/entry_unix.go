//go:build unix

package keeper

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/internal/sys"
)

// socketFD is a keeper's end of the socket to its owner.
const socketFD = 3

func init() {
	if startedAs(KeepFlag) {
		// Not os.Exit, whose hooks belong to the host's tests and race detector.
		unix.Exit(keep(os.NewFile(socketFD, "owner")))
	}
}

// startedAs recognises a keeper by its arguments and its socket. The environment
// would not do: it is inherited by programs that are no keepers.
func startedAs(flag string) bool {
	if len(os.Args) != 2 || os.Args[0] != Name || os.Args[1] != flag || !sys.IsSocket(socketFD) {
		return false
	}
	if Privileged() {
		unix.Exit(1) // it would run any command for whoever started it
	}
	unix.CloseOnExec(socketFD)
	// Signals meant for the owner's group or for a whole service must not take the
	// keeper with them. They are caught, because ignoring them would be inherited.
	caught := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
		if sys.SignalIgnored(sig) {
			ignoredAtBirth = append(ignoredAtBirth, sig)
		}
		signal.Notify(caught, sig)
	}
	setTitle()
	return true
}

// Privileged reports whether this executable gained rights when it was started.
func Privileged() bool {
	return os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() || secureExec()
}
