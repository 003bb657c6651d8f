package container

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// confine keeps the program from opening a console, and from the caller's Ctrl-C.
func confine(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
}
