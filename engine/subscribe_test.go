package engine_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestASubscriptionGetsItsRunsEventsInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, engine.Options{})
	sub := r.Subscribe()
	newRig(t, engine.Options{Dir: r.dir}).spawn(engine.Spec{}, fixture.Polite)
	r.spawn(engine.Spec{}, fixture.Deaf)
	require.NoError(t, r.Close())

	var want, got []uint64
	for _, e := range logtest.Events(t, r.dir)[1:] {
		if e.Run == r.Run() {
			want = append(want, e.Seq)
		}
	}
	for e := range sub.Events() {
		got = append(got, e.Seq)
	}
	require.Equal(t, want, got)
	sub.Close()
}

func TestNeitherASubscriberNorALoggerBlocksTheEngine(t *testing.T) {
	t.Parallel()
	unread, blocked := io.Pipe()
	defer unread.Close()
	r := newRig(t, engine.Options{Logger: slog.New(slog.NewTextHandler(blocked, nil))})
	sub := r.Subscribe()
	const tasks = 1100
	for range tasks {
		require.NoError(t, r.Go("failing", func(context.Context) error { return errors.New("no") }))
	}
	s := r.spawn(engine.Spec{}, fixture.Stubborn)
	require.NoError(t, r.Close())

	require.Empty(t, s.Alive())
	require.Len(t, r.events(events.TaskFailed), tasks)
	require.EqualValues(t, len(logtest.Events(t, r.dir))-1, uint64(len(sub.Events()))+sub.Dropped())
	require.NotZero(t, sub.Dropped())
}
