package proc

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/platform/internal/tree"
)

func (*nt) Program(pid int) (p tree.Program) {
	process, err := open(pid, windows.PROCESS_QUERY_LIMITED_INFORMATION)
	if err != nil {
		return p
	}
	defer closeHandle(process)
	p.Path = imagePath(process)
	line, err := commandLine(process)
	if errors.Is(err, windows.STATUS_INVALID_INFO_CLASS) || errors.Is(err, windows.STATUS_NOT_IMPLEMENTED) {
		line = commandLineInMemory(pid)
	}
	p.Args, _ = windows.DecomposeCommandLine(line) // fails only on a NUL, where the text was cut
	return p
}

// imagePath returns "" if it cannot be read.
func imagePath(process windows.Handle) string {
	for _, size := range []uint32{windows.MAX_PATH, windows.MAX_LONG_PATH} {
		buf := make([]uint16, size)
		if err := windows.QueryFullProcessImageName(process, 0, &buf[0], &size); !errors.Is(err, windows.ERROR_INSUFFICIENT_BUFFER) {
			return windows.UTF16ToString(buf)
		}
	}
	return ""
}

func commandLine(process windows.Handle) (string, error) {
	var size uint32
	err := windows.NtQueryInformationProcess(process, windows.ProcessCommandLineInformation, nil, 0, &size)
	if !errors.Is(err, windows.STATUS_INFO_LENGTH_MISMATCH) {
		return "", err
	}
	buf := make([]uint64, size/8+2) // a counted string, then its text
	if err := windows.NtQueryInformationProcess(process, windows.ProcessCommandLineInformation, unsafe.Pointer(&buf[0]), size, nil); err != nil {
		return "", err
	}
	return text((*windows.NTUnicodeString)(unsafe.Pointer(&buf[0]))), nil
}

// commandLineInMemory serves where the system cannot be asked, as under Wine. It
// returns "" if the process cannot be read.
func commandLineInMemory(pid int) string {
	process, err := open(pid, windows.PROCESS_QUERY_LIMITED_INFORMATION|windows.PROCESS_VM_READ)
	if err != nil {
		return ""
	}
	defer closeHandle(process)
	// The other process's addresses are kept as numbers, out of the collector's sight.
	var basic struct{ _, peb, _, _, _, _ uintptr }
	var parameters uintptr
	var line struct {
		length, _ uint16
		address   uintptr
	}
	err = query(process, windows.ProcessBasicInformation, &basic)
	fetch := func(from uintptr, to unsafe.Pointer, size uintptr) {
		if err == nil {
			err = windows.ReadProcessMemory(process, from, (*byte)(to), size, nil)
		}
	}
	fetch(basic.peb+unsafe.Offsetof(windows.PEB{}.ProcessParameters), unsafe.Pointer(&parameters), unsafe.Sizeof(parameters))
	fetch(parameters+unsafe.Offsetof(windows.RTL_USER_PROCESS_PARAMETERS{}.CommandLine), unsafe.Pointer(&line), unsafe.Sizeof(line))
	buf := make([]uint16, line.length/2+1)
	fetch(line.address, unsafe.Pointer(&buf[0]), uintptr(line.length))
	if err != nil {
		return ""
	}
	return windows.UTF16ToString(buf)
}
