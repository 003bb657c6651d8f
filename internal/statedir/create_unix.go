//go:build unix

package statedir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	groupWrites    = 0o020
	everyoneWrites = 0o002

	groupRemedy = "; or, as for Kubernetes' fsGroup, set " + TrustGroupVariable +
		"=1, which lets anyone in its group make mcplc kill your processes and run programs as you"
)

func create(dir string, trustGroup bool) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot create the state directory: %w; name another with --dir or MCPLC_DIR", err)
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	st, mode := info.Sys().(*syscall.Stat_t), info.Mode().Perm()
	own := int(st.Uid) == os.Geteuid()
	remedy := ""
	// A volume's root, or what a pod left under an earlier uid, is ours only through the group.
	if mode&(groupWrites|everyoneWrites) == groupWrites && (own || inGroup(int(st.Gid))) {
		if trustGroup {
			return nil
		}
		remedy = groupRemedy
	}
	if !own {
		fix := "name a private folder of your own with --dir or MCPLC_DIR"
		if unix.Access(dir, unix.W_OK) == nil {
			fix = "use a private subfolder, such as " + filepath.Join(dir, fmt.Sprint("mcplc-", os.Geteuid()))
		}
		return fmt.Errorf("state directory %s belongs to another user (uid %d); %s%s", dir, st.Uid, fix, remedy)
	}
	if mode&(groupWrites|everyoneWrites) != 0 {
		return fmt.Errorf("state directory %s can be written by other users; chmod 700 it, or use a private subfolder, such as %s%s",
			dir, filepath.Join(dir, "mcplc"), remedy)
	}
	return nil
}

func inGroup(gid int) bool {
	groups, _ := os.Getgroups() // then only the effective one counts
	return gid == os.Getegid() || slices.Contains(groups, gid)
}
