package wrapper

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/mcplc/mcplc/events"
)

// CatchSignals catches, for the rest of the process's life, the signals with which
// clients end a server. It also turns a write to a closed stdout or stderr into
// an error. Nothing is set to be ignored, since the server would inherit that.
func CatchSignals() <-chan events.Signal {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	names := map[os.Signal]events.Signal{syscall.SIGTERM: events.SIGTERM, os.Interrupt: events.SIGINT}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		names[syscall.SIGHUP] = events.SIGHUP
	}
	caught, named := make(chan os.Signal, 8), make(chan events.Signal)
	for sig := range names {
		signal.Notify(caught, sig)
	}
	go func() {
		for sig := range caught {
			named <- names[sig]
		}
	}()
	return named
}
