//go:build !linux

package sigaction

import (
	"os"
	"os/signal"
	"syscall"
)

// Ignored is [signal.Ignored].
func Ignored(sig os.Signal) bool { return signal.Ignored(sig) }

// Default fails: only cgo could make the call here.
func Default(syscall.Signal) (restore func(), ok bool) { return func() {}, false }
