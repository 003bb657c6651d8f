package launch

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/mcplc/mcplc/events"
)

// Exec runs the server on this process's own handles and returns its status,
// which is as near as Windows comes to replacing a process.
func (l *Launcher) Exec() (status int, err error) {
	cmd := exec.Command(l.Spec.Command, l.Spec.Args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, cannotStart(err)
	}
	_ = cmd.Wait() // the status tells all
	return cmd.ProcessState.ExitCode(), nil
}

// signalNumber knows one signal, because all that Windows can do is terminate.
func signalNumber(events.Signal) int { return int(syscall.SIGKILL) }
