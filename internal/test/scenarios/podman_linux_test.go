package scenarios

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/platform"
)

const podmanSocket = "/run/podman.sock"

// podman is a real podman whose every file and process is the test's own.
type podman struct {
	t *testing.T
	// options reach its store directly, and not through a service.
	options []string
}

// privatePodman runs the test again in private namespaces. It returns nil unless this
// is that run.
func privatePodman(t *testing.T) *podman {
	for _, program := range []string{"podman", "crun"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not installed", program)
		}
	}
	if os.Geteuid() != 0 {
		t.Skip("a private podman needs root")
	}
	if !fixture.InNamespace(t) {
		return nil
	}
	for dir, kind := range map[string]string{"/run": "tmpfs", "/dev/shm": "tmpfs", "/var/lib": "tmpfs", "/sys/fs/cgroup": "cgroup2"} {
		// cgroup2 is refused where it is mounted already.
		if err := syscall.Mount(kind, dir, kind, 0, ""); err != nil && kind == "tmpfs" {
			t.Skipf("cannot mount %s: %v", dir, err)
		}
	}
	return &podman{t, strings.Fields("--root /run/store --runroot /run/state --storage-driver vfs " +
		"--cgroup-manager cgroupfs --events-backend none --runtime crun")}
}

func (p *podman) ask(request ...string) string {
	p.t.Helper()
	var complaint strings.Builder
	cmd := exec.Command("podman", slices.Concat(p.options, request)...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	require.NoError(p.t, err, complaint.String())
	return strings.TrimSpace(string(out))
}

// runArgs run a stubborn server, with no image: it borrows this machine's libraries.
func (p *podman) runArgs(flags ...string) []string {
	program, args := fixture.Command(fixture.Stubborn)
	run := append(strings.Fields("run --network none --cgroups disabled --ulimit nofile=1024:1024 --ulimit nproc=1024:1024"), flags...)
	for _, shared := range []string{program, "/usr", "/lib", "/lib64"} {
		if _, err := os.Stat(shared); err == nil {
			run = append(run, "-v", shared+":"+shared+":ro")
		}
	}
	root, err := os.MkdirTemp("/run", "root")
	require.NoError(p.t, err)
	return slices.Concat(run, []string{"--rootfs", root, program}, args)
}

// spec is a server in a container. With a service, the container is no descendant of
// the command, just as with Docker.
func (p *podman) spec(service bool) engine.Spec {
	spec := engine.Spec{Name: "boxed", Command: "podman", Args: p.runArgs("-i", "--rm", "--name=server")}
	if service {
		spec.Env = append(os.Environ(), "CONTAINER_HOST=unix://"+podmanSocket)
	} else {
		spec.Args = slices.Concat(p.options, spec.Args)
	}
	return spec
}

// serve starts the service, and returns what kills it.
func (p *podman) serve(r *rig.Rig) (kill func()) {
	cmd := exec.Command("podman", append(slices.Clone(p.options), "system", "service", "--time=0", "unix://"+podmanSocket)...)
	r.Start(cmd)
	r.Until("podman listens", func() bool {
		conn, err := net.Dial("unix", podmanSocket)
		return err == nil && conn.Close() == nil
	})
	return func() {
		require.NoError(p.t, cmd.Process.Kill())
		_ = cmd.Wait()
		require.NoError(p.t, os.Remove(podmanSocket))
	}
}

type container struct {
	id    string
	first platform.Info
}

func (p *podman) find(name string) container {
	id, number, _ := strings.Cut(p.ask("inspect", "--format={{.Id}} {{.State.Pid}}", name), " ")
	pid, err := strconv.Atoi(number)
	require.NoError(p.t, err)
	first, err := platform.Lookup(platform.Local(), pid)
	require.NoError(p.t, err)
	return container{id, first}
}

func (c container) runs() bool {
	now, err := platform.Reread(platform.Local(), c.first.Identity)
	return err == nil && !now.Ended
}

// bystander starts a container that has another instance's label.
func (p *podman) bystander() container {
	start := exec.Command("podman", slices.Concat(p.options, p.runArgs("-d", "--name=bystander", "--label=mcplc.instance=another"))...)
	if out, err := start.CombinedOutput(); err != nil {
		p.t.Skipf("podman cannot run a container here: %v: %s", err, out)
	}
	return p.find("bystander")
}

func (p *podman) requireOnly(c container) {
	p.t.Helper()
	require.Equal(p.t, c.id, p.ask("ps", "--all", "--quiet", "--no-trunc"))
	require.True(p.t, c.runs())
}
