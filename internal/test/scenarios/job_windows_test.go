package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// behindBatchFile puts the spec's command behind a script of that name, as npx is.
func behindBatchFile(t *testing.T, spec engine.Spec, name string) engine.Spec {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name+".cmd"), []byte("@\""+spec.Command+"\" %*\r\n"), 0o700))
	spec.Command = filepath.Join(dir, name)
	return spec
}

func TestJobEndsTheTreeOfAKilledOwnerAndTheNextRunClosesTheRecord(t *testing.T) {
	for _, shape := range fixture.Shapes() {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			r.Bystander()
			spec, tree := r.Spec(shape)
			o := r.Owner()
			in := o.MustSpawn(behindBatchFile(t, spec, "npx"))
			require.NoError(t, o.Greet(in.ID))
			assert.Equal(t, events.ContainedByJob, r.Await(in.ID, events.Spawned).Containment)

			o.Kill()
			tree.AwaitGone()
			r.Recover()

			r.RequireSettled()
			assert.Len(t, r.Log().Only(events.RunCrashed), 1)
			exited := r.Await(in.ID, events.Exited)
			assert.Nil(t, exited.ExitCode, "nobody saw the status")
			assert.Empty(t, exited.Signal)
			assert.Empty(t, r.Log().Only(events.CooldownStarted))
		})
	}
}

func TestWindowsLadderClosesStdinAndThenTerminates(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	eng := r.Open()

	spec, _ := r.Spec(fixture.Polite, fixture.Status(3))
	spec.Grace = fixture.Patience
	polite := r.Spawn(eng, spec)
	require.NoError(t, polite.StopWith(r.Context(), engine.StopRequest{Signal: events.SIGTERM}))
	assert.Equal(t, ptr.To(3), r.Wait(polite).Code, "it got to exit by itself")
	assert.Empty(t, r.Log().Of(polite.ID()).Only(events.KillSent, events.OrphanDetected))

	spec, tree := r.Spec(fixture.Launcher)
	deaf := r.Spawn(eng, spec)
	r.Greet(deaf)
	require.NoError(t, deaf.Stop(r.Context()))
	tree.AwaitGone()
	exit := r.Wait(deaf)
	assert.Equal(t, events.SIGKILL, exit.Signal)
	assert.Nil(t, exit.Code)
	for _, sent := range r.Log().Only(events.KillSent) {
		assert.Equal(t, events.SIGKILL, sent.Signal)
	}
	assert.Equal(t, events.EvidenceJob, r.Await(deaf.ID(), events.Reaped).Evidence)
}

func TestAnotherProcessStopsAJobByItsName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Daemon)
	o := r.Owner()
	in := o.MustSpawn(spec)
	require.NoError(t, o.Greet(in.ID))

	_, err := r.Open().StopInstances(r.Context(), in.ID)
	require.NoError(t, err)

	tree.AwaitGone()
	assert.Equal(t, events.SIGKILL, r.Await(in.ID, events.Exited).Signal, "the owner knows a kill for one")
	require.NoError(t, o.Close())
	assert.Empty(t, r.Await(in.ID, events.StopRequested).Signal)
	assert.Empty(t, r.Log().Only(events.CooldownStarted))
}

func TestSparedProcessLeavesTheJobAlive(t *testing.T) {
	for _, end := range []string{"stop", "crash"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			spec, tree := r.Spec(fixture.Daemon)
			spec.Spare = []string{filepath.Base(spec.Command)}
			o := r.Owner()
			in := o.MustSpawn(spec)
			require.NoError(t, o.Greet(in.ID))
			if end == "stop" {
				require.NoError(t, o.Close())
			} else {
				r.AwaitSampled(in.ID, tree)
				o.Kill()
			}
			r.Recover()

			r.RequireSettled()
			spared := tree.Find(fixture.Child)
			assert.Equal(t, []fixture.Process{spared}, tree.Alive())
			assert.Equal(t, []int{spared.PID}, r.Log().Only(events.Reaped).PIDs())
			assert.Equal(t, []int{spared.PID}, refusals(r, in.ID, events.RefusedSpared).PIDs())
		})
	}
}

func TestAnArgumentThatABatchFileCannotTakeStartsNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, _ := r.Spec(fixture.Polite, fixture.Stdout("two\nlines"))
	_, err := r.Open().Spawn(r.Context(), behindBatchFile(t, spec, "npx"))
	require.ErrorIs(t, err, engine.ErrStart)
	assert.ErrorContains(t, err, "line break")
	assert.Equal(t, []events.Kind{events.SpawnFailed}, r.Log().Only(events.Spawned, events.SpawnFailed).Kinds())
}

func TestTerminatedWrapperLeavesNothingAndReapClosesTheRecord(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	mcplc := func(args ...string) *exec.Cmd {
		return exec.CommandContext(r.Context(), rig.CLI(t), append([]string{"--dir", r.Options.Dir}, args...)...)
	}
	spec, tree := r.Spec(fixture.Daemon)
	spec = behindBatchFile(t, spec, "npx")
	wrapper := mcplc(append([]string{"run", "--name=notes", "--", "npx"}, spec.Args...)...)
	wrapper.Env = append(os.Environ(), "PATH="+filepath.Dir(spec.Command))
	stdin, err := wrapper.StdinPipe()
	require.NoError(t, err)
	stdout, err := wrapper.StdoutPipe()
	require.NoError(t, err)
	r.Start(wrapper)
	require.NoError(t, fixture.NewClient(stdin, stdout).Initialize())
	listing, err := mcplc("ps").CombinedOutput()
	require.NoError(t, err, "%s", listing)
	assert.Contains(t, string(listing), "notes")

	require.NoError(t, wrapper.Process.Kill()) // how clients end a server on Windows
	_ = wrapper.Wait()
	tree.AwaitGone()

	report, err := mcplc("reap").CombinedOutput()
	require.NoError(t, err, "%s", report)
	r.RequireSettled()
}
