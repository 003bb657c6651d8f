//go:build unix

package platform

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// PrivateDir creates a directory for the caller alone, or checks that an existing one
// is: whoever can write the log decides who is killed.
func PrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot create the state directory: %w; name another with --dir or MCPLC_DIR", err)
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if st, ok := info.Sys().(*syscall.Stat_t); ok && int(st.Uid) != os.Geteuid() {
		fix := "name a private folder of your own with --dir or MCPLC_DIR"
		if unix.Access(dir, unix.W_OK) == nil {
			fix = "use a private subfolder, such as " + filepath.Join(dir, fmt.Sprint("mcplc-", os.Geteuid()))
		}
		return fmt.Errorf("state directory %s belongs to another user (uid %d); %s", dir, st.Uid, fix)
	}
	if info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("state directory %s can be written by other users; chmod 700 it, or use a private subfolder, such as %s",
			dir, filepath.Join(dir, "mcplc"))
	}
	return nil
}
