package tree

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

func TestTheGraceCountsFromTheSIGTERM(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, _ := newMachine()
		m.duringScan = func() {
			time.Sleep(3 * grace)
			m.duringScan = func() {}
		}
		var asked, killed time.Time
		m.beforeSignal = func(*process) { asked = time.Now(); m.beforeSignal = func(*process) {} }
		m.afterKill = func() { killed = time.Now() }

		assert.Equal(t, events.Reaped, m.end().Kind)
		assert.Equal(t, grace, killed.Sub(asked))
	})
}
