package scenarios

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// The namespace shows a process that was killed, or missed, before it could report.
func TestAnOwnerKilledDuringASpawnLeavesNothing(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	for _, noKeeper := range []bool{false, true} {
		for _, ms := range []time.Duration{0, 1, 2, 5, 10, 20, 50} {
			t.Run(fmt.Sprintf("no keeper %v after %dms", noKeeper, ms), func(t *testing.T) {
				r := rig.New(t)
				r.Options.NoKeeper, r.Options.Grace = noKeeper, 20*time.Millisecond
				shape := fixture.Daemon
				if noKeeper {
					shape = fixture.Setsid
				}
				spec, tree := r.Spec(shape)
				o := r.Owner()
				o.BeginSpawn(spec)
				time.Sleep(ms * time.Millisecond) // any moment must do
				o.Kill()

				if !noKeeper {
					r.Until("the keeper has cleaned up", aloneInNamespace)
				}
				// A child that the owner had just forked holds the run's lock until its exec.
				r.Until("the run is seen to be dead", func() bool {
					r.Recover()
					return len(r.Log().Only(events.RunCrashed)) == 1
				})
				r.Until("nothing is left", aloneInNamespace)
				r.RequireSettled()
				if len(tree.All()) > 0 {
					assert.Len(t, r.Log().Only(events.SpawnRequested), 1, "it ran without a record")
				}
			})
		}
	}
}

func TestLeftoversBelowASubreaperWhoseFileWasReplaced(t *testing.T) {
	t.Parallel()
	if !fixture.Alone(t) {
		return
	}
	// This process now inherits the orphans, as a user's systemd does, and never reaps them.
	require.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	r := direct(t)
	program := fixture.CopyExecutable(t, t.TempDir(), "server")
	recorded, recordedTree := r.Spec(fixture.Stubborn)
	unseen, unseenTree := r.Spec(fixture.Setsid)
	recorded.Command, unseen.Command = program, program
	o := r.Owner()
	r.Await(o.MustSpawn(recorded).ID, events.Spawned)
	id := o.MustSpawn(afterTheOwner(`exec "$@"`, unseen)).ID
	r.KillWithKeeper(o, id)
	awaitLeaderGone(t, r, id)
	leftovers := []fixture.Process{recordedTree.Find(fixture.Leader), unseenTree.Find(fixture.Child)}
	for _, p := range leftovers {
		require.Equal(t, os.Getpid(), parentOf(p.PID))
	}
	require.NoError(t, os.Remove(program))
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\n"), 0o700))

	require.NoError(t, r.Owner().Close())

	for _, p := range leftovers {
		assert.False(t, p.Alive(), "%v", p)
	}
	r.RequireSettled()
}

func TestAContainerRestartsOnTheSameVolume(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Stubborn)
	spec.Max = 1
	first := owner.StartWith(t, fixture.Contained(fixture.Executable(), owner.Arg), r.Options)
	old := first.MustSpawn(spec).ID
	require.NoError(t, first.Greet(old))
	r.Await(old, events.Spawned)

	// Seen from outside, the run's pids are strangers', but the run is alive.
	r.Recover()
	require.Empty(t, r.Log().Only(events.RunCrashed))
	r.AssertUntouched(tree.All()...)

	first.Kill()
	tree.AwaitGone()
	second := owner.StartWith(t, fixture.Contained(fixture.Executable(), owner.Arg), r.Options)
	require.NoError(t, second.Greet(second.MustSpawn(spec).ID))

	assert.Equal(t, events.EvidenceUnverified, r.Await(old, events.Reaped).Evidence)
	assert.Empty(t, r.Log().Only(events.KillSent))
	require.NoError(t, second.Close())
	assert.Empty(t, r.Log().Ledgers().Runs)
}
