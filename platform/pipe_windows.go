package platform

import (
	"crypto/rand"
	"os"

	"golang.org/x/sys/windows"
)

const pipeSize = 64 << 10

// pipe makes a pipe to or from a child. Our end is asynchronous, so that a deadline or
// a Close interrupts it, which takes a named pipe. Theirs blocks, as programs expect.
// It has room for one client, so a stranger who came first would only make this fail.
func pipe(toChild bool) (ours *os.File, theirs windows.Handle, err error) {
	var direction, access uint32 = windows.PIPE_ACCESS_INBOUND, windows.GENERIC_WRITE | windows.FILE_READ_ATTRIBUTES
	if toChild {
		direction, access = windows.PIPE_ACCESS_OUTBOUND, windows.GENERIC_READ|windows.FILE_WRITE_ATTRIBUTES
	}
	name := windows.StringToUTF16Ptr(`\\.\pipe\mcplc-` + rand.Text())
	server, err := windows.CreateNamedPipe(name, direction|windows.FILE_FLAG_OVERLAPPED|windows.FILE_FLAG_FIRST_PIPE_INSTANCE,
		windows.PIPE_TYPE_BYTE|windows.PIPE_REJECT_REMOTE_CLIENTS, 1, pipeSize, pipeSize, 0, nil)
	if err != nil {
		return nil, 0, os.NewSyscallError("CreateNamedPipe", err)
	}
	theirs, err = windows.CreateFile(name, access, 0, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		_ = windows.CloseHandle(server) // nothing was written
		return nil, 0, os.NewSyscallError("open pipe", err)
	}
	return os.NewFile(uintptr(server), "pipe"), theirs, nil
}
