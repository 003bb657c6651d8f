package npx

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform"
)

// Like a keeper, a helper is its owner's executable, and is recognised by its arguments and an
// inherited socket, never by the environment.
const (
	helperName = "mcplc-npx"
	workFlag   = "--mcplc-npx-work"
	detachFlag = "--mcplc-npx-detach"
	socketFD   = 3
)

// startHelper returns the socket to a new helper.
func startHelper(executable string, detach bool) (*os.File, error) {
	executable, err := platform.KeeperExecutable(executable)
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(pair[0], true) // cannot fail on a new socket
	ours, theirs := os.NewFile(uintptr(pair[0]), "helper"), os.NewFile(uintptr(pair[1]), "owner")
	defer theirs.Close()
	flag := workFlag
	if detach {
		flag = detachFlag
	}
	cmd := helperCommand(executable, flag, theirs)
	if err := cmd.Start(); err != nil {
		_ = ours.Close() // nothing was written
		return nil, err
	}
	go cmd.Wait() //nolint:errcheck // its answer tells how it went
	return ours, nil
}

func helperCommand(executable, flag string, socket *os.File) *exec.Cmd {
	cmd := exec.Command(executable, flag)
	cmd.Args[0], cmd.ExtraFiles, cmd.SysProcAttr = helperName, []*os.File{socket}, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// helperSocket returns the socket to the owner if this process is a helper, and otherwise nil.
func helperSocket() *os.File {
	if len(os.Args) != 2 || os.Args[0] != helperName || os.Args[1] != workFlag && os.Args[1] != detachFlag || !sys.IsSocket(socketFD) {
		return nil
	}
	if sys.SecureExec() {
		unix.Exit(1) // it would run any command for whoever started it
	}
	unix.CloseOnExec(socketFD)
	socket := os.NewFile(socketFD, "owner")
	if os.Args[1] == detachFlag {
		_ = helperCommand("/proc/self/exe", workFlag, socket).Start() // the owner notices that nobody answers
		unix.Exit(0)
	}
	_ = os.WriteFile("/proc/self/comm", []byte(helperName), 0) // or it is listed as "exe"
	return socket
}
