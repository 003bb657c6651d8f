package replay

import (
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

// busy adds a short-lived server every minute.
func (s *script) busy(minutes int) {
	for range minutes {
		s.spawn("brief").ready().stop(events.CauseIdle).exit(0).reap().after(time.Minute)
	}
}

func TestARecentTimeIsExplainedFromTheEndOfTheLog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(*instance)
		// reads is the most events that may be folded, of about 6,000.
		reads uint64
	}{
		"a server that just runs": {func(*instance) {}, 1100},
		"one that is stuck": {func(in *instance) {
			in.stop(events.CauseIdle).exit(0).emit(events.Event{Kind: events.ReapFailed, Processes: []events.Process{child}, Reason: "denied"})
		}, 3100},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScript("")
			s.spawn("bygone").exit(1).reap()
			old := s.spawn("old").ready()
			s.busy(500)
			other := s.spawn("other")
			s.busy(100)
			c.meanwhile(other)
			s.busy(400)
			old.exit(3).reap()
			dir := s.write(t)

			for _, subject := range []string{"", "old", "other", "brief", string(old.id), string(s.run)} {
				q := Query{Subject: subject, Since: s.now.Add(-time.Hour), Zone: time.UTC}
				x, err := Explain(t.Context(), dir, q)
				require.NoError(t, err)
				require.NotNil(t, x.report.shortcut)
				assert.LessOrEqual(t, x.History.Last-x.report.shortcut.Seq, c.reads)
				require.NoError(t, x.WriteHTML(t.Context(), io.Discard))

				src, err := open(dir)
				require.NoError(t, err)
				whole, err := src.analyze(t.Context(), q)
				require.NoError(t, err)
				want, err := json.Marshal(whole.explanation())
				require.NoError(t, err)
				got, err := json.Marshal(x)
				require.NoError(t, err)
				assert.JSONEq(t, string(want), string(got), subject)
			}
			_, err := Explain(t.Context(), dir, Query{Subject: "bygone", Since: s.now.Add(-time.Hour)})
			require.ErrorContains(t, err, "not in that scope or at that time")
		})
	}
}
