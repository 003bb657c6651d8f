package projector

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

// The ledger grows past the size at which it is packed, and shrinks below it again.
func TestPackedCooldownsAreTheSameLedger(t *testing.T) {
	dice, epoch := rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0).UTC()
	var log []events.Event
	var restored Ledgers
	model, packings := map[string]time.Time{}, map[bool]int{}
	for _, clearing := range []int{10, 10, 50, 95, 95, 95, 10} {
		for range 600 {
			e := events.Event{Seq: uint64(len(log) + 1), Kind: events.CooldownStarted, Server: "s", Scope: fmt.Sprint(dice.IntN(800))}
			e.Until = epoch.Add(time.Duration(e.Seq) * time.Second)
			if dice.IntN(100) < clearing {
				e.Kind = events.CooldownCleared
				delete(model, e.Scope)
			} else {
				model[e.Scope] = e.Until
			}
			log = append(log, e)
			restored.Apply(&e)
		}
		for scope := range 800 {
			c, ok := restored.Cooldown(CooldownKey{Server: "s", Scope: fmt.Sprint(scope)})
			require.Equal(t, !model[fmt.Sprint(scope)].IsZero(), ok)
			require.True(t, model[fmt.Sprint(scope)].Equal(c.Until))
		}
		cut := epoch.Add(time.Duration(len(log)-700) * time.Second)
		old := slices.DeleteFunc(slices.Collect(maps.Values(model)), func(until time.Time) bool { return !until.Before(cut) })
		require.Len(t, slices.Collect(restored.CooldownsOverBy(cut)), len(old))

		var replayed Ledgers
		for i := range log {
			replayed.Apply(&log[i])
		}
		data, err := restored.Snapshot()
		require.NoError(t, err)
		require.True(t, replayed.Matches(data))
		want, err := replayed.Snapshot()
		require.NoError(t, err)
		require.Equal(t, want, data, "equal ledgers give equal bytes")
		require.NoError(t, restored.Restore(data))
		require.Len(t, restored.View().Cooldowns, len(model))
		packings[restored.cooldowns.packed != nil]++

		replayed.Apply(&events.Event{Seq: uint64(len(log)), Kind: events.CooldownStarted, Server: "another"})
		require.False(t, replayed.Matches(data))
	}
	require.Len(t, packings, 2)
}
