package scenarios

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

const year = 365 * 24 * time.Hour

// A log whose times are a year ahead is what a reader sees after the clock was set a
// year back, and the other way round.
var clockSteps = map[string]time.Duration{"back": year, "forward": -year}

func TestALiveOwnerStaysLiveAfterAClockStep(t *testing.T) {
	t.Parallel()
	for direction, shift := range clockSteps {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			r := direct(t)
			o := r.Owner()
			spec, tree := r.Spec(fixture.Stubborn)
			id := o.MustSpawn(spec).ID
			require.NoError(t, o.Greet(id))
			r.Await(id, events.Ready)

			// The copy has no lock of the run either, so the owner's identity must decide.
			stepped := direct(t)
			appendShifted(t, stepped, r.Log(), shift)
			stepped.Recover()

			r.AssertUntouched(tree.All()...)
			assert.Empty(t, stepped.Log().Only(events.RunCrashed, events.OrphanDetected, events.KillSent))

			o.Kill()
			stepped.Recover()
			assert.Empty(t, tree.Alive(), "a dead owner is still seen to be dead")
		})
	}
}

func TestAClockStepChangesNoCooldown(t *testing.T) {
	t.Parallel()
	for direction, shift := range clockSteps {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			r.Options.Cooldown = longCooldowns
			eng := r.Open()
			spec, _ := r.Spec(fixture.Polite)
			srv := r.Spawn(eng, spec)
			require.NoError(t, srv.Fail(r.Context(), errors.New("bad handshake")))
			cooldown := r.Await(srv.ID(), events.CooldownStarted)

			appendShifted(t, r, rig.Log{cooldown}, shift)
			_, err := eng.Spawn(r.Context(), spec)
			var cooling *engine.CooldownError
			require.ErrorAs(t, err, &cooling)
			assert.LessOrEqual(t, cooling.Left, cooldown.Duration)
			assert.Greater(t, cooling.Left, cooldown.Duration/2)

			cooldown.Duration = 50 * time.Millisecond
			cooldown.Until = cooldown.Time.Add(cooldown.Duration)
			appendShifted(t, r, rig.Log{cooldown}, shift)
			spawnAfterCooldown(t, r, eng, spec)
		})
	}
}

// appendShifted writes events to the rig's log with their wall times moved.
func appendShifted(t *testing.T, r *rig.Rig, log rig.Log, shift time.Duration) {
	t.Helper()
	for i := range log {
		log[i].Time = log[i].Time.Add(shift)
		if !log[i].Until.IsZero() {
			log[i].Until = log[i].Until.Add(shift)
		}
	}
	logtest.Write(t, r.Options.Dir, log...)
}
