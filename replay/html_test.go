package replay

import (
	"context"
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

func TestThePageHasNoMarkupFromTheLog(t *testing.T) {
	x, _ := explain(t, hostileHistory().write(t), "")
	var page strings.Builder
	require.NoError(t, x.WriteHTML(context.Background(), &page))
	assert.Contains(t, page.String(), `\u003cimg src=x`)
	assert.NotContains(t, page.String(), "<img")
	assert.NotContains(t, page.String(), "<!--")
	assert.Equal(t, 3, strings.Count(page.String(), "</script>"))
}

func TestAFullPageKeepsTheLatestTheOpenAndTheTrouble(t *testing.T) {
	s := newScript("")
	open, crashed := s.spawn("files"), s.spawn("files").exit(1).reap()
	var routine []*instance
	for range 10 {
		routine = append(routine, s.spawn("files").stop(events.CauseIdle).exit(0).reap())
	}
	dir := s.write(t)
	x, _ := explain(t, dir, "")
	s.events = nil
	later := s.spawn("files")
	logtest.Write(t, dir, s.events...)

	var page strings.Builder
	require.NoError(t, x.report.draw(context.Background(), &page, 4))
	for in, drawn := range map[*instance]bool{open: true, crashed: true, routine[6]: false, routine[7]: true, later: false} {
		assert.Equal(t, drawn, strings.Contains(page.String(), `{"id":"`+string(in.id)), in.id)
	}
	assert.Contains(t, page.String(), "The timeline leaves out 7 of the earliest instances")
}

func TestAServerDormantSinceBeforeTheKeptHistoryIsDrawn(t *testing.T) {
	s := newScript("")
	s.emit(events.Event{Kind: events.Dormant, Instance: "sleeper", Server: "files", Cause: events.CauseUnused})
	dir := t.TempDir()
	log, err := store.Open(dir, new(projector.Ledgers), store.Options{History: 256 << 10, LockTimeout: time.Minute})
	require.NoError(t, err)
	defer log.Close()
	for logtest.Write(t, dir, s.events...); logtest.Events(t, dir)[0].Seq == 1; {
		require.NoError(t, log.Update(t.Context(), func(emit store.Emit) error {
			emit(events.Event{Kind: events.TaskFailed, Reason: strings.Repeat("x", 16<<10)})
			return nil
		}))
	}
	x, _ := explain(t, dir, "")
	var page strings.Builder
	require.NoError(t, x.WriteHTML(t.Context(), &page))
	assert.Contains(t, page.String(), "files is dormant since 2026-03-01 03:00:00 UTC")
}
