//go:build unix

package container

import (
	"os/exec"
	"syscall"
)

// confine gives the program a session of its own, where no Ctrl-C reaches it and it
// can ask for no password, and makes a timeout end its helpers, such as ssh, too.
func confine(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	dieWithCaller(cmd.SysProcAttr)
	cmd.Cancel = func() error {
		// The group's number is ours only until the program has been waited for.
		if err := cmd.Process.Signal(syscall.SIGSTOP); err != nil {
			return err
		}
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	}
}
