package statedir

import (
	"cmp"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// Rename is durable when it returns. It waits for virus scanners and indexers, which
// open every new file for a moment and do not let it be renamed meanwhile.
func Rename(from, to string) error {
	source, sourceErr := windows.UTF16PtrFromString(from)
	target, targetErr := windows.UTF16PtrFromString(to)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return err
	}
	for pause := time.Millisecond; ; pause *= 2 {
		err := windows.MoveFileEx(source, target, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
		if err == nil {
			return nil
		}
		inUse := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !inUse || pause > 300*time.Millisecond {
			return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
		}
		time.Sleep(pause)
	}
}

// SyncDir has nothing to do on Windows.
func SyncDir(string) error { return nil }
