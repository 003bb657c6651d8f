package view

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// fill appends a hundred events to a log that keeps the least history it can, in a
// file that a few such calls rotate.
func fill(t *testing.T, dir string) {
	require.NoError(t, os.MkdirAll(dir, 0o700))
	log, err := store.Open(dir, new(projector.Ledgers), store.Options{History: 1})
	require.NoError(t, err)
	require.NoError(t, log.Update(t.Context(), func(emit store.Emit) error {
		for range 100 {
			emit(events.Event{Kind: events.TaskFailed, Server: "files", Reason: strings.Repeat(".", 200)})
		}
		return nil
	}))
	require.NoError(t, log.Close())
}

// follow returns a function that gives the seq of the next event that a follower prints.
func follow(t *testing.T, dir string, o LogOptions) (next func() uint64) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	r, w := io.Pipe()
	done := make(chan struct{})
	o.Follow = true
	go func() {
		defer close(done)
		w.CloseWithError(ListLog(ctx, dir, o, NewLogPrinter(w, true)))
	}()
	t.Cleanup(func() { cancel(); r.Close(); <-done })
	lines := bufio.NewScanner(r)
	return func() uint64 {
		require.True(t, lines.Scan(), "the follower ended: %v", lines.Err())
		var e events.Event
		require.NoError(t, json.Unmarshal(lines.Bytes(), &e))
		return e.Seq
	}
}

func TestFollowingMissesAndRepeatsNothingAcrossRotations(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state") // which does not exist yet
	next := follow(t, dir, LogOptions{Warn: func(s string) { t.Error(s) }})
	for seq := uint64(1); seq <= 1200; seq++ {
		if seq%200 == 1 {
			fill(t, dir)
			fill(t, dir)
		}
		require.Equal(t, seq, next())
	}
	require.Greater(t, logtest.Events(t, dir)[0].Seq, uint64(1), "files were rotated and dropped")
	logtest.Verify(t, dir)
}

func TestFollowingAServerThatHasNotStartedYet(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	fill(t, dir)
	warned, none := make(chan string, 1), 0
	next := follow(t, dir, LogOptions{LogFilter: LogFilter{Servers: []string{"later"}}, Tail: &none, Warn: func(s string) { warned <- s }})
	assert.Contains(t, <-warned, `no server "later"`)
	logtest.Write(t, dir, events.Event{Kind: events.TaskFailed, Server: "files"}, events.Event{Kind: events.TaskFailed, Server: "later"})
	assert.Equal(t, uint64(102), next())
	logtest.Verify(t, dir)
}

func TestResumingAfterEventsWereDropped(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	for range 16 {
		fill(t, dir)
	}
	defer logtest.Verify(t, dir)
	kept := logtest.Events(t, dir)
	first := kept[0].Seq
	list := func(after uint64) (warnings []string, err error) {
		var out strings.Builder
		err = ListLog(t.Context(), dir, LogOptions{After: after, Warn: func(s string) { warnings = append(warnings, s) }}, NewLogPrinter(&out, false))
		assert.Len(t, slices.Collect(strings.Lines(out.String())), len(kept))
		return warnings, err
	}

	warnings, err := list(0)
	require.NoError(t, err)
	assert.Regexp(t, `^the kept history begins at .* with event \d+$`, strings.Join(warnings, "\n"))
	_, err = list(first - 1)
	require.NoError(t, err)
	_, err = list(5)
	assert.ErrorContains(t, err, "events 6 to ")

	warned := make(chan string, 1)
	assert.Equal(t, first, follow(t, dir, LogOptions{After: 5, Warn: func(s string) { warned <- s }})())
	assert.Contains(t, <-warned, "are no longer kept")
}

func TestFollowingGoesOnPastDamage(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	task := func(reason string) events.Event { return events.Event{Kind: events.TaskFailed, Reason: reason} }
	logtest.Write(t, dir, task("readable"), task("victim"))
	path := filepath.Join(dir, "events.db")
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(file, []byte("victim"), []byte("broken")), 0o600))

	warned, few := make(chan string, 10), 5
	next := follow(t, dir, LogOptions{LogFilter: LogFilter{Kinds: []events.Kind{events.TaskFailed}}, Tail: &few, Warn: func(s string) { warned <- s }})
	assert.Equal(t, uint64(1), next())
	assert.Contains(t, <-warned, "event 2 is missing")
	logtest.Write(t, dir, task("after the repair"))
	assert.Equal(t, uint64(4), next())
	assert.Empty(t, warned)
	logtest.Verify(t, dir)
}
