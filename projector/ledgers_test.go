package projector_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

// fold numbers the events, a second apart, and folds them into new ledgers.
func fold(all ...events.Event) *projector.Ledgers {
	l := new(projector.Ledgers)
	for i, e := range all {
		e.Seq, e.Time = uint64(i+1), second(i+1)
		l.Apply(&e)
	}
	return l
}

func second(n int) time.Time { return time.Unix(int64(n), 0).UTC() }

// story makes events of the given kinds about one run and one instance.
func story(kinds ...events.Kind) (all []events.Event) {
	for _, kind := range kinds {
		all = append(all, events.Event{Kind: kind, Run: "r", Instance: "i", Scope: "work", Server: "files"})
	}
	return all
}

func process(pid int, start uint64) events.Process {
	return events.Process{Identity: events.Identity{PID: pid, Start: start}}
}

func TestAnInstanceMovesThroughItsStates(t *testing.T) {
	const closed = projector.State("")
	for name, c := range map[string]struct {
		kinds []events.Kind
		want  projector.State
	}{
		"intent":              {nil, projector.Starting},
		"spawned":             {[]events.Kind{events.Spawned}, projector.Running},
		"ready":               {[]events.Kind{events.Spawned, events.Ready}, projector.Ready},
		"asked to stop":       {[]events.Kind{events.Spawned, events.StopRequested}, projector.Stopping},
		"exited":              {[]events.Kind{events.Spawned, events.Exited}, projector.Stopping},
		"late ready":          {[]events.Kind{events.StopRequested, events.Spawned, events.Ready}, projector.Stopping},
		"left processes":      {[]events.Kind{events.Exited, events.OrphanDetected, events.KillSent}, projector.Orphaned},
		"owner crashed":       {[]events.Kind{events.Spawned, events.RunCrashed}, projector.Orphaned},
		"owner closed":        {[]events.Kind{events.Spawned, events.RunEnded}, projector.Orphaned},
		"unkillable":          {[]events.Kind{events.ReapFailed, events.RunCrashed}, projector.Stuck},
		"unknown kinds":       {[]events.Kind{"from_the_future", events.Lost}, projector.Starting},
		"never started":       {[]events.Kind{events.SpawnFailed}, closed},
		"reaped":              {[]events.Kind{events.ReapFailed, events.Reaped}, closed},
		"news after its end":  {[]events.Kind{events.Reaped, events.Exited, events.Spawned}, closed},
		"intent stated again": {[]events.Kind{events.Ready, events.SpawnRequested}, projector.Ready},
	} {
		t.Run(name, func(t *testing.T) {
			l := fold(slices.Concat(story(events.RunStarted, events.SpawnRequested), story(c.kinds...))...)
			in, open := l.Instance("i")
			require.Equal(t, c.want, in.State)
			v := l.View()
			require.Equal(t, open && !c.want.Orphan(), len(v.Active) == 1)
			require.Equal(t, c.want.Orphan(), len(v.Orphans) == 1)
			require.Equal(t, open, len(slices.Collect(l.Copies("work", "files"))) == 1)
			require.Empty(t, slices.Collect(l.Copies("", "files")))
		})
	}
}

func TestARunThatIsOverStaysUntilItsLastInstanceCloses(t *testing.T) {
	all := story(events.RunStarted, events.SpawnRequested, events.RunCrashed, events.RunEnded, events.Reaped)
	run, _ := fold(all[:4]...).Run("r")
	require.Equal(t, projector.RunCrashed, run.State)
	require.Empty(t, fold(all...).View().Runs)
	require.Empty(t, fold(story(events.RunStarted, events.RunEnded)...).View().Runs)
	require.Len(t, fold(story(events.RunStarted, events.SpawnRequested, events.Reaped)...).View().Runs, 1)
}

func TestOnlyARunsOwnEventsShowItAlive(t *testing.T) {
	all := story(events.RunStarted, events.SpawnRequested, events.StopRequested, events.KillSent)
	all[2].By, all[3].Actor = "other", events.ActorKeeper
	run, _ := fold(all...).Run("r")
	require.Equal(t, second(2), run.LastSeen)
}

func TestASampleReplacesTheMembersAndOtherEventsAddToThem(t *testing.T) {
	leader, child, reused := process(10, 1), process(11, 2), process(11, 9)
	all := story(events.SpawnRequested, events.Spawned, events.DescendantsSeen, events.OrphanDetected)
	all[1].Leader = &leader
	all[2].Processes = append(make([]events.Process, 0, 8), child)
	all[3].Processes = []events.Process{child, reused}
	for n, want := range map[int][]events.Process{2: {leader}, 3: {child}, 4: {child, reused}} {
		in, _ := fold(all[:n]...).Instance("i")
		require.Equal(t, want, in.Processes)
	}
	require.Zero(t, all[2].Processes[:2][1], "an event's slice is never written to")
}

func TestTheFirstStopRequestGivesTheCause(t *testing.T) {
	all := story(events.Adopted, events.StopRequested, events.StopRequested)
	all[1].Cause, all[2].Cause = events.CauseIdle, events.CauseShutdown
	in, _ := fold(all...).Instance("i")
	require.Equal(t, events.CauseIdle, in.Cause)
}

func TestACooldownBelongsToItsFingerprintAndOutlivesItsRun(t *testing.T) {
	all := story(events.RunStarted, events.CooldownStarted, events.CooldownStarted, events.RunCrashed, events.CooldownCleared, events.CooldownCleared)
	all[2].Failures, all[4].Fingerprint = 2, "mended"
	c, _ := fold(all[:5]...).Cooldown(projector.CooldownKey{Scope: "work", Server: "files"})
	require.Equal(t, 2, c.Failures)
	require.Empty(t, fold(all...).View().Cooldowns)
}

func TestNoClockStepStretchesACooldown(t *testing.T) {
	c := projector.Cooldown{Until: second(1060), Duration: time.Minute, Clock: events.Clock{Boot: "a", Uptime: time.Hour}}
	for name, now := range map[string]struct {
		wall   int
		boot   string
		uptime time.Duration
		want   time.Duration
	}{
		"running":               {1020, "a", time.Hour + 20*time.Second, 40 * time.Second},
		"over":                  {1070, "a", time.Hour + 70*time.Second, 0},
		"clock set back":        {0, "a", time.Hour + 20*time.Second, 40 * time.Second},
		"clock set forward":     {9999, "a", time.Hour + 20*time.Second, 40 * time.Second},
		"rebooted":              {1050, "b", 5 * time.Second, 10 * time.Second},
		"rebooted and set back": {0, "b", 5 * time.Second, 55 * time.Second},
	} {
		require.Equal(t, now.want, c.Left(second(now.wall), events.Clock{Boot: now.boot, Uptime: now.uptime}), name)
	}
}

func TestEmptyLedgersPrintAsEmptyArrays(t *testing.T) {
	l := fold(story(events.RunStarted, events.SpawnRequested)...)
	require.Error(t, l.Restore([]byte("not a snapshot")))
	require.NoError(t, l.Restore(nil))
	data, err := json.Marshal(l.View())
	require.NoError(t, err)
	require.JSONEq(t, `{"seq":0,"runs":[],"active":[],"orphans":[],"dormant":[],"cooldowns":[]}`, string(data))
}
