package gosdk

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
)

// maxMisses is how many probes in a row a server may leave unanswered.
const maxMisses = 3

// watch probes the server once an interval, and ends it if it has hung. It
// returns when the server is stopping, or has shown that it ignores probes.
func (c *conn) watch(protocolVersion string, interval time.Duration) {
	method, params := frames.MethodPing, json.RawMessage(nil)
	if protocolVersion >= firstModernVersion {
		c.mu.Lock()
		method, params = frames.MethodDiscover, c.discoverParams
		c.mu.Unlock()
	}
	answers := method == frames.MethodDiscover // it has answered such a probe before
	misses, silentSince := 0, time.Now()
	for {
		heard := c.heard.Load()
		answered, running := c.probe(method, params, interval)
		switch {
		case !running:
			return
		case answered || c.heard.Load() != heard:
			answers = answers || answered
			misses, silentSince = 0, time.Now()
		case c.busyBefore(silentSince):
			misses = 0
		default:
			misses++
		}
		if misses == maxMisses {
			if answers {
				c.stopFor(events.CauseHung, fmt.Errorf("it hung: no answer to %s for %s", method, maxMisses*interval))
			}
			return
		}
	}
}

// probe asks once and waits out the interval. An error is as good an answer as any.
func (c *conn) probe(method string, params json.RawMessage, interval time.Duration) (answered, running bool) {
	ctx, cancel := context.WithTimeout(context.Background(), interval)
	defer cancel()
	q, _ := c.ask(ctx, method, params) // what could not be sent is not answered either
	select {
	case <-c.config.Server.Stopping():
		return false, false
	case <-ctx.Done():
	}
	if c.claim(q.id) == nil {
		return true, true
	}
	c.cancel(q, interval) // left in flight, the probe would hold off an idle stop
	return false, true
}

// busyBefore reports whether a call is older than the first unanswered probe. A server that
// does one thing at a time has not come to the probe then. Later calls are no excuse.
func (c *conn) busyBefore(probe time.Time) bool {
	return slices.ContainsFunc(c.tracker.InFlight(), func(r events.Request) bool {
		return !r.Since.After(probe) && !frames.Frame{Method: r.Method}.Probe()
	})
}
