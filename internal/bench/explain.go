//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/replay"
	"github.com/mcplc/mcplc/store"
)

// explainRecent takes the last events of a history for its last hour.
func explainRecent() {
	const recent = 20_000
	explaining := func(dir string) trial {
		var query replay.Query
		reader := must(store.NewReader(dir))
		check(reader.Scan(ctx, must(reader.Last())-recent, func(e *events.Event) error {
			query.Since = e.Time
			return store.ErrStop
		}))
		return func() time.Duration {
			return timed(func() {
				if len(must(replay.Explain(ctx, dir, query)).Servers) == 0 {
					check(fmt.Errorf("no server since %s", query.Since))
				}
			})
		}
	}
	compare("`explain --since` the last 20,000 of a million events; of 100,000", 7, target{atMost: 2}, explaining(longHistory()), explaining(writeHistory(million/10)))
}
