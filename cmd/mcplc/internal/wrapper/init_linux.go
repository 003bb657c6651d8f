package wrapper

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// IsInit reports whether this is the first process of a container.
func IsInit() bool { return os.Getpid() == 1 }

// Init runs this same command again as a child, passes signals on to it, and
// returns its status. The first process inherits every orphan and must wait for
// any child; in a process of its own it cannot take a status that the engine needs.
func Init() (status int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, fmt.Errorf("cannot find mcplc's own executable; is /proc mounted? %w", err)
	}
	signals, ended := make(chan os.Signal, 8), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	signal.Notify(ended, syscall.SIGCHLD)
	child, err := syscall.ForkExec(self, os.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return 0, fmt.Errorf("cannot start mcplc below the container's first process: %w", err)
	}
	_ = os.Stdout.Close() // or the client would not see the server close it
	for {
		select {
		case sig := <-signals:
			// Only this loop waits for the child, so the pid is still the child's.
			_ = syscall.Kill(child, sig.(syscall.Signal))
		case <-ended:
			status, found := collect(child)
			if found {
				return status, nil
			}
		}
	}
}

// collect waits for all children that have ended, or until it finds the one.
func collect(child int) (status int, found bool) {
	for {
		var ws syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &ws, syscall.WNOHANG, nil)
		if pid <= 0 {
			return 0, false
		}
		if pid == child && ws.Signaled() {
			return 128 + int(ws.Signal()), true
		}
		if pid == child {
			return ws.ExitStatus(), true
		}
	}
}
