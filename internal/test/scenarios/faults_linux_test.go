package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestAFullDiskRefusesSpawnsButNotStops(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	disk := t.TempDir()
	require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=4m,mode=0700"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	r := rig.At(t, filepath.Join(disk, "state"))
	eng := r.Open()
	spec, tree := r.Spec(fixture.Stubborn)
	srv := r.Spawn(eng, spec)
	r.Greet(srv)
	r.Options.NoKeeper = true
	o := r.Owner()
	leftover, leftoverTree := r.Spec(fixture.Deaf)
	r.Await(o.MustSpawn(leftover).ID, events.Spawned)
	leftoverTree.Await(1)

	filler := filepath.Join(disk, "filler")
	require.ErrorIs(t, os.WriteFile(filler, make([]byte, 4<<20), 0o600), unix.ENOSPC)
	// The log goes on for as long as it has free pages of its own.
	next, nextTree := r.Spec(fixture.Polite)
	next.Args = append(next.Args, "--", strings.Repeat("long ", 400))
	accepted := 0
	for ; ; accepted++ {
		require.Less(t, accepted, 100, "the log never ran out of space")
		extra, err := eng.Spawn(r.Context(), next)
		if err != nil {
			require.ErrorIs(t, err, engine.ErrLog)
			assert.ErrorContains(t, err, "space")
			break
		}
		r.Greet(extra)
	}

	_ = srv.Stop(r.Context())
	assert.Empty(t, tree.Alive())
	o.Kill()
	_, _ = eng.Reap(r.Context(), engine.ReapOptions{})
	assert.Empty(t, leftoverTree.Alive())

	require.NoError(t, os.Remove(filler))
	requireCaughtUp(t, r, srv.ID())
	r.Greet(r.Spawn(eng, next))
	assert.Len(t, nextTree.All(), accepted+1, "the refused spawn started all the same")
	require.NoError(t, eng.Close())
	r.RequireSettled()
}
