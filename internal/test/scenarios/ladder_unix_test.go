//go:build unix

package scenarios

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestTheLadderGoesNoFurtherThanItMust(t *testing.T) {
	t.Parallel()
	for shape, want := range map[fixture.Shape]struct {
		grace time.Duration
		sent  []events.Signal
		exit  engine.Exit
	}{
		fixture.Polite:   {time.Hour, nil, engine.Exit{Code: ptr.To(0)}},
		fixture.Deaf:     {time.Second, []events.Signal{events.SIGTERM}, engine.Exit{Signal: events.SIGTERM}},
		fixture.Stubborn: {rig.Grace, []events.Signal{events.SIGTERM, events.SIGKILL}, engine.Exit{Signal: events.SIGKILL}},
	} {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
				warnings := warningsOf(r)
				spec, tree := r.Spec(shape)
				spec.Grace = want.grace
				eng := r.Open()
				srv := r.Spawn(eng, spec)
				r.Greet(srv)
				ctx := r.Context()
				require.NoError(t, srv.Stop(ctx))
				require.NoError(t, ctx.Err(), "a wait must end when the tree is empty")
				assert.Empty(t, tree.Alive())

				exit := r.Wait(srv)
				assert.Equal(t, want.exit.Code, exit.Code)
				assert.Equal(t, want.exit.Signal, exit.Signal)
				assert.Equal(t, events.CauseRequested, exit.Cause)
				require.NoError(t, eng.Close())
				var sent []events.Signal
				for _, e := range r.Log().Only(events.KillSent) {
					sent = append(sent, e.Signal)
				}
				assert.Equal(t, want.sent, slices.Compact(sent))
				assert.Equal(t, shape == fixture.Stubborn, strings.Contains(warnings.String(), "killed"), warnings.String())
				assert.Empty(t, r.Log().Only(events.CooldownStarted))
			})
		})
	}
}

func TestAContextThatEndsHurriesAStop(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Stubborn)
	spec.Grace = time.Hour
	srv := r.Spawn(r.Open(), spec)
	r.Greet(srv)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_ = srv.Stop(ctx)
	assert.Empty(t, tree.Alive())
}

func TestAHungBrowserInAnotherSessionEndsWithItsServer(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		for _, crash := range []bool{false, true} {
			spec, tree := r.Spec(fixture.Setsid)
			o := r.Owner()
			id := o.MustSpawn(spec).ID
			require.NoError(t, o.Greet(id))
			require.NoError(t, tree.Find(fixture.Child).Signal(syscall.SIGSTOP))
			if crash {
				o.Kill()
				r.Recover()
			} else {
				require.NoError(t, o.Close())
			}
			assert.Empty(t, tree.Alive())
		}
	})
}

// Without a SIGCONT it would never see the SIGTERM, and have no chance to tidy up.
func TestAStoppedServerIsWokenForItsSIGTERM(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Stubborn)
	spec.Grace = time.Hour
	srv := r.Spawn(r.Open(), spec)
	leader := tree.Find(fixture.Leader)
	require.NoError(t, leader.Signal(syscall.SIGSTOP))
	ctx, hurry := context.WithCancel(t.Context())
	defer hurry()
	go func() {
		_ = srv.StopWith(ctx, engine.StopRequest{Cause: events.CauseRequested, Signal: events.SIGTERM})
	}()
	r.Until("it has handled the SIGTERM", func() bool { return slices.Contains(leader.Signals(), "terminated") })
}
