package scenarios

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

// A limit of one does to a process what a server does that has used up the limit.
func TestAWrapperAndAKeeperNeedNoNewThread(t *testing.T) {
	t.Parallel()
	cli := rig.CLI(t)
	if !fixture.NotRoot(t) { // whom no such limit binds
		return
	}
	for _, ending := range []string{"closed", "killed"} {
		t.Run(ending, func(t *testing.T) {
			r := rig.New(t)
			spec, tree := r.Spec(fixture.Daemon)
			wrapper := exec.Command(cli, append([]string{"run", "--dir", r.Options.Dir, "--grace=100ms", "--", spec.Command}, spec.Args...)...)
			stdin, err := wrapper.StdinPipe()
			require.NoError(t, err)
			stdout, err := wrapper.StdoutPipe()
			require.NoError(t, err)
			r.Start(wrapper)
			client := fixture.NewClient(stdin, stdout)
			require.NoError(t, client.Initialize())
			keeper := r.Keeper(logtest.Await(t, r.Options.Dir, func(e events.Event) bool { return e.Kind == events.Spawned }).Instance)

			for pid, least := range map[int]int{wrapper.Process.Pid: 11, keeper.Pid: 8} {
				require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: 1, Max: 1}, nil))
				// Whether one more is needed is up to chance, but not whether there are some to spare.
				threads, err := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task")
				require.NoError(t, err)
				assert.GreaterOrEqual(t, len(threads), least)
			}
			_, err = client.Call("echo", "hello")
			require.NoError(t, err)
			if ending == "closed" {
				require.NoError(t, stdin.Close())
				require.NoError(t, wrapper.Wait())
			} else {
				require.NoError(t, wrapper.Process.Kill())
			}
			tree.AwaitGone()
		})
	}
}
