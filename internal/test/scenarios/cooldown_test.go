package scenarios

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// longCooldowns do not run out during a test.
var longCooldowns = engine.CooldownPolicy{Base: time.Hour, Max: 10 * time.Hour, Stable: time.Hour}

func TestProcessesShareOneCooldownThatOutlivesThem(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.Cooldown = longCooldowns
	spec, tree := r.Spec(fixture.Polite, fixture.ExitAtOnce, fixture.Status(3))
	owners := make([]*owner.Owner, 9)
	for i := range owners {
		owners[i] = r.Owner()
	}
	retryUntilRefused := func(i int) {
		var err error
		assert.True(t, fixture.Eventually(func() bool {
			_, err = owners[i].Spawn(spec)
			return err != nil
		}))
		assert.ErrorIs(t, err, engine.ErrCooldown)
	}
	together(len(owners), retryUntilRefused)
	r.Until("every copy has ended", func() bool {
		ledgers := r.Log().Ledgers()
		return len(ledgers.Active)+len(ledgers.Orphans) == 0
	})
	started := len(tree.All())
	cooldowns := r.Log().Ledgers().Cooldowns
	require.Len(t, cooldowns, 1)
	assert.Equal(t, 1, cooldowns[0].Failures)

	// The one that recorded the cooldown crashes and comes back.
	author := r.Log().Only(events.CooldownStarted)[0].Run
	i := slices.IndexFunc(owners, func(o *owner.Owner) bool { return o.Run == author })
	owners[i].Kill()
	owners[i] = r.Owner()
	together(len(owners), retryUntilRefused)
	for _, o := range owners {
		require.NoError(t, o.Close())
	}

	_, err := r.Open().Spawn(r.Context(), spec)
	var cooling *engine.CooldownError
	require.ErrorAs(t, err, &cooling)
	assert.Contains(t, cooling.Reason, "status 3")
	assert.Len(t, tree.All(), started)
	assert.Equal(t, cooldowns, r.Log().Ledgers().Cooldowns)
}

func TestCopiesThatFailTogetherCountOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.Cooldown.Stable = time.Hour
	eng := r.Open()
	spec, _ := r.Spec(fixture.Polite)
	var clients []*fixture.Client
	var servers []*engine.Server
	for range 15 {
		srv := r.Spawn(eng, spec)
		servers, clients = append(servers, srv), append(clients, r.Greet(srv))
	}
	for _, client := range clients {
		require.NoError(t, client.Begin("crash", ""))
	}
	for _, srv := range servers {
		assert.Equal(t, ptr.To(1), r.Wait(srv).Code)
		r.Await(srv.ID(), events.Reaped)
	}

	cooldowns := r.Log().Only(events.CooldownStarted)
	require.Len(t, cooldowns, 1)
	assert.Equal(t, 1, cooldowns[0].Failures)
	assert.InEpsilon(t, time.Second, cooldowns[0].Duration, 0.2)
}

// Answering the handshake is no sign of health if the server exits right after it.
func TestARestartLoopBacksOff(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.Cooldown = engine.CooldownPolicy{Base: 50 * time.Millisecond, Stable: time.Hour}
	eng := r.Open()
	spec, _ := r.Spec(fixture.Polite, fixture.ExitAfterHandshake)
	for range 4 {
		srv := spawnAfterCooldown(t, r, eng, spec)
		r.Greet(srv)
		assert.Equal(t, ptr.To(0), r.Wait(srv).Code)
		r.Await(srv.ID(), events.CooldownStarted)
	}

	log := r.Log()
	spawns, cooldowns := log.Only(events.Spawned), log.Only(events.CooldownStarted)
	require.Len(t, spawns, 4)
	for i, cooldown := range cooldowns {
		assert.Equal(t, i+1, cooldown.Failures)
		assert.InEpsilon(t, r.Options.Cooldown.Base<<i, cooldown.Duration, 0.2)
		if i+1 < len(spawns) {
			const tick = 20 * time.Millisecond // Windows counts its uptime no finer
			assert.False(t, spawns[i+1].Time.Add(tick).Before(cooldown.Until), "spawn %d came during a cooldown", i+2)
		}
	}
}

func TestAMendedEntryStartsAtOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.Cooldown = longCooldowns
	eng := r.Open()
	broken, _ := r.Spec(fixture.Polite)
	srv := r.Spawn(eng, broken)
	require.NoError(t, srv.Fail(r.Context(), errors.New("bad handshake")))
	_, err := eng.Spawn(r.Context(), broken)
	require.ErrorIs(t, err, engine.ErrCooldown)
	require.ErrorContains(t, err, "bad handshake")

	for what, mend := range map[string]func(*engine.Spec){
		"arguments":   func(s *engine.Spec) { s.Args = append(slices.Clone(s.Args), "--", "more") },
		"environment": func(s *engine.Spec) { s.Env = append(os.Environ(), "API_KEY=the right one") },
		"directory":   func(s *engine.Spec) { s.Dir = t.TempDir() },
		"scope":       func(s *engine.Spec) { s.Scope = "another" },
	} {
		mended := broken
		mend(&mended)
		_, err := eng.Spawn(r.Context(), mended)
		assert.NoError(t, err, "with other %s", what)
	}
}

func spawnAfterCooldown(t *testing.T, r *rig.Rig, eng *engine.Engine, spec engine.Spec) (srv *engine.Server) {
	t.Helper()
	var err error
	r.Until("the cooldown is over", func() bool {
		srv, err = eng.Spawn(r.Context(), spec)
		return !errors.Is(err, engine.ErrCooldown)
	})
	require.NoError(t, err)
	return srv
}
