package scenarios

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

const (
	dockerSocket = "/run/private-docker.sock"
	dockerData   = "/run/docker-data"
)

// docker is a real Docker engine whose every file, process, network and cgroup is the test's own.
type docker struct{ t *testing.T }

// privateDocker runs the test again in private namespaces. It returns nil unless this
// is that run.
func privateDocker(t *testing.T) *docker {
	root := os.Getenv("MCPLC_TEST_DOCKER")
	if root == "" {
		t.Skip("set MCPLC_TEST_DOCKER to the directory that Docker is installed or unpacked in, as .ci/run does")
	}
	if os.Geteuid() != 0 {
		t.Skip("a private Docker engine needs root")
	}
	rig.CLI(t) // built once, outside
	if !fixture.InNamespace(t) {
		return nil
	}
	for _, dir := range []string{"/run", "/opt"} {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"); err != nil {
			t.Skipf("cannot mount %s: %v", dir, err)
		}
	}
	t.Setenv("PATH", strings.Join([]string{filepath.Join(root, "usr/bin"), filepath.Join(root, "usr/sbin"), os.Getenv("PATH")}, ":"))
	t.Setenv("DOCKER_HOST", "unix://"+dockerSocket)
	t.Setenv("DOCKER_CONTEXT", "")
	t.Setenv("DOCKER_CONFIG", "/run/docker-config")
	require.NoError(t, os.MkdirAll("/run/docker-config/cli-plugins", 0o755))
	if compose, err := exec.LookPath("docker-compose"); err == nil {
		require.NoError(t, os.Symlink(compose, "/run/docker-config/cli-plugins/docker-compose"))
	}
	startDockerd(t)
	d := &docker{t}
	d.importImage("empty", 0)
	return d
}

func startDockerd(t *testing.T) {
	output, err := os.Create("/run/dockerd.log")
	require.NoError(t, err)
	defer output.Close()
	// The daemon writes to /etc and to what it takes for the root of all cgroups.
	cmd := exec.Command("unshare", "--mount", "--net", "--cgroup", "sh", "-ec", `
		mkdir /run/etc /run/etc-work
		mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work overlay /etc
		mount -t tmpfs tmpfs /sys/fs/cgroup
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		echo {} >/run/daemon.json
		exec dockerd --config-file /run/daemon.json --host "$DOCKER_HOST" --group root --data-root `+dockerData+` \
			--storage-driver vfs --exec-opt native.cgroupdriver=cgroupfs --iptables=false --ip-forward=false --bridge=none`)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(childCgroup(t).Fd())}
	if err := cmd.Start(); err != nil {
		t.Skipf("cannot start dockerd in a cgroup: %v", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	require.True(t, fixture.Eventually(func() bool {
		conn, err := net.Dial("unix", dockerSocket)
		return len(exited) > 0 || err == nil && conn.Close() == nil
	}))
	if exec.Command("docker", "info").Run() != nil {
		log, _ := os.ReadFile(output.Name())
		t.Skipf("dockerd does not run here: %s", log)
	}
}

// childCgroup makes a cgroup below this process's, and at the test's end kills what is in it.
func childCgroup(t *testing.T) *os.File {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	require.NoError(t, err)
	_, own, _ := strings.Cut(string(memberships), "0::")
	require.NoError(t, os.Mkdir("/run/cgroup", 0o700))
	if err := syscall.Mount("cgroup2", "/run/cgroup", "cgroup2", 0, ""); err != nil {
		t.Skipf("cannot mount cgroup2: %v", err)
	}
	dir, err := os.MkdirTemp(filepath.Join("/run/cgroup", strings.TrimSpace(own)), "mcplc-test-docker")
	if err != nil {
		t.Skipf("cannot make a cgroup: %v", err)
	}
	t.Cleanup(func() {
		assert.NoError(t, os.WriteFile(filepath.Join(dir, "cgroup.kill"), []byte("1"), 0))
		assert.True(t, fixture.Eventually(func() bool {
			_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
				if entry != nil && entry.IsDir() && os.Remove(path) == nil {
					return fs.SkipDir
				}
				return nil
			})
			_, err := os.Stat(dir)
			return err != nil
		}), "%s stays", dir)
	})
	f, err := os.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// importImage makes an image of empty files. The engine copies each for every container.
func (d *docker) importImage(name string, files int) {
	var image bytes.Buffer
	w := tar.NewWriter(&image)
	for i := range files + 1 {
		require.NoError(d.t, w.WriteHeader(&tar.Header{Name: fmt.Sprint("file", i), Mode: 0o644}))
	}
	require.NoError(d.t, w.Close())
	cmd := exec.Command("docker", "import", "-", name)
	cmd.Stdin = &image
	out, err := cmd.CombinedOutput()
	require.NoError(d.t, err, string(out))
}

func (d *docker) ask(request ...string) string {
	d.t.Helper()
	var complaint strings.Builder
	cmd := exec.Command("docker", request...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	require.NoError(d.t, err, complaint.String())
	return strings.TrimSpace(string(out))
}

// names lists all containers, running or not.
func (d *docker) names() []string {
	return slices.Sorted(strings.FieldsSeq(d.ask("ps", "--all", "--format={{.Names}}")))
}

// stubborn is the command of a stubborn server, and the volumes by which it borrows this
// machine's libraries.
func stubborn() (command, volumes []string) {
	program, args := fixture.Command(fixture.Stubborn)
	for _, shared := range []string{program, "/usr", "/lib", "/lib64"} {
		if _, err := os.Stat(shared); err == nil {
			volumes = append(volumes, shared+":"+shared+":ro")
		}
	}
	return append([]string{program}, args...), volumes
}

// dockerRun is the command line of a stubborn server in a container of that name.
func dockerRun(name, image string, flags ...string) []string {
	run := append([]string{"docker", "run", "--network=none", "--name=" + name}, flags...)
	command, volumes := stubborn()
	for _, volume := range volumes {
		run = append(run, "-v", volume)
	}
	return slices.Concat(run, []string{image}, command)
}
