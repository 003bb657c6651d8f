package main

import (
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// withCooldowns returns a state directory in which so many scopes have a cooldown.
func withCooldowns(n int) string {
	dir, boot := newDir(), uuid.NewString()
	check(open(engine.Options{Dir: dir}).Close())
	log := must(store.Open(dir, &projector.Ledgers{}, store.Options{}))
	for first := 0; first < n; first += 50 {
		check(log.Update(ctx, func(emit store.Emit) error {
			for i := first; i < first+50; i++ {
				emit(events.Event{
					Kind: events.CooldownStarted, Scope: fmt.Sprint("tenant-", i), Server: "github", Instance: events.InstanceID(uuid.NewString()),
					Fingerprint: events.Fingerprint(uuid.NewString()[:16]), Failures: 1, Duration: time.Hour, Until: time.Now().Add(time.Hour),
					Clock: &events.Clock{Boot: boot}, Reason: fmt.Sprintf("exited with status 1 after %dms: the token has expired", i%400),
				})
			}
			return nil
		}))
	}
	check(log.Close())
	return dir
}

func manyCooldowns() {
	full, empty := withCooldowns(20_000), withCooldowns(0)
	cpu := func(dir string) trial {
		return func() time.Duration {
			p := start(wrapped(dir, polite()...)).ask(initialize)
			p.close()
			return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
		}
	}
	compare("a wrapper's CPU time with 20,000 cooldowns in the ledger; with none", 41, target{atMost: 2}, cpu(full), cpu(empty))
	memory := func(dir string) float64 {
		const copies = 10
		var pids []int
		for range copies {
			p := start(wrapped(dir, polite()...)).ask(initialize)
			defer p.close()
			pids = append(pids, p.cmd.Process.Pid)
		}
		time.Sleep(6 * time.Second)
		return mebibytes(sum(pids, pss)) / copies
	}
	ours, baseline := memory(full), memory(empty)
	row("the same: PSS a wrapper, 10 copies", fmt.Sprintf("%.2f MiB", ours), fmt.Sprintf("%.2f MiB", baseline),
		fmt.Sprintf("%.2f×", ours/baseline), "≤ 2×", met(ours <= 2*baseline))
}
