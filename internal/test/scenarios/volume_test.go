package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/metrics"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/replay"
)

func TestAGatewayStartsAgainOnAGroupWritableVolume(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("it has no mode for a group")
	}
	r := rig.New(t)
	r.Recover()
	require.NoError(t, exec.Command("chmod", "-R", "g+rw", r.Options.Dir).Run())
	_, err := engine.Open(r.Context(), r.Options)
	require.ErrorIs(t, err, engine.ErrLog)

	r.Options.TrustGroup = true
	spec, _ := r.Spec(fixture.Polite)
	r.Greet(r.Spawn(r.Open(), spec))
	var text strings.Builder
	require.NoError(t, (&metrics.Handler{Dir: r.Options.Dir, TrustGroup: true}).WriteText(r.Context(), &text))
	assert.Contains(t, text.String(), "\nmcplc_counters_saved 1\n")
}

// movedVolume returns a state directory in which a pod on another node was killed. Its server
// has the identity of a process that lives here.
func movedVolume(t *testing.T) (dir string, twin *fixture.Tree) {
	r := rig.New(t)
	spec, twin := r.Spec(fixture.Stubborn)
	srv := r.Spawn(r.Open(), spec)
	r.Greet(srv)
	leader := r.Await(srv.ID(), events.Spawned).Leader

	dir = filepath.Join(t.TempDir(), "state")
	require.NoError(t, statedir.Create(dir, false))
	logtest.Write(t, dir,
		events.Event{Kind: events.RunStarted, Run: "far", Command: []string{"gateway"}, Place: &events.Place{Host: "old-pod", Machine: "far", Boot: "far"}},
		events.Event{Kind: events.SpawnRequested, Run: "far", Instance: "i", Scope: "ann", Server: "notes"},
		events.Event{Kind: events.Spawned, Run: "far", Instance: "i", Scope: "ann", Server: "notes", PID: leader.PID, Leader: leader},
	)
	return dir, twin
}

func openAndClose(t *testing.T, opts engine.Options) engine.Status {
	eng, err := engine.Open(t.Context(), opts)
	require.NoError(t, err)
	require.NoError(t, eng.Close())
	status, err := engine.Inspect(t.Context(), opts.Dir)
	require.NoError(t, err)
	return status
}

// latestTrouble returns what explain says first, which must be trouble.
func latestTrouble(t *testing.T, dir string, q replay.Query) string {
	x, err := replay.Explain(t.Context(), dir, q)
	require.NoError(t, err)
	require.NotEmpty(t, x.Accounts)
	assert.True(t, x.Accounts[0].Trouble)
	return x.Accounts[0].Headline + "\n" + strings.Join(x.Accounts[0].Sentences, "\n")
}

func TestAPodThatMovedIsExplainedAndClosedOnItsOwnersWord(t *testing.T) {
	t.Parallel()
	dir, twin := movedVolume(t)
	x, err := replay.Explain(t.Context(), dir, replay.Query{})
	require.NoError(t, err)
	assert.Empty(t, x.Accounts, "so far it is only a copy of a gateway that may be running")

	require.Len(t, openAndClose(t, engine.Options{Dir: dir}).Active, 1)
	assert.Contains(t, latestTrouble(t, dir, replay.Query{}), "gateway was left on host old-pod with 1 server running")
	for _, q := range []replay.Query{{}, {Subject: "notes"}, {Scope: ptr.To("ann")}} {
		assert.Contains(t, latestTrouble(t, dir, q), "'MCPLC_OWN_DIR=1 mcplc reap'")
	}

	status := openAndClose(t, engine.Options{Dir: dir, OwnDir: true})
	assert.Empty(t, status.Active)
	assert.Empty(t, status.Orphans)
	assert.Empty(t, status.Runs)
	closed := rig.Log(logtest.Events(t, dir)).Only(events.Reaped, events.KillSent, events.Exited)
	require.Len(t, closed, 1)
	assert.Equal(t, events.EvidenceUnverified, closed[0].Evidence)
	assert.Empty(t, twin.Find(fixture.Leader).Signals())
	assert.Regexp(t, `(?s)gateway died.*it ran on host old-pod, and host .* declared the state directory its own`, latestTrouble(t, dir, replay.Query{}))
	logtest.Verify(t, dir)
}

func TestTheCommandsHeedADirectoryDeclaredOwn(t *testing.T) {
	t.Parallel()
	dir, _ := movedVolume(t)
	mcplc := func(own string, args ...string) string {
		cmd := exec.Command(rig.CLI(t), append(args, "--dir", dir)...)
		cmd.Env = append(os.Environ(), "MCPLC_OWN_DIR="+own)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
		return string(out)
	}
	assert.Contains(t, mcplc("0", "reap"), "Nothing to reap")
	assert.Contains(t, mcplc("1", "reap", "--dry-run"), "would be closed")
	assert.Contains(t, mcplc("0", "ps"), "foreign")
	assert.Contains(t, mcplc("1", "reap"), "closed unverified")
	assert.NotContains(t, mcplc("0", "ps"), "notes")
}

func TestAnotherHostThatShowsLifeHasNotMoved(t *testing.T) {
	t.Parallel()
	noTrouble := func(dir string) {
		x, err := replay.Explain(t.Context(), dir, replay.Query{})
		require.NoError(t, err)
		assert.Empty(t, x.Accounts)
	}

	dir, _ := movedVolume(t)
	openAndClose(t, engine.Options{Dir: dir})
	lock, err := statedir.TryLock(filepath.Join(dir, "locks", "run-far"))
	require.NoError(t, err)
	status := openAndClose(t, engine.Options{Dir: dir, OwnDir: true})
	require.Len(t, status.Active, 1, "its lock is held")
	noTrouble(dir)

	require.NoError(t, lock.Unlock())
	logtest.Write(t, dir, events.Event{Kind: events.SpawnRequested, Run: "far", Instance: "j", Server: "notes"})
	noTrouble(dir)
}
