package tree

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

// counting has one counter for the whole machine.
type counting struct {
	*machine
	kills int
}

func (*counting) OOMCounter(int) string         { return "all" }
func (c *counting) OOMKills(string) (int, bool) { return c.kills, true }

func TestOnlyARecentKillForMemoryCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, leader := newMachine()
		table := &counting{m, 5}
		tree := New(table, Claim{Leader: leader.Process(), Cleanup: events.Cleanup{Keeper: identity(keeperPID)}}, m.emptied)
		tree.watchOOM(nil)
		assert.False(t, tree.OOM(), "kills before the server")

		table.kills++
		tree.watchOOM(nil)
		assert.True(t, tree.OOM(), "a sample between the kill and the launcher's exit")
		time.Sleep(oomLag)
		assert.False(t, tree.OOM(), "a neighbour's, some time ago")

		table.kills++
		tree.End(context.Background(), false, func(events.Event) {})
		assert.False(t, tree.OOM(), "the ladder's own SIGKILL")
	})
}
