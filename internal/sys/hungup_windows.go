package sys

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// HungUp reports whether the writer of a pipe has closed it, however much is unread.
func HungUp(f *os.File) bool {
	const filePipeLocalInformation, stateField, connected = 24, 8, 3
	var info [10]uint32
	var status windows.IO_STATUS_BLOCK
	err := windows.NtQueryInformationFile(windows.Handle(f.Fd()), &status, (*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)), filePipeLocalInformation)
	return err == nil && info[stateField] != connected
}
