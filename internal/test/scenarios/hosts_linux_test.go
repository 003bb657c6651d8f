package scenarios

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestTheKeeperWorksUnderGoRun(t *testing.T) {
	t.Parallel()
	rig.NeedGo(t)
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Daemon)
	goRun := exec.Command("go", slices.Concat([]string{"run", "-buildvcs=false", "./testdata/host", r.Options.Dir, spec.Command}, spec.Args)...)
	id := startHost(t, r, goRun)
	tree.Await(2)
	require.Equal(t, events.ContainedByKeeper, r.Await(id, events.Spawned).Containment)

	// The keeper's parent is the program, and go run deletes that when it has ended.
	host, err := os.FindProcess(parentOf(r.Keeper(id).Pid))
	require.NoError(t, err)
	require.Equal(t, goRun.Process.Pid, parentOf(host.Pid))
	require.NoError(t, host.Kill())
	tree.AwaitGone()
}

// Starting such a host again would not reach the keeper, but run the host a second time.
func TestAHostThatCannotBeStartedAgainDoesWithoutAKeeper(t *testing.T) {
	t.Parallel()
	rig.NeedGo(t)
	if os.Getenv("MCPLC_TEST_BUILDMODES") == "" {
		t.Skip("set MCPLC_TEST_BUILDMODES=1 to run this: it compiles the standard library twice more")
	}
	env, err := exec.Command("go", "env", "CGO_ENABLED", "CC").Output()
	require.NoError(t, err)
	cgo := strings.Fields(string(env))
	if _, err := exec.LookPath(cgo[1]); cgo[0] != "1" || err != nil {
		t.Skip("plugins and shared libraries need cgo and a C compiler")
	}
	for _, mode := range []string{"plugin", "c-shared"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			library, loader := filepath.Join(dir, "libgateway.so"), filepath.Join(dir, "loader")
			build(t, "go", "build", "-buildvcs=false", "-ldflags=-w", "-buildmode="+mode, "-o", library, "./testdata/host")
			if mode == "plugin" {
				build(t, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", loader, "./testdata/loader")
			} else {
				build(t, cgo[1], "-o", loader, "testdata/loader.c", "-ldl")
			}
			r := rig.New(t)
			spec, tree := r.Spec(fixture.Setsid)
			host := exec.Command(loader, slices.Concat([]string{r.Options.Dir, spec.Command}, spec.Args)...)
			starts := filepath.Join(dir, "starts")
			host.Env = append(os.Environ(), "LIBRARY="+library, "STARTS="+starts)
			id := startHost(t, r, host)
			tree.Await(2)

			assert.Equal(t, events.ContainedByNothing, r.Await(id, events.Spawned).Containment)
			started, err := os.ReadFile(starts)
			require.NoError(t, err)
			assert.Equal(t, "started\n", string(started))
			require.NoError(t, host.Process.Kill())
			_ = host.Wait()
			r.Recover()
			assert.Empty(t, tree.Alive())
		})
	}
}

func build(t *testing.T, tool string, args ...string) {
	t.Helper()
	out, err := exec.Command(tool, args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// startHost starts testdata/host in some guise, and returns the instance that it spawns.
func startHost(t *testing.T, r *rig.Rig, host *exec.Cmd) events.InstanceID {
	t.Helper()
	_, err := host.StdinPipe()
	require.NoError(t, err)
	stdout, err := host.StdoutPipe()
	require.NoError(t, err)
	host.Stderr = host.Stdout
	r.Start(host)
	var said []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); said = append(said, lines.Text()) {
		if id, ok := strings.CutPrefix(lines.Text(), "spawned "); ok {
			return events.InstanceID(id)
		}
	}
	t.Fatalf("the host ended: %q", said)
	return ""
}
