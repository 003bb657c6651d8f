package projector_test

import (
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// TestMain fixes the seed and the effort, which -rapid.seed and -rapid.checks override.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")); err != nil {
		panic(err)
	}
	m.Run()
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

var processes = rapid.Custom(func(t *rapid.T) events.Process {
	p := process(rapid.IntRange(2, 5).Draw(t, "pid"), rapid.Uint64Range(1, 2).Draw(t, "start"))
	p.Inode, p.Name, p.Spared = oneOf[uint64](t, "inode", 0, 7), "node", oneOf(t, "spared", "", events.SparedAgent)
	return p
})

// anyEvent draws from few names, so that events meet, and in any order, since damage
// and racing writers can produce any.
var anyEvent = rapid.Custom(func(t *rapid.T) events.Event {
	when := time.Unix(rapid.Int64Range(1, 100).Draw(t, "time"), 123).UTC()
	p := processes.Draw(t, "process")
	return events.Event{
		Kind:        rapid.SampledFrom(append(events.Kinds(), "from_the_future")).Draw(t, "kind"),
		Time:        when,
		Run:         oneOf[events.RunID](t, "run", "r1", "r2"),
		Instance:    oneOf[events.InstanceID](t, "instance", "i1", "i2", "i3"),
		Previous:    oneOf[events.InstanceID](t, "previous", "", "i1", "i2"),
		Scope:       oneOf(t, "scope", "", "caf\xe9"),
		Server:      "files",
		Fingerprint: oneOf[events.Fingerprint](t, "fingerprint", "f1", "f2"),
		Actor:       oneOf(t, "actor", "", events.ActorKeeper),
		Cause:       oneOf(t, "cause", events.CauseIdle, events.CauseShutdown, events.CauseUnused, events.CauseRequested),
		Containment: oneOf(t, "containment", events.ContainedByKeeper, events.ContainedByNothing),
		Processes:   append([]events.Process(nil), rapid.SliceOfN(processes, 0, 2).Draw(t, "processes")...),
		PID:         p.PID, PGID: p.PID, Leader: &p, Owner: &p, Ancestors: []events.Identity{p.Identity},
		Command: []string{"npx", "\xff"}, Dir: "/work", Client: "editor", Reason: "because", Failures: p.PID,
		Cleanup: &events.Cleanup{Grace: time.Second, Spare: []string{"gradle*"}, Keeper: p.Identity},
		Place:   &events.Place{Host: "host", Boot: "boot", Namespace: 4},
		Until:   when.Add(time.Minute), Duration: time.Minute, Clock: &events.Clock{Boot: "boot", Uptime: time.Hour},
	}
})

func replay(l *projector.Ledgers, all []events.Event) *projector.Ledgers {
	for _, e := range all {
		l.Apply(&e)
	}
	return l
}

func requireSame(t require.TestingT, want, got *projector.Ledgers) {
	require.Equal(t, want.View(), got.View())
	wantBytes, err := want.Snapshot()
	require.NoError(t, err)
	gotBytes, err := got.Snapshot()
	require.NoError(t, err)
	require.Equal(t, wantBytes, gotBytes)
}

func TestSnapshotPlusTailEqualsAFullReplay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(anyEvent, 20, 60).Draw(t, "events")
		for i := range all {
			all[i].Seq = uint64(i + 1)
		}
		whole := replay(new(projector.Ledgers), all)
		var head, restored projector.Ledgers
		for cut := range all {
			snapshot, err := head.Snapshot()
			require.NoError(t, err)
			require.NoError(t, restored.Restore(snapshot))
			require.Equal(t, whole.View(), replay(&restored, all[cut:]).View())
			head.Apply(&all[cut])
		}
		requireSame(t, whole, &restored)
	})
}

// Two writers take turns and reopen at random. Their events are large and their files
// small, so that snapshots and rotations fall between any two.
func TestSnapshotPlusTailEqualsAFullReplayThroughARealLog(t *testing.T) {
	root, rotated := t.TempDir(), false
	rapid.Check(t, func(rt *rapid.T) {
		dir, err := os.MkdirTemp(root, "state")
		require.NoError(rt, err)
		var logs [2]*store.Log
		var ledgers [2]projector.Ledgers
		reopen := func(i int) {
			logs[i], err = store.Open(dir, &ledgers[i], store.Options{History: 1 << 20, LockTimeout: time.Minute})
			require.NoError(rt, err)
		}
		for i := range logs {
			reopen(i)
			defer func() { logs[i].Close() }()
		}
		var all []events.Event
		for _, batch := range rapid.SliceOfN(rapid.SliceOfN(anyEvent, 2, 6), 3, 8).Draw(rt, "batches") {
			i := rapid.IntRange(0, 1).Draw(rt, "writer")
			if rapid.Bool().Draw(rt, "reopen") {
				require.NoError(rt, logs[i].Close())
				reopen(i)
			}
			require.NoError(rt, logs[i].Update(t.Context(), func(emit store.Emit) error {
				for _, e := range batch {
					e.Seq, e.Stderr = uint64(len(all)+1), strings.Repeat("x", 7000)
					emit(e)
					all = append(all, e)
				}
				return nil
			}))
			logs[i].Peek(func() { requireSame(rt, replay(new(projector.Ledgers), all), &ledgers[i]) })
		}
		r, err := store.NewReader(dir)
		require.NoError(rt, err)
		upTo := rapid.IntRange(1, len(all)).Draw(rt, "up to")
		var loaded projector.Ledgers
		require.NoError(rt, r.Load(t.Context(), &loaded, uint64(upTo)))
		requireSame(rt, replay(new(projector.Ledgers), all[:upTo]), &loaded)
		logtest.Verify(t, dir)

		files, err := os.ReadDir(dir)
		require.NoError(rt, err)
		rotated = rotated || slices.ContainsFunc(files, func(f os.DirEntry) bool { return strings.HasPrefix(f.Name(), "events-") })
	})
	require.True(t, rotated)
}
