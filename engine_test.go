// Package mcplc_test holds the two central promises as black-box tests on real
// processes: the next run cleans up after a crash, and no shape of server outlives any
// kind of ending. The other failures that users meet are in internal/test/scenarios.
package mcplc_test

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// With neither keeper nor cgroup, the log is all that is left of a killed owner.
func TestTheNextRunReapsWhatACrashLeft(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.NoKeeper = true
	r.Bystander()

	live := r.Owner()
	spec, liveTree := r.Spec(fixture.Stubborn)
	liveServer := live.MustSpawn(spec)
	liveTree.Await(1)

	doomed := r.Owner()
	trees := map[events.InstanceID]*fixture.Tree{}
	for _, shape := range fixture.Shapes() {
		if shape == fixture.Daemon {
			continue // it leaves no trace of whose it is, so it takes a keeper or a cgroup
		}
		spec, tree := r.Spec(shape)
		id := doomed.MustSpawn(spec).ID
		tree.Await(shape.Size())
		r.Await(id, events.Spawned)
		trees[id] = tree
	}
	doomed.Kill()

	// Polite leaders go when their stdin closes. On Windows, all go with their job.
	var orphans []int
	expected := 6
	if runtime.GOOS == "windows" {
		expected = 0
	}
	r.Until("only the orphans are left", func() bool {
		orphans = nil
		for _, tree := range trees {
			for _, p := range tree.Alive() {
				orphans = append(orphans, p.PID)
			}
		}
		return len(orphans) == expected
	})

	next := r.Open()

	for _, tree := range trees {
		assert.Empty(t, tree.Alive())
	}
	log := r.Log()
	crashes := log.Only(events.RunCrashed)
	require.Len(t, crashes, 1)
	assert.Equal(t, doomed.Run, crashes[0].Run)
	assert.Equal(t, next.Run(), crashes[0].By)
	assert.ElementsMatch(t, orphans, log.Only(events.OrphanDetected).PIDs())
	assert.Subset(t, orphans, log.Only(events.KillSent).PIDs())
	assert.Equal(t, expected > 0, len(log.Only(events.KillSent)) > 0)
	for id := range trees {
		assert.Len(t, log.Of(id).Only(events.Reaped), 1)
		for _, exit := range log.Of(id).Only(events.Exited) {
			assert.Nil(t, exit.ExitCode, "nobody saw this status")
		}
	}
	ledgers := log.Ledgers()
	assert.Empty(t, ledgers.Orphans)
	assert.Empty(t, ledgers.Cooldowns, "an owner's crash is not the server's failure")
	require.Len(t, ledgers.Active, 1)
	assert.Equal(t, liveServer.ID, ledgers.Active[0].ID)

	// A second recovery adds nothing but its own beginning and end.
	r.Recover()
	added := slices.DeleteFunc(r.Log()[len(log):], func(e events.Event) bool { return e.Run == live.Run })
	assert.Subset(t, []events.Kind{events.RunStarted, events.RunEnded}, added.Kinds())

	r.AssertUntouched(liveTree.All()...)
	require.NoError(t, live.Greet(liveServer.ID))
	require.NoError(t, live.Close())
	r.RequireSettled()
}

func TestNoShapeSurvivesAnyEnding(t *testing.T) {
	t.Parallel()
	matrix(t)
}

func TestNoShapeSurvivesAnyEndingWhenNotRoot(t *testing.T) {
	t.Parallel()
	if uid := os.Geteuid(); uid != 0 && uid != fixture.Nobody {
		t.Skip("TestNoShapeSurvivesAnyEnding already runs as an ordinary user")
	}
	rig.CLI(t) // the other user has no build cache
	if fixture.NotRoot(t) {
		matrix(t)
	}
}

// An ending starts a server, ends it in its own way, and checks the tree.
type ending func(t *testing.T, r *rig.Rig, shape fixture.Shape) *fixture.Tree

func matrix(t *testing.T) {
	for name, end := range map[string]ending{
		"clean close":             cleanClose,
		"signals in 500ms":        signalsInHalfASecond,
		"owner killed":            ownerKilled,
		"owner and keeper killed": ownerAndKeeperKilled,
	} {
		for _, shape := range fixture.Shapes() {
			t.Run(name+"/"+string(shape), func(t *testing.T) {
				t.Parallel()
				r := rig.New(t)
				r.Bystander()
				tree := end(t, r, shape)
				assert.Len(t, tree.All(), shape.Size())
				assert.Empty(t, tree.Alive())
				r.Recover()
				r.RequireSettled()
			})
		}
	}
}

func cleanClose(t *testing.T, r *rig.Rig, shape fixture.Shape) *fixture.Tree {
	spec, tree := r.Spec(shape)
	eng := r.Open()
	r.Greet(r.Spawn(eng, spec))
	require.NoError(t, eng.Close())
	r.RequireSettled()
	return tree
}

// An impatient client kills the wrapper before the wrapper's grace is over.
func signalsInHalfASecond(t *testing.T, r *rig.Rig, shape fixture.Shape) *fixture.Tree {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no signals")
	}
	spec, tree := r.Spec(shape)
	run := []string{"--dir", r.Options.Dir, "run", "--name", spec.Name, "--grace", "600ms", "--", spec.Command}
	wrapper := exec.Command(rig.CLI(t), append(run, spec.Args...)...)
	stdin, err := wrapper.StdinPipe()
	require.NoError(t, err)
	stdout, err := wrapper.StdoutPipe()
	require.NoError(t, err)
	r.Start(wrapper)
	require.NoError(t, fixture.NewClient(stdin, stdout).Initialize())

	// The pauses are the client's behaviour. Nothing depends on how far the wrapper gets.
	require.NoError(t, wrapper.Process.Signal(syscall.SIGINT))
	time.Sleep(100 * time.Millisecond)
	_ = wrapper.Process.Signal(syscall.SIGTERM)
	time.Sleep(400 * time.Millisecond)
	_ = wrapper.Process.Kill()
	_ = wrapper.Wait()
	tree.AwaitGone()
	return tree
}

func ownerKilled(_ *testing.T, r *rig.Rig, shape fixture.Shape) *fixture.Tree {
	spec, tree := r.Spec(shape)
	owner := r.Owner()
	owner.MustSpawn(spec)
	tree.Await(shape.Size())
	owner.Kill()
	tree.AwaitGone()
	return tree
}

func ownerAndKeeperKilled(_ *testing.T, r *rig.Rig, shape fixture.Shape) *fixture.Tree {
	spec, tree := r.Spec(shape)
	owner := r.Owner()
	id := owner.MustSpawn(spec).ID
	tree.Await(shape.Size())
	r.AwaitSampled(id, tree)
	r.KillWithKeeper(owner, id)
	r.Recover()
	return tree
}
