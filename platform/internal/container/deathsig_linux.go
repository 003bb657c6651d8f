package container

import "syscall"

func dieWithCaller(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
