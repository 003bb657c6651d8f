package sim

import (
	"context"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
)

// keep plays the keeper, whose own code is all system calls. The ladder that it climbs
// and the recording of its account are the real ones.
func (c *child) keep() {
	k := c.keeper
	defer k.slowly(func() { k.m.exit(k.self, "") })
	var order platform.Order
	select {
	case order = <-c.orders:
	case <-c.released:
		return
	case <-k.self.gone:
		return
	case <-c.owner.self.gone:
		if len(c.orders) == 0 {
			return
		}
		order = <-c.orders
	}
	lives := k.slowly(func() { c.start(k) })
	if lives {
		lives = k.slowly(func() { close(c.answered) })
	}
	if !lives || c.startedAs.PID == 0 {
		return
	}
	order.Claim.Leader = c.startedAs.Process()
	started := time.Now()
	select {
	case <-c.released:
	case <-k.self.gone:
	case <-c.owner.self.gone:
	}
	if wait.Closed(c.released) {
		return
	}
	lives = k.slowly(func() {})
	if !lives {
		return
	}

	account := platform.Account{Filing: order.Filing, Instance: c.ID, Cleanup: order.Claim.Cleanup, Died: time.Now()}
	note := func(e events.Event) {
		data, err := events.Encode(&e)
		if err != nil {
			panic(err)
		}
		account.Events = append(account.Events, data)
	}
	note(events.Event{
		Kind: events.Spawned, Time: started, PID: c.leader.PID, PGID: c.leader.PID,
		Leader: &order.Claim.Leader, Containment: events.ContainedByKeeper,
	})
	await(c.waited, k.self.gone, order.Claim.Cleanup.Grace)
	closing := platform.NewTree(k.Table(), order.Claim, c.emptied).End(context.Background(), true, note)
	await(c.waited, k.self.gone, time.Second)
	if wait.Closed(c.waited) {
		note(events.Event{Kind: events.Exited, Time: time.Now(), PID: c.leader.PID, ExitCode: c.leader.status.Code, Signal: c.leader.status.Signal})
	}
	note(closing)
	if !k.Dead() {
		c.owner.Settle(k, account)
	}
}
