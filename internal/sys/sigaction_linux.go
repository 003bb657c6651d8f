package sys

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// action has room for the kernel's struct sigaction, which begins with the handler. All
// zeros is the default action.
type action [8]uintptr

func sigaction(sig syscall.Signal, set, get *action) bool {
	const maskSize = 8 // MIPS, whose struct differs too, refuses it
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), maskSize, 0, 0)
	return errno == 0
}

// SignalIgnored is [signal.Ignored], but also knows of the signals of job control.
func SignalIgnored(sig os.Signal) bool {
	const sigIgn = 1
	var now action
	return signal.Ignored(sig) || sigaction(sig.(syscall.Signal), nil, &now) && now[0] == sigIgn
}

// DefaultSignal gives a signal its default action until restore is called, if it can.
func DefaultSignal(sig syscall.Signal) (restore func(), ok bool) {
	var before action
	ok = sigaction(sig, &action{}, &before)
	if !ok {
		return func() {}, false
	}
	return func() { sigaction(sig, &before, nil) }, true
}
