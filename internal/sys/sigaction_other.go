//go:build !linux

package sys

import (
	"os"
	"os/signal"
	"syscall"
)

// SignalIgnored is [signal.Ignored].
func SignalIgnored(sig os.Signal) bool { return signal.Ignored(sig) }

// DefaultSignal fails: only cgo could make the call here.
func DefaultSignal(syscall.Signal) (restore func(), ok bool) { return func() {}, false }
