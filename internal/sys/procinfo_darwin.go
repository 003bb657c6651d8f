package sys

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ProcInfo makes libproc's only system call, and returns how many bytes it has filled.
func ProcInfo(call, pid, flavor, arg int, into []byte) (int, error) {
	//nolint:staticcheck // without cgo there is no other way in
	n, _, errno := unix.Syscall6(unix.SYS_PROC_INFO, uintptr(call), uintptr(pid), uintptr(flavor), uintptr(arg), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)))
	if errno != 0 {
		return 0, os.NewSyscallError("proc_info", errno)
	}
	return int(n), nil
}

// From sys/proc_info.h and sys/proc_info_private.h.
const (
	callPIDInfo, flavorListFDs              = 2, 1
	callPIDFDInfo, flavorSocket, flavorPipe = 3, 3, 6
	typeSocket, typePipe                    = 2, 6
	listEntrySize                           = 8
)

// DescriptorOf is zero for a descriptor that is closed, another user's, or another kind of file.
func DescriptorOf(pid, fd int) Descriptor {
	var pipe [pipeInfoSize]byte
	if _, err := ProcInfo(callPIDFDInfo, pid, flavorPipe, fd, pipe[:]); err == nil {
		return parsePipe(pipe)
	}
	var socket [socketInfoSize]byte
	_, _ = ProcInfo(callPIDFDInfo, pid, flavorSocket, fd, socket[:]) // which leaves zeros if it fails
	return parseSocket(socket)
}

// DescriptorsOf lists the pipes and sockets of a process. One that is gone has none.
func DescriptorsOf(pid int) ([]Descriptor, error) {
	for size := 256 * listEntrySize; ; size *= 4 {
		list := make([]byte, size)
		n, err := ProcInfo(callPIDInfo, pid, flavorListFDs, 0, list)
		switch {
		case errors.Is(err, unix.ESRCH):
			return nil, nil
		case err != nil:
			return nil, err
		case n == size:
			continue
		}
		var all []Descriptor
		for entry := range slices.Chunk(list[:n], listEntrySize) {
			if kind := binary.LittleEndian.Uint32(entry[4:]); kind == typeSocket || kind == typePipe {
				all = append(all, DescriptorOf(pid, int(binary.LittleEndian.Uint32(entry))))
			}
		}
		return all, nil
	}
}
