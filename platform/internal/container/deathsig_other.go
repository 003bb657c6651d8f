//go:build unix && !linux

package container

import "syscall"

func dieWithCaller(*syscall.SysProcAttr) {}
