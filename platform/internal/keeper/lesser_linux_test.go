package keeper_test

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/platform/internal/keeper"
)

func TestMain(m *testing.M) { rig.Main(m) }

// lacking runs the test again in a namespace whose processes lack a feature, and
// reports whether this is that run.
func lacking(t *testing.T, feature string) bool {
	t.Setenv(keeper.LacksVariable, feature)
	return fixture.InNamespace(t)
}

func TestWithoutPidfds(t *testing.T) {
	if !lacking(t, keeper.LacksPidfd) {
		return
	}
	if _, err := unix.PidfdOpen(os.Getpid(), 0); err == nil {
		t.Skip("this kernel has no seccomp filters")
	}
	endEveryWay(t, events.ContainedByKeeper, fixture.Shapes())
}

// Without a subreaper or an announced fork, nothing ties a daemon to its tree.
func TestAsOnAUnixWithOnlyPids(t *testing.T) {
	if !lacking(t, keeper.LacksLinux) {
		return
	}
	endEveryWay(t, events.ContainedByWatcher, slices.DeleteFunc(fixture.Shapes(), func(s fixture.Shape) bool { return s == fixture.Daemon }))

	for _, noKeeper := range []bool{false, true} {
		r := rig.New(t)
		r.Options.NoKeeper = noKeeper
		spec, tree := r.Spec(fixture.Setsid, fixture.ExitAtOnce, fixture.Status(7))
		srv := r.Spawn(r.Open(), spec)
		assert.Equal(t, ptr.To(7), r.Wait(srv).Code)
		r.Await(srv.ID(), events.Reaped)
		assert.Len(t, tree.All(), 2)
		assert.Empty(t, tree.Alive(), "a child whose parent was gone before any sample")
	}
}

func endEveryWay(t *testing.T, held events.Containment, shapes []fixture.Shape) {
	for how, end := range map[string]func(*testing.T, *rig.Rig, *owner.Owner, events.InstanceID){
		"a clean stop": func(t *testing.T, _ *rig.Rig, o *owner.Owner, id events.InstanceID) {
			require.NoError(t, o.Stop(id))
		},
		"a killed owner": func(_ *testing.T, _ *rig.Rig, o *owner.Owner, _ events.InstanceID) { o.Kill() },
		"a recovery": func(_ *testing.T, r *rig.Rig, o *owner.Owner, id events.InstanceID) {
			r.KillWithKeeper(o, id)
			r.Recover()
		},
	} {
		for _, shape := range shapes {
			t.Run(how+" of "+string(shape), func(t *testing.T) {
				t.Parallel()
				r := rig.New(t)
				r.Bystander()
				o := r.Owner()
				spec, tree := r.Spec(shape)
				id := o.MustSpawn(spec).ID
				require.NoError(t, o.Greet(id))
				spawned := r.Await(id, events.Spawned)
				require.Equal(t, held, spawned.Containment)
				require.Zero(t, spawned.Leader.Inode)
				if shape == fixture.Daemon {
					r.AwaitSampled(id, tree)
				}

				end(t, r, o, id)
				r.Await(id, events.Reaped)
				assert.Empty(t, tree.Alive())
				r.RequireSettled()
			})
		}
	}
}
