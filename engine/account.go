package engine

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// A keeper that has ended its dead owner's tree comes here to record that. It is not
// the host, though it runs the host's executable, and must never reach main.
func init() {
	if account, ok := platform.KeeperAccount(); ok {
		if recordAccount(account) != nil {
			syscall.Exit(1) // the next run closes the record
		}
		syscall.Exit(0)
	}
}

func recordAccount(account platform.Account) error {
	sys, err := newLocal(account.StateDir)
	if err != nil {
		return err
	}
	history, _ := sys.history(0) // a bad setting would have kept the owner from opening
	ledgers := &projector.Ledgers{}
	log, err := store.Open(account.StateDir, ledgers, store.Options{History: history})
	if err != nil {
		return err
	}
	defer log.Close()
	return settleAccount(sys, log, ledgers, account)
}

func settleAccount(sys system, log journal, ledgers *projector.Ledgers, account platform.Account) error {
	steps := make([]events.Event, len(account.Events))
	for i, data := range account.Events {
		if err := events.Decode(data, &steps[i]); err != nil {
			return err
		}
	}
	steps, closing := steps[:len(steps)-1], steps[len(steps)-1]
	slices.SortStableFunc(steps, func(a, b events.Event) int { return a.Time.Compare(b.Time) })
	closing = sweepUp(sys, account.Instance, account.Cleanup, closing, func(e events.Event) { steps = append(steps, e) })
	steps = append(steps, closing)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err := log.Update(ctx, func(emit store.Emit) error {
		if run, _ := ledgers.Run(account.Run); run.State == projector.RunOpen {
			emit(events.Event{Kind: events.RunCrashed, Time: account.Died, Run: run.ID, PID: run.PID, LastSeen: account.Died, Actor: events.ActorKeeper})
		}
		in, open := ledgers.Instance(account.Instance)
		for _, e := range steps {
			e = subjectOf(in).about(e)
			if e.Actor = events.ActorKeeper; open && news(ledgers, e) {
				emit(e)
			}
		}
		return nil
	})
	if err == nil {
		sys.removeLock(runLock(account.Run))
	}
	return err
}
