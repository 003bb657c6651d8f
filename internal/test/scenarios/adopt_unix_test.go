//go:build unix

package scenarios

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestATrackedChildInTheHostsGroupIsSignalledAlone(t *testing.T) {
	t.Parallel()
	// Alone, because Track sees every child of its process.
	if !fixture.Alone(t) {
		return
	}
	// A signal to our group would otherwise hit the processes that run the tests.
	require.NoError(t, syscall.Setpgid(0, 0))
	hostSignals := make(chan os.Signal, 1)
	signal.Notify(hostSignals, syscall.SIGTERM, syscall.SIGCONT)
	r := rig.New(t)
	warnings := warningsOf(r)
	r.Bystander() // in the same group
	eng := r.Open()
	spec, tree := r.Spec(fixture.Launcher)
	child := exec.Command(spec.Command, spec.Args...)

	anyChild := engine.TrackOptions{Spec: engine.Spec{Name: "tracked"}, Match: func(int, []string) bool { return true }}
	servers, err := eng.Track(r.Context(), anyChild, func() error {
		err := child.Start()
		tree.Await(2)
		return err
	})
	require.NoError(t, err)
	require.Len(t, servers, 1)
	require.NoError(t, servers[0].Stop(r.Context()))

	assert.Empty(t, tree.Alive())
	assert.Empty(t, hostSignals)
	require.NoError(t, eng.Close())
	assert.Contains(t, warnings.String(), "group")
	var exit *exec.ExitError
	require.ErrorAs(t, child.Wait(), &exit, "the status is left to whoever started it")
	assert.ElementsMatch(t, []int{child.Process.Pid, tree.Find(fixture.Child).PID}, r.Log().Only(events.KillSent).PIDs())
}

func TestAnAdoptedChildIsRecoveredAfterACrash(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	host := exec.Command(fixture.Executable(), owner.Arg)
	host.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	o := owner.StartWith(t, host, r.Options)
	spec, tree := r.Spec(fixture.Launcher)
	_, err := o.Adopt(spec)
	require.NoError(t, err)
	tree.Await(2)

	other, otherTree := r.Spec(fixture.Stubborn)
	sibling := exec.Command(other.Command, other.Args...)
	sibling.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: o.Process.Pid}
	r.Start(sibling)
	otherTree.Await(1)
	o.Kill()
	require.Len(t, tree.Alive(), 2)

	r.Recover()

	assert.Empty(t, tree.Alive())
	r.AssertUntouched(otherTree.All()...)
	r.RequireSettled()
}
