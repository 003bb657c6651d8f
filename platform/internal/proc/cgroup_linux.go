package proc

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

const cgroupPrefix = "mcplc-"

// mountinfo is empty if it cannot be read.
func mountinfo() string { return string(readWhole("/proc/self/mountinfo")) }

// ownCgroup is the directory of the caller's cgroup (v2), if it may add children there.
var ownCgroup = sync.OnceValue(func() string {
	groups, _ := os.ReadFile("/proc/self/cgroup") // unreadable means none
	if _, err := os.Stat("/run/systemd/system"); err == nil && strings.Contains("\n"+string(groups), "\n0::/\n") {
		return "" // the root is systemd's alone
	}
	dir := findCgroup(string(groups), mountinfo())
	if dir == "" || unix.Access(dir, unix.W_OK) != nil || unix.Access(dir+"/cgroup.procs", unix.W_OK) != nil {
		return ""
	}
	return dir
})

func findCgroup(groups, mounts string) string {
	_, path, found := strings.Cut("\n"+groups, "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	if !found {
		return ""
	}
	return cgroupDir(path, mounts, func(kind, _ string) bool { return kind == "cgroup2" })
}

// cgroupDir returns where a cgroup's path shows, in the mounts of a type and options that match.
func cgroupDir(path, mounts string, matches func(kind, options string) bool) (dir string) {
	if strings.Contains(path, "/..") {
		return ""
	}
	covered := map[string]bool{} // a mount hides the earlier ones at its place
	for _, line := range slices.Backward(strings.Split(mounts, "\n")) {
		fields := strings.Fields(line)
		if len(fields) < 9 || covered[fields[4]] {
			continue
		}
		covered[fields[4]] = true
		if below, err := filepath.Rel(fields[3], path); err == nil && filepath.IsLocal(below) && matches(fields[len(fields)-3], fields[len(fields)-1]) {
			dir = filepath.Join(fields[4], below)
		}
	}
	return dir
}

// BoxName returns the path that an instance's cgroup would have, or "" if the caller
// can make none. It is recorded before it is made, so that no crash can lose it.
func BoxName(id events.InstanceID) string {
	if ownCgroup() == "" {
		return ""
	}
	return filepath.Join(ownCgroup(), cgroupPrefix+string(id))
}

// forkInBox makes the cgroup and starts the command straight inside it. If any of
// that fails it leaves no trace, and the caller starts the command without.
func forkInBox(c Command, attr *syscall.ProcAttr, box string) (pid int, ok bool) {
	if box == "" {
		return 0, false
	}
	if err := unix.Mkdir(box, 0o755); err != nil {
		return 0, false
	}
	fd, err := unix.Open(box, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		inside, sys := *attr, *attr.Sys
		inside.Sys, sys.UseCgroupFD, sys.CgroupFD = &sys, true, fd
		pid, err = syscall.ForkExec(c.Path, c.Args, &inside)
	}
	if err != nil {
		cgroup(box).Release()
	}
	return pid, err == nil
}

// cgroup is the path of an instance's cgroup.
type cgroup string

func (*linux) Box(name string) tree.Box {
	if !strings.HasPrefix(filepath.Base(name), cgroupPrefix) {
		return nil
	}
	var at unix.Statfs_t
	err := unix.Statfs(name, &at)
	if err != nil || at.Type != unix.CGROUP2_SUPER_MAGIC {
		return nil
	}
	return cgroup(name)
}

func (cgroup) Terms() (events.Proof, events.Evidence) {
	return events.ProofCgroup, events.EvidenceCgroup
}

// childCgroups lists the cgroups that a server made inside this one.
func (c cgroup) childCgroups() (children []cgroup) {
	var st unix.Stat_t
	if unix.Stat(string(c), &st) == nil && st.Nlink == 2 {
		return nil
	}
	entries, _ := os.ReadDir(string(c)) // it may be gone by now
	for _, entry := range entries {
		if entry.IsDir() {
			children = append(children, cgroup(filepath.Join(string(c), entry.Name())))
		}
	}
	return children
}

func (c cgroup) Members() ([]int, error) {
	list, err := os.ReadFile(string(c) + "/cgroup.procs")
	// A threaded cgroup has no list: its parent's has its processes.
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENODEV) && !errors.Is(err, unix.EOPNOTSUPP) {
		return nil, err
	}
	pids := numbers(strings.Fields(string(list)))
	for _, child := range c.childCgroups() {
		more, err := child.Members()
		if err != nil {
			return nil, err
		}
		pids = append(pids, more...)
	}
	return pids, nil
}

// Kill needs Linux 5.14.
func (c cgroup) Kill() error {
	f, err := os.OpenFile(string(c)+"/cgroup.kill", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString("1")
	return err
}

// OOM knows only where the parent cgroup hands down the memory controller.
func (c cgroup) OOM() bool { return numberAfter(string(c)+"/memory.events", "\noom_kill ", 0) > 0 }

// Release cannot remove a cgroup that spared processes live in; a later call does.
func (c cgroup) Release() {
	if err := unix.Rmdir(string(c)); err == nil {
		return
	}
	for _, child := range c.childCgroups() {
		child.Release()
	}
	_ = unix.Rmdir(string(c))
}
