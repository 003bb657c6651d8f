package compat

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestAReleaseSharesALogWithADormantServer(t *testing.T) {
	bothWays(t, func(t *testing.T, current, released version) {
		killed := current.program == os.Getenv("MCPLC_TEST_RELEASE") // one way for each ending
		if killed {
			current, released = released, current
		}
		w := current.run("sleeper", fixture.Polite, "--idle=100ms", "--grace=1m")
		logtest.Await(t, current.dir, func(e events.Event) bool { return e.Kind == events.Dormant })
		released.run("other", fixture.Polite, "--grace=1m").disconnect(t)
		requireNothingLeft(t, released)
		require.Contains(t, released.output("explain", "sleeper"), "sleeper")
		require.Len(t, current.ps().Dormant, 1)

		if killed {
			w.kill(t)
			released.output("reap")
		} else {
			w.requireAnswers(t)
			w.disconnect(t)
		}
		requireNothingLeft(t, current, released)
		require.Empty(t, current.ps().Dormant)
	})
}
