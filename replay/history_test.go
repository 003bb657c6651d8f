package replay

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/replay/internal/analysis"
	"github.com/mcplc/mcplc/replay/internal/page"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/store"
)

func TestEveryMomentIsWhatTheProjectorFolds(t *testing.T) {
	dir := incident().write(t)
	all := logtest.Events(t, dir)
	var ledgers projector.Ledgers
	for i, e := range all {
		ledgers.Apply(&e)
		points := []Point{{Seq: e.Seq}}
		if i+1 == len(all) || all[i+1].Time.After(e.Time) {
			points = append(points, Point{Time: e.Time})
		}
		for _, at := range points {
			m, err := At(context.Background(), dir, at)
			require.NoError(t, err)
			assert.Equal(t, ledgers.View(), m.View, at)
			assert.Equal(t, e.Time, m.Time)
		}
	}
}

func TestATimeThatTheClockShowedTwice(t *testing.T) {
	s := newScript("")
	in := s.spawn("files").after(time.Hour).ready()
	in.after(-time.Hour).exit(0).reap()
	m, err := At(context.Background(), s.write(t), Point{Time: epoch.Add(time.Minute)})
	require.NoError(t, err)
	assert.Len(t, m.Active, 1)
	assert.Equal(t, 2, m.Late)
}

func TestHistoryThatBeginsInMidInstance(t *testing.T) {
	s := newScript("")
	old := s.spawn("old").ready()
	for range 2000 {
		s.spawn("filler").after(time.Second).stop(events.CauseIdle).exit(0).reap()
	}
	dir := filepath.Join(t.TempDir(), "state")
	require.NoError(t, os.Mkdir(dir, 0o700))
	log, err := store.Open(dir, new(projector.Ledgers), store.Options{History: 1})
	require.NoError(t, err)
	for batch := range 50 {
		require.NoError(t, log.Update(context.Background(), func(emit store.Emit) error {
			for _, e := range s.events[batch*len(s.events)/50 : (batch+1)*len(s.events)/50] {
				e.Reason = strings.Repeat(".", 400)
				emit(e)
			}
			return nil
		}))
	}
	require.NoError(t, log.Close())
	defer logtest.Verify(t, dir)

	// The last commit filled a file, so the current one has only the ledgers.
	m, err := At(context.Background(), filepath.Join(dir, "events.db"), Point{})
	require.NoError(t, err)
	require.Greater(t, m.History.First, m.History.Last)
	assert.Equal(t, old.id, m.Active[0].ID)
	_, err = At(context.Background(), filepath.Join(dir, "events.db"), Point{Time: s.now})
	assert.ErrorContains(t, err, "older events are in the state directory's other files")

	s.events = nil
	s.spawn("filler")
	logtest.Write(t, dir, old.after(time.Second).exit(3).reap().events...)
	for _, path := range []string{dir, filepath.Join(dir, "events.db")} {
		x, text := explain(t, path, "old")
		require.Greater(t, x.History.First, uint64(4))
		assert.Equal(t, Outcome("crashed"), x.Accounts[0].Outcome)
		assert.Contains(t, text, "It started at 2026-03-01 03:00:00 UTC, before the kept history, as pid 200: npx old\n  It became ready; when is unknown.")
		assert.Contains(t, text, "The kept history begins at ")

		m, err := At(context.Background(), path, Point{Time: x.History.Begins})
		require.NoError(t, err)
		assert.Equal(t, old.id, m.Active[0].ID)
		for _, at := range []Point{{Seq: 1}, {Time: epoch}} {
			_, err = At(context.Background(), path, at)
			assert.ErrorContains(t, err, "is before the kept history, which begins at ")
		}
	}
}

// Several processes and versions write one log, and damage takes any part of it.
func TestAnyEventsCanBeTold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		found := analysis.New(analysis.Query{})
		drawn := page.Begin(io.Discard, time.UTC)
		instances := map[events.InstanceID]int{}
		folder := story.NewFolder(projector.View{},
			func(l *story.Instance) {
				instances[l.ID]++
				found.Instance(l)
				drawn.Instance(l, func(int) string { return "" })
			},
			func(r *story.Run) { found.Run(r); drawn.Run(r, r.Left) })
		for seq := range rapid.Uint64Range(0, 30).Draw(t, "events") {
			e := events.Event{
				Seq: seq + 1, Time: epoch.Add(time.Duration(rapid.IntRange(0, 9).Draw(t, "time")) * time.Second),
				Kind:     rapid.SampledFrom(events.Kinds()).Draw(t, "kind"),
				Run:      rapid.SampledFrom([]events.RunID{"r", "r", ""}).Draw(t, "run"),
				Instance: rapid.SampledFrom([]events.InstanceID{"a", "a", "b", ""}).Draw(t, "instance"),
				Actor:    rapid.SampledFrom([]events.Actor{"", events.ActorKeeper, events.ActorRecovery, "émigré"}).Draw(t, "actor"),
				Signal:   rapid.SampledFrom([]events.Signal{"", events.SIGTERM, events.SIGKILL}).Draw(t, "signal"),
				Cause:    rapid.SampledFrom([]events.Cause{"", events.CauseClientClosed, events.CauseFailed, events.CauseOwnerDied}).Draw(t, "cause"),
				Client:   rapid.SampledFrom([]string{"", "zed"}).Draw(t, "client"),
				Restated: rapid.Bool().Draw(t, "restated"),
			}
			require.NotContains(t, Line(&e, time.UTC), "\n")
			folder.Apply(&e)
		}
		folder.Flush()
		answer, err := found.Result()
		require.NoError(t, err)
		require.NoError(t, drawn.End(page.Summary{Begins: epoch, Ends: epoch, Result: answer}))
		for id, told := range instances {
			require.Equal(t, 1, told, id)
		}
	})
}
