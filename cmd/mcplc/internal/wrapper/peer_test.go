package wrapper

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

func TestThePeerOfStdinIsTheClient(t *testing.T) {
	process := func(pid int) events.Process { return events.Process{Identity: events.Identity{PID: pid}} }
	parentOf := func(child events.Process) (events.Process, error) {
		if child.PID == 1 {
			return events.Process{}, platform.ErrGone
		}
		return process(child.PID / 10), nil
	}
	assert.Equal(t, Lineage{{process(1000), ClientEnded}}, upTo(1000, process(1000), parentOf))
	assert.Equal(t, Lineage{{process(1000), LauncherEnded}, {process(100), ClientEnded}}, upTo(100, process(1000), parentOf))
	assert.Empty(t, upTo(77, process(1000), parentOf), "a peer that is no ancestor")
	assert.Empty(t, upTo(0, process(1000), parentOf))
}
