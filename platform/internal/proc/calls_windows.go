package proc

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// The calls that x/sys lacks.
var (
	kernel32              = windows.NewLazySystemDLL("kernel32.dll")
	procOpenJobObject     = kernel32.NewProc("OpenJobObjectW")
	procProcessMemoryInfo = kernel32.NewProc("K32GetProcessMemoryInfo")
	procPeekNamedPipe     = kernel32.NewProc("PeekNamedPipe")
)

func underWine() bool {
	return windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil
}

func openJobObject(name string, access uint32) (windows.Handle, error) {
	wide, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return 0, err
	}
	h, _, err := procOpenJobObject.Call(uintptr(access), 0, uintptr(unsafe.Pointer(wide)))
	if h == 0 {
		return 0, err
	}
	return windows.Handle(h), nil
}

// workingSet returns 0 if it cannot be read.
func workingSet(process windows.Handle) uint64 {
	var counters struct { // PROCESS_MEMORY_COUNTERS
		size, faults  uint32
		peak, current uintptr
		_             [6]uintptr
	}
	counters.size = uint32(unsafe.Sizeof(counters))
	_, _, _ = procProcessMemoryInfo.Call(uintptr(process), uintptr(unsafe.Pointer(&counters)), uintptr(counters.size))
	return uint64(counters.current)
}

// Footprint is the private working set. Windows 10 before 22H2 leaves it 0.
func (*nt) Footprint(pid int) uint64 {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return 0
	}
	defer closeHandle(process)
	var counters struct { // PROCESS_MEMORY_COUNTERS_EX2
		size, faults uint32
		_            [9]uintptr
		private      uintptr
		_            uint64
	}
	counters.size = uint32(unsafe.Sizeof(counters))
	_, _, _ = procProcessMemoryInfo.Call(uintptr(process), uintptr(unsafe.Pointer(&counters)), uintptr(counters.size))
	return uint64(counters.private)
}

// Unread returns how many bytes wait in a pipe, which is 0 once it is broken.
func Unread(pipe uintptr) int {
	var n uint32
	_, _, _ = procPeekNamedPipe.Call(pipe, 0, 0, 0, uintptr(unsafe.Pointer(&n)), 0)
	return int(n)
}

// query fills v with one class of information about a process.
func query[T any](process windows.Handle, class int32, v *T) error {
	return windows.NtQueryInformationProcess(process, class, unsafe.Pointer(v), uint32(unsafe.Sizeof(*v)), nil)
}

func closeHandle(h windows.Handle) { _ = windows.CloseHandle(h) } // fails only if it is not open
