//go:build unix

package keeper

import (
	"cmp"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A leader inherits what its owner has inherited, as if there were no keeper. So a keeper
// is started with only one descriptor of its own, and gets the rest through that.

// SendFiles gives a keeper the leader's stdin, stdout and stderr, and any inherited
// descriptor whose number the keeper's socket has taken. They come before the [Order].
func SendFiles(socket *os.File, stdio []*os.File) error {
	var fds []int
	for _, f := range stdio {
		fds = append(fds, int(f.Fd()))
	}
	if flags, err := unix.FcntlInt(socketFD, unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
		fds = append(fds, socketFD)
	}
	conn, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	// The socket is still empty, so this does not have to wait.
	closed := conn.Control(func(fd uintptr) { err = unix.Sendmsg(int(fd), []byte{0}, unix.UnixRights(fds...), nil, 0) })
	return cmp.Or(closed, os.NewSyscallError("sendmsg", err))
}

// receiveFiles returns the leader's descriptors from 0 up.
func receiveFiles() (files []*os.File, err error) {
	const size = 4 // of a descriptor in a control message
	control := make([]byte, unix.CmsgSpace((socketFD+1)*size))
	_, n, flags, _, err := unix.Recvmsg(socketFD, make([]byte, 1), control, 0)
	if err != nil || n == 0 || flags&unix.MSG_CTRUNC != 0 {
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(control[:n])
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
	for _, fd := range fds {
		unix.CloseOnExec(fd)
		files = append(files, os.NewFile(uintptr(fd), "passed"))
	}
	return files, err
}
