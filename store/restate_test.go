package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/store"
)

// openOwner opens a Log that owns one instance and states it again after a loss.
func openOwner(t *testing.T, dir string, id events.InstanceID) *testLog {
	again := spawn(id)
	again.Restated = true
	l := open(t, dir, store.Options{Restate: emitting(again)})
	l.write(t, spawn(id))
	return l
}

func TestEveryLiveLogRestatesAfterALoss(t *testing.T) {
	for name, lose := range map[string]func(dir string, backup []byte) error{
		"emptied":           func(dir string, _ []byte) error { return os.Truncate(current(dir), 0) },
		"cut short":         func(dir string, _ []byte) error { return os.Truncate(current(dir), 3*pageSize) },
		"deleted":           func(dir string, _ []byte) error { return os.Remove(current(dir)) },
		"directory deleted": func(dir string, _ []byte) error { return os.RemoveAll(dir) },
		"backup restored":   func(dir string, backup []byte) error { return os.WriteFile(current(dir), backup, 0o600) },
		"another log": func(dir string, _ []byte) error {
			other := uncheckedDir(t)
			logtest.Write(t, other, note("1"), note("2"), note("3"), note("4"), note("5"))
			return os.Rename(current(other), current(dir))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := stateDir(t)
			logtest.Write(t, dir, note("start"))
			backup := read(t, current(dir))
			busy, idle := openOwner(t, dir, "busy"), openOwner(t, dir, "idle")
			require.NoError(t, lose(dir, backup))

			require.NoError(t, busy.Update(t.Context(), func(emit store.Emit) error {
				if _, known := busy.ledgers.Instance("busy"); known {
					emit(note("restated first"))
				}
				return nil
			}))
			require.Contains(t, reasons(busy.told()), "restated first")
			idle.Check()
			logtest.Await(t, dir, func(e events.Event) bool { return e.Restated && e.Instance == "idle" })

			require.ElementsMatch(t, []events.InstanceID{"busy", "idle"}, active(busy.view(t)))
			require.Equal(t, busy.view(t), idle.view(t))
			require.Contains(t, reasons(idle.told()), "restated first")
			busy.write(t)
			idle.write(t)
			require.EqualValues(t, 1, busy.restated.Load())
			require.EqualValues(t, 1, idle.restated.Load())
		})
	}
}

func TestAnIdleLogRepairsWhatCheckFinds(t *testing.T) {
	dir := stateDir(t)
	l := openOwner(t, dir, "one")
	l.Check()
	require.NoError(t, os.Truncate(current(dir), 0))
	l.Check()
	logtest.Await(t, dir, func(e events.Event) bool { return e.Restated })
	all := logtest.Events(t, dir)
	require.Equal(t, []events.Kind{events.Lost, events.LogDamaged, events.SpawnRequested}, kinds(all))
	require.Equal(t, "events.db: the file is empty", all[1].Reason)

	report, err := store.Verify(t.Context(), dir, newLedgers)
	require.NoError(t, err)
	require.Equal(t, []store.Repair{{Seq: 2, Time: all[1].Time, Lost: 1, File: all[1].File, Reason: all[1].Reason}}, report.Repairs)
	require.Equal(t, []string{all[1].File}, report.SetAside)
}

func TestADeletedLogBeginsAgainWithoutReusingNumbers(t *testing.T) {
	dir := stateDir(t)
	logtest.Write(t, dir, note("a"), note("b"))
	require.NoError(t, os.Remove(current(dir)))
	logtest.Write(t, dir, note("c"))
	all := logtest.Events(t, dir)
	require.Equal(t, []events.Kind{events.LogDamaged, events.TaskFailed}, kinds(all))
	require.EqualValues(t, 3, all[0].Seq)
	require.EqualValues(t, 2, all[0].Lost)
}

func TestALostCheckpointIsFoldedAgainFromTheFileBefore(t *testing.T) {
	for name, lose := range map[string]func(string) error{
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"deleted": os.Remove,
	} {
		t.Run(name, func(t *testing.T) {
			dir := stateDir(t)
			l := open(t, dir, store.Options{History: smallHistory})
			l.write(t, spawn("old"))
			rotate(t, l, dir)
			l.write(t, spawn("new"))
			require.NoError(t, l.Close())
			require.NoError(t, lose(current(dir)))
			require.NoError(t, os.Remove(filepath.Join(dir, "events.lock")))

			l = open(t, dir, store.Options{})
			l.write(t)
			require.Equal(t, []events.InstanceID{"old"}, active(l.view(t)))
			require.Equal(t, []events.Kind{events.LogDamaged}, kinds(l.told()))
		})
	}
}
