//go:build linux

package engine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/platform"
)

func TestSweepKillsAtEveryBoundary(t *testing.T) {
	if !fixture.InNamespace(t) {
		return
	}
	anyRun := []string{"lock run", "append run_started", "tidy", "append run_ended", "unlock run"}
	ladder := []string{"SIGTERM", "SIGCONT", "group kill", "append kill_sent", "append exited", "append reaped"}
	owning := slices.Concat(anyRun, ladder, []string{
		"key", "prepare", "append spawn_requested", "start", "append spawned", "append descendants_seen",
		"append stop_requested", "close stdin", "release",
	})
	recovering := slices.Concat(anyRun, []string{"lock reap", "unlock reap", "remove lock"})
	for name, s := range map[string]sweep{
		"owner with keeper":    {effects: owning},
		"owner alone":          {noKeeper: true, effects: slices.Concat(owning, []string{"SIGKILL"})},
		"recovery with keeper": {recovery: true, effects: slices.Concat(recovering, []string{"SIGCONT"})},
		"recovery alone": {
			recovery: true, noKeeper: true,
			effects: slices.Concat(recovering, ladder, []string{"append run_crashed", "append orphan_detected"}),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s.run(t)
		})
	}
}

// sweep kills an owner, or one that recovers from an owner's death, at each boundary in turn.
type sweep struct {
	recovery, noKeeper bool
	// effects must each have had a kill just before and just after them.
	effects []string
}

func (s sweep) run(t *testing.T) {
	visited, kills := map[string]bool{}, 0
	try := func(part sweepPart) (killed bool) {
		var at string
		name := fmt.Sprint(part.N, part.At)
		require.True(t, t.Run(name, func(t *testing.T) { at = s.trial(t, part) }))
		visited[at] = true
		if at != "" {
			kills++
		}
		return at != ""
	}
	for n := 1; try(sweepPart{N: n}); n++ {
		require.Less(t, n, 500, "no run completes")
	}
	// Goroutines reach their boundaries in no fixed order, so counting can miss some. And
	// whether a signal is still needed depends on how quickly the last one worked.
	for _, effect := range s.effects {
		for _, boundary := range []string{"before " + effect, "after " + effect} {
			for tries := 0; tries < 20 && !visited[boundary]; tries++ {
				try(sweepPart{At: boundary})
			}
			assert.True(t, visited[boundary], "never killed %s", boundary)
		}
	}
	t.Logf("%d kills at %d kinds of boundary", kills, len(visited)-1)
}

// trial has one process die, and returns where it did, or "" if it got to its end.
func (s sweep) trial(t *testing.T, part sweepPart) (at string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	sc := &scene{t: t, dir: dir, state: filepath.Join(dir, "state"), instance: events.InstanceID(uuid.NewString())}
	require.NoError(t, os.Mkdir(sc.state, 0o700))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	if s.recovery {
		require.Equal(t, atRunning, sc.play(sweepPart{Instance: sc.instance, NoKeeper: s.noKeeper, StopKeeper: true, At: atRunning}))
		require.Len(t, sc.servers(), 2, "there is nothing to recover")
	} else {
		part.Instance, part.NoKeeper = sc.instance, s.noKeeper
	}
	at = sc.play(part)
	t.Logf("killed at %q", at)
	sc.recoverAndJudge()
	return at
}

// scene is a working directory. Whatever runs in it is an owner, a keeper or of a tree.
type scene struct {
	t          *testing.T
	dir, state string
	instance   events.InstanceID
	acked      []string
}

func (sc *scene) play(part sweepPart) (killedAt string) {
	arg, err := json.Marshal(part)
	require.NoError(sc.t, err)
	cmd := exec.Command(fixture.Executable(), sweepArg, string(arg))
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = sc.dir, append(os.Environ(), "MCPLC_DIR="+sc.state), &stdout, &stderr
	require.NoError(sc.t, cmd.Start())
	if part.Instance != "" {
		sc.standBy()
	}
	err = cmd.Wait()
	require.Empty(sc.t, stderr.String())
	for line := range strings.Lines(stdout.String()) {
		if word, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); word == "ack" {
			sc.acked = append(sc.acked, rest)
		} else {
			killedAt = rest
		}
	}
	if err == nil {
		return ""
	}
	require.EqualError(sc.t, err, "signal: killed")
	return killedAt
}

// standBy starts a bystander that shares the owner's parent and group, is younger than
// it, and carries the instance's marker. It must still answer when all is over.
func (sc *scene) standBy() {
	cmd := exec.Command("sh", "-c", "read x; exit 0")
	cmd.Env = []string{platform.MarkerVariable + "=" + string(sc.instance)}
	stdin, err := cmd.StdinPipe()
	require.NoError(sc.t, err)
	require.NoError(sc.t, cmd.Start())
	sc.t.Cleanup(func() {
		assert.NoError(sc.t, stdin.Close())
		assert.NoError(sc.t, cmd.Wait(), "the bystander was hit")
	})
}

// processes lists the /proc folders of all that run in the directory. It does not ask the product.
func (sc *scene) processes() []string {
	all, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(sc.t, err)
	return slices.DeleteFunc(all, func(p string) bool {
		cwd, _ := os.Readlink(p + "/cwd") // what has ended has none
		return cwd != sc.dir
	})
}

func (sc *scene) servers() []string {
	return slices.DeleteFunc(sc.processes(), func(p string) bool {
		name, _ := os.ReadFile(p + "/comm") // it may have ended
		return string(name) != "sh\n"
	})
}

func (sc *scene) recoverAndJudge() {
	t := sc.t
	// In the middle of an exec a process shows no environment, and so no marker.
	require.True(t, fixture.Eventually(func() bool {
		return !slices.ContainsFunc(sc.servers(), func(p string) bool {
			env, _ := os.ReadFile(p + "/environ")
			return len(env) == 0
		})
	}))
	eng, err := Open(t.Context(), Options{Dir: sc.state, LockTimeout: fixture.Patience})
	require.NoError(t, err)
	assert.Empty(t, sc.servers(), "processes outlived the recovery")
	view, err := eng.Ledgers(t.Context())
	require.NoError(t, err)
	assert.Empty(t, slices.Concat(view.Active, view.Orphans))
	assert.Len(t, view.Runs, 1)
	require.NoError(t, eng.Close())
	require.True(t, fixture.Eventually(func() bool { return len(sc.processes()) == 0 }), "the keeper lives on")

	logtest.Verify(t, sc.state)
	logged, kinds := map[string]int{}, map[events.Kind]int{}
	for _, e := range logtest.Events(t, sc.state) {
		logged[receipt(e)]++
		kinds[e.Kind]++
	}
	for _, ack := range sc.acked {
		logged[ack]--
		assert.GreaterOrEqual(t, logged[ack], 0, "an acknowledged event is lost: %s", ack)
	}
	assert.Equal(t, kinds[events.SpawnRequested], kinds[events.Reaped]+kinds[events.SpawnFailed], "each instance is closed once")
	assert.Equal(t, kinds[events.RunStarted], kinds[events.RunEnded]+kinds[events.RunCrashed], "each run is closed once")
	assert.LessOrEqual(t, max(kinds[events.Spawned], kinds[events.Exited]), 1)
}
