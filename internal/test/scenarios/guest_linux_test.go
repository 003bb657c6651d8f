package scenarios

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"testing"
	"unsafe"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// shell stands in for the fixture, and most servers here do without a keeper, because
// hundreds of test binaries take too long to start.
func shell(name, script string) engine.Spec {
	return engine.Spec{Name: name, Command: "/bin/sh", Args: []string{"-c", script}}
}

func TestFailedHandshakesLeakNothing(t *testing.T) {
	t.Parallel()
	if !fixture.Alone(t) {
		return
	}
	r := rig.New(t)
	r.Options.Cooldown.Disabled = true
	kept := r.Open()
	r.Options.NoKeeper = true
	bare := r.Open()
	// With the collector off, no finalizer hides a descriptor that was left open.
	debug.SetGCPercent(-1)
	failHandshake := func(eng *engine.Engine, i int) {
		scripts := []string{"echo garbage; exec cat >/dev/null", "exit 1"}
		srv, err := eng.Spawn(r.Context(), shell("broken", scripts[i%2]))
		if assert.NoError(t, err) {
			err = fixture.NewClient(srv.Stdin(), srv.Stdout()).Initialize()
			assert.Error(t, err)
			assert.NoError(t, srv.Fail(r.Context(), err))
		}
	}
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(open)
	}
	failHandshake(kept, 0)
	failHandshake(bare, 1)
	fds, goroutines := descriptors(), runtime.NumGoroutine()

	together(10, func(worker int) {
		eng := bare
		if worker < 2 {
			eng = kept
		}
		for i := range 20 {
			failHandshake(eng, i)
		}
	})

	fixture.Eventually(func() bool {
		return descriptors() <= fds && runtime.NumGoroutine() <= goroutines && len(ourChildren()) == 0
	})
	assert.LessOrEqual(t, descriptors(), fds)
	assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
	assert.Empty(t, ourChildren())
	require.NoError(t, errors.Join(kept.Close(), bare.Close()))
	r.RequireSettled()
}

func TestShortLivedServersLeaveNoZombieAndStealNoStatus(t *testing.T) {
	t.Parallel()
	if !fixture.Alone(t) {
		return
	}
	ignore := goleak.IgnoreCurrent()
	r := rig.New(t)
	r.Options.Cooldown.Disabled = true
	kept := r.Open()
	r.Options.NoKeeper = true
	bare := r.Open()

	const workers, each = 10, 50
	together(workers, func(worker int) {
		eng := bare
		if worker == 0 {
			eng = kept
		}
		for i := range each {
			// The host's own child has exited, and is not waited for, while a server comes and goes.
			own := exec.Command("/bin/sh", "-c", "exit 200")
			if !assert.NoError(t, own.Start()) {
				return
			}
			ctx := r.Context()
			srv, err := eng.Spawn(ctx, shell(fmt.Sprint("brief ", worker), fmt.Sprint("exit ", i)))
			if assert.NoError(t, err) {
				exit, err := srv.Wait(ctx)
				assert.NoError(t, err)
				assert.Equal(t, &i, exit.Code)
			}
			assert.EqualError(t, own.Wait(), "exit status 200")
		}
	})
	r.Until("no child or zombie is left", func() bool { return len(ourChildren()) == 0 })

	require.NoError(t, errors.Join(kept.Close(), bare.Close()))
	assert.Len(t, r.Log().Only(events.Reaped), workers*each)
	goleak.VerifyNone(t, ignore)
}

func TestTheHostIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, _ := r.Spec(fixture.Daemon)
	srv := r.Spawn(r.Open(), spec)
	r.Greet(srv)
	var subreaper int32
	require.NoError(t, unix.Prctl(unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0, 0, 0))
	assert.Zero(t, subreaper)

	// A handler for SIGTERM would keep this host alive.
	o := r.Owner()
	spec, tree := r.Spec(fixture.Polite)
	require.NoError(t, o.Greet(o.MustSpawn(spec).ID))
	require.NoError(t, o.Process.Signal(syscall.SIGTERM))
	r.Until("the host has died", func() bool { return stateOf(o.Process.Pid) == "Z" })
	tree.AwaitGone()
}

// What a server inherits by accident, it holds open or keeps from working.
func TestAServerInheritsOnlyItsPipes(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		const script = `ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status`
		want, err := exec.Command("/bin/sh", "-c", script).Output()
		require.NoError(t, err)
		got, err := io.ReadAll(r.Spawn(r.Open(), shell("curious", script)).Stdout())
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got))
	})
}

func TestAnInteractiveShellCannotTakeTheHostsTerminal(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		master, terminal, err := pty.Open()
		if err != nil {
			t.Skip("no terminal can be made:", err)
		}
		defer master.Close()
		defer terminal.Close()
		host := exec.Command(fixture.Executable(), owner.Arg)
		host.ExtraFiles = []*os.File{terminal}
		host.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}
		o := owner.StartWith(t, host, r.Options)

		spec, tree := r.Spec(fixture.Polite)
		require.NoError(t, o.Greet(o.MustSpawn(inShell(`bash --norc -ic true </dev/null && exec "$@"`, spec)).ID))

		const ttyField, foregroundField = 4, 5
		assert.Equal(t, "0", statOf(tree.Find(fixture.Leader).PID)[ttyField], "the server has a terminal")
		assert.Equal(t, strconv.Itoa(o.Process.Pid), statOf(o.Process.Pid)[foregroundField])
		require.NoError(t, o.Close())
	})
}
