package store_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

func archives(t testing.TB, dir string) []string {
	return slices.DeleteFunc(contents(t, dir), func(name string) bool { return !strings.HasPrefix(name, "events-") })
}

func filler() []events.Event {
	return slices.Repeat([]events.Event{note(strings.Repeat("x", 500))}, 20)
}

// rotate writes until the Log has rotated once more.
func rotate(t testing.TB, l *testLog, dir string) {
	for before := archives(t, dir); slices.Equal(before, archives(t, dir)); {
		l.write(t, filler()...)
	}
}

func size(t testing.TB, dir string) (total int64) {
	for _, name := range contents(t, dir) {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		total += info.Size()
	}
	return total
}

func reader(t testing.TB, path string) *store.Reader {
	r, err := store.NewReader(path)
	require.NoError(t, err)
	return r
}

func load(t testing.TB, path string, upTo uint64) projector.View {
	var ledgers projector.Ledgers
	require.NoError(t, reader(t, path).Load(t.Context(), &ledgers, upTo))
	return ledgers.View()
}

func TestRetentionDropsHistoryButNothingThatIsLive(t *testing.T) {
	dir := stateDir(t)
	const damaged = "damaged-20260101T000000Z.db"
	require.NoError(t, os.WriteFile(filepath.Join(dir, damaged), nil, 0o600))
	l := open(t, dir, store.Options{History: smallHistory})
	sleeper := open(t, dir, store.Options{})
	sleeper.write(t, spawn("live"), events.Event{Kind: events.CooldownStarted, Server: "broken", Failures: 3})
	for range 80 { // half as much again as is kept
		l.write(t, filler()...)
		require.LessOrEqual(t, size(t, dir), int64(smallHistory))
	}
	require.Greater(t, size(t, dir), int64(smallHistory/2))
	require.Contains(t, contents(t, dir), damaged)

	origin, err := reader(t, dir).Begins()
	require.NoError(t, err)
	kept := logtest.Events(t, dir)
	require.Greater(t, origin.Seq, uint64(2))
	require.Equal(t, store.Origin{Seq: kept[0].Seq, Time: kept[0].Time}, origin)
	for _, v := range []projector.View{l.view(t), sleeper.view(t), load(t, dir, 0), load(t, dir, origin.Seq-1), load(t, current(dir), 0)} {
		require.Equal(t, []events.InstanceID{"live"}, active(v))
		require.Len(t, v.Cooldowns, 1)
	}
	require.ErrorContains(t, reader(t, dir).Load(t.Context(), newLedgers(), origin.Seq-2), "history begins later")
	require.Equal(t, kept, sleeper.told()[2:])
	sleeper.write(t)
	require.Zero(t, sleeper.restated.Load())
}

func TestALogThatSleptAcrossRotationsIsToldEverything(t *testing.T) {
	dir := stateDir(t)
	l, sleeper := open(t, dir, store.Options{History: smallHistory}), open(t, dir, store.Options{})
	sleeper.write(t, spawn("first"))
	for _, id := range []events.InstanceID{"a", "b", "c"} {
		l.write(t, spawn(id))
		rotate(t, l, dir)
	}
	sleeper.write(t, spawn("last"))
	require.Equal(t, logtest.Events(t, dir), sleeper.told())
	require.Equal(t, []events.InstanceID{"first", "a", "b", "c", "last"}, active(sleeper.view(t)))
}

func TestARotationCanBeCutOffAtEveryStep(t *testing.T) {
	whole := stateDir(t)
	l := open(t, whole, store.Options{History: smallHistory})
	l.write(t, spawn("live"))
	rotate(t, l, whole)
	want, archive := logtest.Events(t, whole), archives(t, whole)[0]
	full, next := read(t, filepath.Join(whole, archive)), read(t, current(whole))
	for name, files := range map[string]map[string][]byte{
		"before it began":        {"events.db": full},
		"successor half written": {"events.db": full, "events.tmp": next[:3*pageSize]},
		"successor written":      {"events.db": full, "events.tmp": next},
		"successor named":        {"events.db": full, "events.next": next},
		"full file archived":     {archive: full, "events.next": next},
		"successor in place":     {archive: full, "events.db": next},
	} {
		t.Run(name, func(t *testing.T) {
			dir := stateDir(t)
			for name, data := range files {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
			}
			logtest.Verify(t, dir)
			require.Equal(t, want, logtest.Events(t, dir))
			l := open(t, dir, store.Options{History: smallHistory})
			l.write(t, note("after"))
			require.Equal(t, slices.Concat(want, l.told()), logtest.Events(t, dir))
			require.Len(t, l.told(), 1)
			require.Len(t, l.view(t).Active, 1)
			require.Equal(t, []string{archive, "events.db", "events.lock"}, contents(t, dir))
		})
	}
}

func TestAMillionEventsWhileOneServerStaysUp(t *testing.T) {
	t.Parallel()
	total, history := 1_000_000, int64(64<<20)
	if raceDetector || testing.Short() || runtime.GOOS == "windows" { // too slow there for the full size
		total, history = total/32, history/32
	}
	dir := uncheckedDir(t)
	l, err := store.Open(dir, newLedgers(), store.Options{History: history})
	require.NoError(t, err)
	defer l.Close()
	require.NoError(t, l.Update(t.Context(), updating(spawn("live"))))
	cycles := slices.Repeat([]events.Event{spawn("brief"), {Kind: events.Reaped, Run: "run", Instance: "brief"}}, total/400)
	for range 200 {
		require.NoError(t, l.Update(t.Context(), updating(cycles...)))
		require.LessOrEqual(t, size(t, dir), history)
	}
	require.Equal(t, []events.InstanceID{"live"}, active(load(t, dir, 0)))

	report, err := store.Verify(t.Context(), dir, newLedgers)
	require.NoError(t, err)
	require.Empty(t, report.Problems)
	require.Greater(t, report.Begins.Seq, uint64(1))
	require.Greater(t, report.Events, uint64(total/2))
}
