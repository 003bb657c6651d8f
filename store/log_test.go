package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

func TestADecisionSeesWhatOthersAppended(t *testing.T) {
	dir := stateDir(t)
	a, b := open(t, dir, store.Options{}), open(t, dir, store.Options{})
	a.write(t, spawn("one"))
	require.NoError(t, b.Update(t.Context(), func(emit store.Emit) error {
		_, seen := b.ledgers.Instance("one")
		assert.True(t, seen)
		emit(spawn("two"))
		_, seen = b.ledgers.Instance("two")
		assert.True(t, seen, "an event is folded at once")
		return nil
	}))
	require.Len(t, a.view(t).Active, 2)
	require.Equal(t, logtest.Events(t, dir), a.told())
	require.Equal(t, a.told(), b.told())
}

func TestCommittedBeginsAfterOpen(t *testing.T) {
	dir := stateDir(t)
	logtest.Write(t, dir, note("before"))
	l := open(t, dir, store.Options{})
	l.write(t, note("after"))
	require.Equal(t, []string{"after"}, reasons(l.told()))
}

func TestNothingIsWrittenWithoutAnEvent(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	l.view(t)
	require.Empty(t, contents(t, dir))
	l.write(t)
	require.NoFileExists(t, current(dir))

	l.write(t, note("x"))
	before := read(t, current(dir))
	l.write(t)
	require.Equal(t, before, read(t, current(dir)))
}

func TestAFailedDecisionLeavesNoTrace(t *testing.T) {
	refusal := errors.New("no")
	for name, fail := range map[string]func(store.Emit) error{
		"no":       func(store.Emit) error { return refusal },
		"panicked": func(store.Emit) error { panic("oops") },
		"no kind":  func(emit store.Emit) error { emit(events.Event{}); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			dir := stateDir(t)
			l := open(t, dir, store.Options{})
			l.write(t, spawn("old"))
			l.Post(emitting(spawn("kept")))
			err := l.Update(t.Context(), func(emit store.Emit) error {
				emit(spawn("dropped"))
				return fail(emit)
			})
			require.ErrorContains(t, err, name)
			l.write(t, spawn("later"))
			require.Equal(t, []events.InstanceID{"old", "kept", "later"}, active(l.view(t)))
			require.Len(t, logtest.Events(t, dir), 3)
		})
	}
}

func TestConcurrentUpdatesShareCommitsAndKeepTheirOrder(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	var all sync.WaitGroup
	for g := range 32 {
		all.Go(func() {
			for i := range 20 {
				l.Post(emitting(events.Event{Kind: events.Ready, PID: g, Failures: 2 * i}))
				assert.NoError(t, l.Update(t.Context(), updating(events.Event{Kind: events.Ready, PID: g, Failures: 2*i + 1})))
			}
		})
	}
	all.Wait()
	next := map[int]int{}
	for _, e := range logtest.Events(t, dir) {
		require.Equal(t, next[e.PID], e.Failures)
		next[e.PID]++
	}
	require.Len(t, l.told(), 32*40)
	require.Less(t, commits(t, dir), 32*20)
}

func TestCloseWritesWhatWasPostedAndRefusesMore(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	for i := range 100 {
		l.Post(emitting(note(fmt.Sprint(i))))
	}
	require.NoError(t, l.Close())
	require.NoError(t, l.Close())
	require.Len(t, logtest.Events(t, dir), 100)
	require.ErrorIs(t, l.Update(t.Context(), updating()), store.ErrClosed)
	require.ErrorIs(t, <-l.Post(emitting()), store.ErrClosed)
	require.ErrorIs(t, l.View(t.Context(), func() {}), store.ErrClosed)
}

func TestAnUpdateThatBeganOutlivesItsContext(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, l.Update(ctx, func(emit store.Emit) error {
		cancel()
		emit(note("x"))
		return nil
	}))
	require.ErrorIs(t, l.Update(ctx, updating(note("y"))), context.Canceled)
	require.Equal(t, []string{"x"}, reasons(logtest.Events(t, dir)))
}

func TestAnEventKeepsItsTimeAndSharesNoMemory(t *testing.T) {
	l := open(t, stateDir(t), store.Options{})
	e := spawn("one")
	e.Time, e.Command = time.Unix(1000, 5), []string{"server"}
	l.write(t, e)
	e.Command[0] = "changed"
	in := l.view(t).Active[0]
	require.Equal(t, time.Unix(1000, 5).UTC(), in.Time)
	require.Equal(t, []string{"server"}, in.Command)
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	require.NoError(t, os.Mkdir(dir, 0o700))
	early := open(t, dir, store.Options{})
	logtest.WriteNewer(t, dir)
	for _, damaged := range []bool{false, true} {
		if damaged {
			overwrite(t, current(dir), 0, make([]byte, pageSize))
		}
		before := read(t, current(dir))
		_, err := store.Open(dir, new(projector.Ledgers), store.Options{})
		require.ErrorIs(t, err, store.ErrNewerFormat)
		require.ErrorContains(t, err, "format 2")
		_, err = store.NewReader(dir)
		require.ErrorIs(t, err, store.ErrNewerFormat)
		require.ErrorIs(t, early.Update(t.Context(), updating(note("x"))), store.ErrNewerFormat)
		require.Equal(t, before, read(t, current(dir)))
		require.Equal(t, []string{"events.db", "events.lock"}, contents(t, dir))
	}
}

func TestUnknownKindsAndFieldsSurviveARepair(t *testing.T) {
	dir := stateDir(t)
	logtest.Write(t, dir, note("known"))
	payload, err := codec.Marshal(map[int]any{1: 2, 2: 7, 3: "from_the_future", 900: []string{"a new field"}})
	require.NoError(t, err)
	appendRaw(t, dir, payload)
	overwrite(t, current(dir), 0, make([]byte, pageSize))
	logtest.Write(t, dir, note("after"))
	require.Equal(t, []events.Kind{events.TaskFailed, "from_the_future", events.LogDamaged, events.TaskFailed}, kinds(logtest.Events(t, dir)))
	require.Contains(t, string(read(t, current(dir))), string(payload))
}
