package platform_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/platform"
)

// inJob is a leader and its claim. Its grace is so long that a ladder that waited for
// it would time the test out.
type inJob struct {
	*platform.Leader
	claim platform.Claim
	// release closes the job, as its owner's death does.
	release func()
}

func tryInJob(t *testing.T, c platform.Command) (inJob, error) {
	t.Helper()
	id := events.InstanceID(uuid.NewString())
	child, err := platform.Prepare(platform.Plan{Instance: id})
	require.NoError(t, err)
	t.Cleanup(child.Release)
	_, box := child.Holders()
	require.Nil(t, platform.Local().Box(box), "the name comes before the job")
	leader, err := child.Start(t.Context(), platform.Order{Command: c})
	if err != nil {
		return inJob{}, err
	}
	t.Cleanup(func() {
		assert.NoError(t, leader.Stdout.Close())
		assert.NoError(t, leader.Stderr.Close())
		_ = leader.Stdin.Close()
	})
	claim := platform.Claim{Instance: id, Leader: leader.Process(), Cleanup: events.Cleanup{Box: box, Grace: time.Hour}}
	return inJob{leader, claim, child.Release}, nil
}

func startInJob(t *testing.T, path string, args []string) inJob {
	t.Helper()
	j, err := tryInJob(t, platform.Command{Path: path, Args: append([]string{path}, args...), Env: os.Environ()})
	require.NoError(t, err)
	return j
}

func startShape(t *testing.T, shape fixture.Shape, opts ...fixture.Option) (inJob, *fixture.Tree) {
	t.Helper()
	tree := fixture.NewTree(t)
	path, args := tree.Command(shape, opts...)
	j := startInJob(t, path, args)
	tree.Await(shape.Size())
	return j, tree
}

// end climbs the ladder with nothing but the claim, as another process would.
func (j inJob) end(t *testing.T) (closing events.Event, steps []events.Event) {
	closing = platform.NewTree(platform.Local(), j.claim, nil).End(t.Context(), false, func(e events.Event) { steps = append(steps, e) })
	return closing, steps
}

func TestJobEndsEveryShapeWithoutATermRung(t *testing.T) {
	for _, shape := range fixture.Shapes() {
		t.Run(string(shape), func(t *testing.T) {
			j, tree := startShape(t, shape)
			closing, steps := j.end(t)
			assert.Equal(t, events.Reaped, closing.Kind)
			assert.Equal(t, events.EvidenceJob, closing.Evidence)
			require.Len(t, steps, 1)
			assert.Equal(t, events.SIGKILL, steps[0].Signal)
			for _, p := range tree.All() {
				assert.True(t, slices.ContainsFunc(steps[0].Processes, func(hit events.Process) bool { return hit.PID == p.PID }), "%v is on record", p)
			}
			assert.Equal(t, platform.Status{Signal: events.SIGKILL}, <-j.Exited)
			tree.AwaitGone()
		})
	}
}

func TestClosingTheJobEndsTheTreeAndInventsNoStatus(t *testing.T) {
	j, tree := startShape(t, fixture.Daemon)
	j.release()
	assert.Zero(t, <-j.Exited)
	tree.AwaitGone()
	closing, _ := j.end(t)
	assert.Equal(t, events.Reaped, closing.Kind)
}

func TestAPoliteExitLeavesNoOrphanInTheJob(t *testing.T) {
	j, _ := startShape(t, fixture.Polite, fixture.Status(259)) // the code that also means "still running"
	require.NoError(t, j.Stdin.Close())
	assert.Equal(t, platform.Status{Code: ptr.To(259)}, <-j.Exited)
	closing, steps := j.end(t)
	assert.Equal(t, events.Reaped, closing.Kind)
	assert.Empty(t, steps)
}

func TestSparedProcessOutlivesTheStopAndTheJob(t *testing.T) {
	j, tree := startShape(t, fixture.Daemon)
	j.claim.Cleanup.Spare = []string{filepath.Base(fixture.Executable())}
	closing, _ := j.end(t)
	require.Equal(t, events.Reaped, closing.Kind)
	j.release()
	assertLivesOn(t, tree.Find(fixture.Child))
	assert.Equal(t, platform.Status{Signal: events.SIGKILL}, <-j.Exited)
}

func TestSparedProcessOnceSeenOutlivesItsOwner(t *testing.T) {
	j, tree := startShape(t, fixture.Daemon)
	j.claim.Cleanup.Spare = []string{filepath.Base(fixture.Executable())}
	ctx, seen := context.WithCancel(t.Context())
	platform.NewTree(platform.Local(), j.claim, nil).Watch(ctx, func(platform.Members) { seen() })
	j.release()
	assertLivesOn(t, tree.Find(fixture.Child))

	closing, _ := j.end(t)
	assert.Equal(t, events.Reaped, closing.Kind)
	assert.Equal(t, platform.Status{Signal: events.SIGKILL}, <-j.Exited, "the next run ends the rest")
}

// assertLivesOn needs no pause: a kill sets the exit status before it returns, and only
// the first kill does.
func assertLivesOn(t *testing.T, p fixture.Process) {
	t.Helper()
	h, err := windows.OpenProcess(windows.PROCESS_TERMINATE|windows.PROCESS_QUERY_LIMITED_INFORMATION|windows.SYNCHRONIZE, false, uint32(p.PID))
	require.NoError(t, err)
	defer func() { assert.NoError(t, windows.CloseHandle(h)) }()
	require.True(t, p.Alive())
	require.NoError(t, windows.TerminateProcess(h, 77))
	_, err = windows.WaitForSingleObject(h, uint32(fixture.Patience.Milliseconds()))
	require.NoError(t, err)
	var code uint32
	require.NoError(t, windows.GetExitCodeProcess(h, &code))
	assert.EqualValues(t, 77, code)
}

func TestAnotherCreationTimeIsAnotherProcess(t *testing.T) {
	j, tree := startShape(t, fixture.Deaf)
	j.claim.Cleanup.Box += "-gone"
	j.claim.Leader.Start--
	closing, steps := j.end(t)
	assert.Equal(t, events.Reaped, closing.Kind)
	require.Len(t, steps, 1)
	assert.Equal(t, events.RefusedReused, steps[0].Refusal)
	assertLivesOn(t, tree.Find(fixture.Leader))
}

func TestWindowsTableAgreesWithItself(t *testing.T) {
	j, _ := startShape(t, fixture.Polite)
	p, err := platform.Reread(platform.Local(), j.Identity)
	require.NoError(t, err)
	assert.Equal(t, os.Getpid(), p.PPID)
	assert.Equal(t, filepath.Base(fixture.Executable()), p.Name+".exe")
	assert.Positive(t, p.Memory)

	census, err := platform.Local().Scan()
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(census.Children(os.Getpid()), func(c platform.Info) bool { return c.Same(p.Identity) && c.Name == p.Name }))

	_, err = platform.Lookup(platform.Local(), p.PID+1)
	assert.ErrorIs(t, err, platform.ErrGone, "pids are multiples of four")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, platform.Await(ctx, p.Identity), context.Canceled)
	require.NoError(t, j.Stdin.Close())
	assert.NoError(t, platform.Await(t.Context(), p.Identity))
}
