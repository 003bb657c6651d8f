//go:build unix && !linux

package keeper

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/platform/internal/tree"
)

const waitAll = 0

// Executable names the running program's file, which may have been replaced since.
func Executable() (string, error) { return os.Executable() }

// Socketpair returns two connected sockets that are closed on exec.
func Socketpair() ([2]int, error) {
	// macOS has no SOCK_CLOEXEC, so no child may start until the flags are set.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(pair[0])
		unix.CloseOnExec(pair[1])
	}
	return pair, err
}

func adoptOrphans() error { return errors.ErrUnsupported }

// setTitle does nothing, because ps already shows the arguments.
func setTitle() {}

// secureExec has nothing to add to the ids where files carry no capabilities.
func secureExec() bool { return false }

// Only Linux has shared back ends, so there is no output to drain and no peer to ask.
type outputPipes struct{}

func holdOutput(_, _ *os.File) outputPipes { return outputPipes{} }

func (outputPipes) drain() {}

func newPeers() tree.Peers { return nil }
