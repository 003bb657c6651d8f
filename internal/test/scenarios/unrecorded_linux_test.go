package scenarios

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/metrics"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// volume is a small file system of the test's own, for an engine with ServeUnrecorded.
type volume struct {
	*rig.Rig
	t    *testing.T
	root string
}

func newVolume(t *testing.T) volume {
	root := t.TempDir()
	require.NoError(t, unix.Mount("tmpfs", root, "tmpfs", 0, "size=4m,nr_inodes=200,mode=0700"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(root, unix.MNT_DETACH)) })
	v := volume{rig.At(t, filepath.Join(root, "state")), t, root}
	v.Options.ServeUnrecorded = true
	require.NoError(t, os.Mkdir(filepath.Join(root, "filler"), 0o700))
	return v
}

func (v volume) fillSpace() {
	require.ErrorIs(v.t, os.WriteFile(filepath.Join(v.root, "filler", "big"), make([]byte, 5<<20), 0o600), unix.ENOSPC)
}

func (v volume) fillInodes() {
	var err error
	for i := 0; err == nil; i++ {
		err = os.WriteFile(filepath.Join(v.root, "filler", fmt.Sprint(i)), nil, 0o600)
	}
	require.ErrorIs(v.t, err, unix.ENOSPC)
}

func (v volume) free() { require.NoError(v.t, os.RemoveAll(filepath.Join(v.root, "filler"))) }

func (v volume) status() engine.Status {
	status, err := engine.Inspect(v.Context(), v.Options.Dir)
	require.NoError(v.t, err)
	return status
}

func (v volume) metrics() string {
	var text bytes.Buffer
	require.NoError(v.t, (&metrics.Handler{Dir: v.Options.Dir}).WriteText(v.Context(), &text))
	return text.String()
}

func (v volume) lists(srv *engine.Server) bool {
	return slices.ContainsFunc(v.status().Active, func(in engine.InstanceStatus) bool { return in.ID == srv.ID() })
}

func TestServiceGoesOnWhileTheVolumeIsFull(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	v := newVolume(t)
	v.Options.Cooldown.Base = 100 * time.Millisecond
	eng := v.Open()
	spec, _ := v.Spec(fixture.Polite)
	early := v.Spawn(eng, spec)
	v.Greet(early)
	assert.Contains(t, v.metrics(), "\nmcplc_log_behind 0\n")

	v.fillSpace()
	spec.Args = append(spec.Args, "--", strings.Repeat("long ", 400))
	var late *engine.Server
	for n := 0; late == nil || v.lists(late); n++ { // the log goes on while it has free pages of its own
		require.Less(t, n, 100, "the log never ran out of space")
		late = v.Spawn(eng, spec)
		v.Greet(late)
	}
	assert.Contains(t, v.metrics(), "\nmcplc_log_behind 1\n")
	assert.True(t, v.lists(early))
	require.NoError(t, early.Stop(v.Context()))
	assert.False(t, v.lists(early), "it has ended, whatever the log says")

	crasher, _ := v.Spec(fixture.Polite, fixture.ExitAtOnce, fixture.Status(3))
	v.Wait(v.Spawn(eng, crasher))
	v.Until("its cooldown ends although it is not on record", func() bool {
		again, err := eng.Spawn(v.Context(), crasher)
		if err != nil {
			require.ErrorIs(t, err, engine.ErrCooldown)
			return false
		}
		v.Wait(again)
		return true
	})

	v.free()
	spawned := v.Await(late.ID(), events.Spawned)
	assert.False(t, v.Await(late.ID(), events.SpawnRequested).Time.After(spawned.Time))
	v.Until("the log has caught up", func() bool { return !v.status().LogBehind })
	assert.True(t, v.lists(late))
	require.NoError(t, eng.Close())
	v.RequireSettled()
}

func TestServiceBeginsOnAVolumeThatIsFull(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	for name, fill := range map[string]func(volume){"of bytes": volume.fillSpace, "of files": volume.fillInodes} {
		v := newVolume(t)
		require.NoError(t, os.Mkdir(v.Options.Dir, 0o700))
		fill(v)
		_, err := engine.Open(v.Context(), engine.Options{Dir: v.Options.Dir})
		require.ErrorIs(t, err, engine.ErrLog, name)
		eng := v.Open()
		spec, _ := v.Spec(fixture.Polite)
		srv := v.Spawn(eng, spec)
		v.Greet(srv)
		assert.Contains(t, v.metrics(), "\nmcplc_log_behind 1\n", name)

		v.free()
		v.Until("it is on record", func() bool { return v.lists(srv) && !v.status().LogBehind })
		assert.FileExists(t, filepath.Join(v.Options.Dir, "locks", "run-"+string(eng.Run())), name)
		require.NoError(t, eng.Close())
		v.RequireSettled()
	}

	v := newVolume(t)
	v.fillInodes()
	eng := v.Open()
	spec, tree := v.Spec(fixture.Polite)
	v.Greet(v.Spawn(eng, spec))
	require.NoError(t, eng.Close())
	assert.Empty(t, tree.Alive())
	assert.NoDirExists(t, v.Options.Dir)
}
