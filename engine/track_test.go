package engine_test

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/platform"
)

func acceptAll(int, []string) bool { return true }

// startChild starts a server as another library would. The tree kills what is left.
func startChild(t *testing.T, shape fixture.Shape, extra ...string) (*exec.Cmd, *fixture.Tree) {
	var cmd *exec.Cmd
	t.Cleanup(func() { _ = cmd.Wait() })
	tree := fixture.NewTree(t)
	command, args := tree.Command(shape)
	cmd = exec.Command(command, append(append(args, "--"), extra...)...)
	assert.NoError(t, cmd.Start())
	return cmd, tree
}

// These tests are not parallel: they accept every child that appears in the process.

func TestTrackAdoptsOnlyNewChildrenThatAreServers(t *testing.T) {
	r := newRig(t, engine.Options{})
	bare := newRig(t, engine.Options{NoKeeper: true})
	_, earlier := startChild(t, fixture.Deaf)
	earlier.Await(1)
	var wanted *exec.Cmd
	var tree *fixture.Tree
	left := []*fixture.Tree{earlier}
	handshake := errors.New("the handshake failed")
	adopted, err := r.Track(t.Context(), engine.TrackOptions{
		Spec:  engine.Spec{Name: "theirs", Scope: "tracked"},
		Match: func(_ int, args []string) bool { return args[len(args)-1] != "unmatched" },
	}, func() error {
		var thread sync.WaitGroup
		thread.Go(func() {
			runtime.LockOSThread()
			wanted, tree = startChild(t, fixture.Launcher)
		})
		thread.Wait()
		tree.Await(fixture.Launcher.Size())
		for _, arg := range []string{"unmatched", "-Dorg.eclipse.equinox.launcher=x", "tui_gateway.slash_worker"} {
			_, other := startChild(t, fixture.Deaf, arg)
			other.Await(1)
			left = append(left, other)
		}
		zombie, _ := startChild(t, fixture.Polite, "zombie")
		if p, err := platform.Lookup(platform.Local(), zombie.Process.Pid); err == nil {
			require.NoError(t, platform.Await(t.Context(), p.Identity))
		}
		left = append(left, r.spawn(engine.Spec{}, fixture.Polite).Tree, bare.spawn(engine.Spec{}, fixture.Polite).Tree)
		return handshake
	})
	require.ErrorIs(t, err, handshake)
	require.Len(t, adopted, 1)
	require.Equal(t, wanted.Process.Pid, adopted[0].PID())
	_, err = r.Adopt(t.Context(), wanted.Process.Pid, engine.Spec{Name: "again"})
	require.ErrorIs(t, err, engine.ErrInvalid)

	require.NoError(t, r.ShutdownScope(t.Context(), "tracked"))
	require.Empty(t, tree.Alive())
	require.ErrorAs(t, wanted.Wait(), new(*exec.ExitError), "the status is left to who started it")
	for _, other := range left {
		require.Len(t, other.Alive(), 1)
	}
}

func TestTrackTakesAnotherSkipList(t *testing.T) {
	r := newRig(t, engine.Options{})
	var worker *exec.Cmd
	adopted, err := r.Track(t.Context(), engine.TrackOptions{Spec: engine.Spec{Name: "x"}, Match: acceptAll, Skip: []string{"MINE"}}, func() error {
		_, mine := startChild(t, fixture.Deaf, "mine")
		mine.Await(1)
		var tree *fixture.Tree
		worker, tree = startChild(t, fixture.Deaf, "tui_gateway.entry")
		tree.Await(1)
		closed, err := r.CloseIfIdle()
		require.False(t, closed, "a server is starting")
		return err
	})
	require.NoError(t, err)
	require.Len(t, adopted, 1)
	require.Equal(t, worker.Process.Pid, adopted[0].PID())
}

func TestCloseEndsTheChildrenOfATrackUnderWay(t *testing.T) {
	r := newRig(t, engine.Options{})
	closing, closed := make(chan struct{}), make(chan error, 1)
	require.NoError(t, r.Go("witness", func(ctx context.Context) error {
		<-ctx.Done()
		close(closing)
		return nil
	}))
	var tree *fixture.Tree
	_, err := r.Track(t.Context(), engine.TrackOptions{Spec: engine.Spec{Name: "x"}, Match: acceptAll}, func() error {
		_, tree = startChild(t, fixture.Deaf)
		tree.Await(1)
		go func() { closed <- r.Close() }()
		<-closing
		return nil
	})
	require.NoError(t, err)
	require.NoError(t, <-closed)
	require.Empty(t, tree.Alive())
}

func TestCloseEndsTheChildrenOfATrackThatOutlastsIt(t *testing.T) {
	r := newRig(t, engine.Options{})
	adopted, err := r.Track(t.Context(), engine.TrackOptions{Spec: engine.Spec{Name: "x"}, Match: acceptAll}, func() error {
		_, tree := startChild(t, fixture.Deaf)
		tree.Await(1)
		require.ErrorContains(t, r.Close(), "a Track is still running")
		require.Empty(t, tree.Alive())
		return nil
	})
	require.NoError(t, err)
	require.Len(t, adopted, 1)
}

func TestTrackAdoptsThoughItsFunctionPanics(t *testing.T) {
	r := newRig(t, engine.Options{})
	var tree *fixture.Tree
	require.PanicsWithValue(t, "in the handshake", func() {
		_, _ = r.Track(t.Context(), engine.TrackOptions{Spec: engine.Spec{Name: "x"}, Match: acceptAll}, func() error {
			_, tree = startChild(t, fixture.Deaf)
			tree.Await(1)
			panic("in the handshake")
		})
	})
	require.NoError(t, r.Close())
	require.Empty(t, tree.Alive())
}
