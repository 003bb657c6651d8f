package engine

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// A keeper that has ended its dead owner's tree comes here to record that. It is not
// the host, though it runs the host's executable, and must never reach main.
func init() {
	if account, ok := platform.KeeperAccount(); ok {
		if err := recordAccount(account); err != nil {
			syscall.Exit(1) // the next run closes the record
		}
		syscall.Exit(0)
	}
}

func recordAccount(account platform.Account) error {
	if _, err := os.Stat(account.Filing.StateDir); err != nil {
		return err // somebody wanted it gone
	}
	sys, err := newLocal(account.Filing.StateDir)
	if err != nil {
		return err
	}
	history, _ := sys.history(0) // a bad setting would have kept the owner from opening
	ledgers := &projector.Ledgers{}
	log, err := store.Open(account.Filing.StateDir, ledgers, store.Options{History: history})
	if err != nil {
		return err
	}
	defer log.Close()
	return appendAccount(sys, newGate(log, ledgers, redact.New(os.Environ(), nil)), ledgers, account)
}

func appendAccount(sys system, log journal, ledgers *projector.Ledgers, account platform.Account) error {
	steps, closing, err := decodeSteps(account.Events)
	if err != nil {
		return err
	}
	signalled := slices.ContainsFunc(steps, func(e events.Event) bool { return e.Signal != "" })
	closing = removeRemains(sys, account.Instance, account.Cleanup, signalled, closing, func(e events.Event) { steps = append(steps, e) })
	steps = append(steps, closing)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err = log.Update(ctx, func(emit store.Emit) error {
		if run, _ := ledgers.Run(account.Filing.Run); run.State == projector.RunOpen && !account.Died.IsZero() {
			emit(events.Event{Kind: events.RunCrashed, Time: account.Died, Run: run.ID, PID: run.PID, LastSeen: account.Died, Actor: events.ActorKeeper})
		}
		for _, e := range steps {
			e = subject{account.Filing.Run, account.Instance, account.Filing.Scope, account.Filing.Server}.about(e)
			e.Actor = events.ActorKeeper
			if isNew(ledgers, e) {
				emit(e)
			}
		}
		return nil
	})
	if err == nil && !account.Died.IsZero() {
		sys.removeLock(runLock(account.Filing.Run))
	}
	return err
}

// decodeSteps reads what a keeper did, in the order of time.
func decodeSteps(encoded [][]byte) (steps []events.Event, closing events.Event, err error) {
	if len(encoded) == 0 {
		return nil, closing, errors.New("the keeper gave no account")
	}
	steps = make([]events.Event, len(encoded))
	for i, data := range encoded {
		if err := events.Decode(data, &steps[i]); err != nil {
			return nil, closing, err
		}
	}
	steps, closing = steps[:len(steps)-1], steps[len(steps)-1]
	slices.SortStableFunc(steps, func(a, b events.Event) int { return a.Time.Compare(b.Time) })
	return steps, closing, nil
}
