package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// OpenShared opens a file for reading, and lets others rename or remove it meanwhile.
func OpenShared(path string) (*os.File, error) { return open(path, tryShared) }

// open shares deletion, so that a holder can remove its file as on Unix.
func open(path string, m mode) (*os.File, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	var access, disposition uint32 = windows.GENERIC_READ, windows.OPEN_EXISTING
	if m != tryShared {
		access |= windows.GENERIC_WRITE
	}
	if m == tryExclusive {
		disposition = windows.OPEN_ALWAYS
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	h, err := windows.CreateFile(name, access, share, nil, disposition, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(h), path), nil
}

// region is one byte far past the end, because nobody else can read a locked range.
func region() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

func lock(f *os.File, m mode) error {
	flags := [...]uint32{
		tryShared:     windows.LOCKFILE_FAIL_IMMEDIATELY,
		tryExclusive:  windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY,
		waitExclusive: windows.LOCKFILE_EXCLUSIVE_LOCK,
	}[m]
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, region())
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLockHeld
	}
	return err
}

func unlock(f *os.File) error { return windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, region()) }

func fileID(f *os.File) (string, error) {
	var info windows.ByHandleFileInformation
	err := windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &info)
	return fmt.Sprint(info.VolumeSerialNumber, info.FileIndexHigh, info.FileIndexLow), err
}

// openBehind opens what a [BehindMark] locks. A directory cannot be locked here, so the mark, and
// no probe, creates an empty file.
func openBehind(dir string, m mode) (*os.File, error) {
	path := filepath.Join(dir, "behind.lock")
	if m == tryShared {
		return open(path, tryExclusive)
	}
	return open(path, tryShared)
}
