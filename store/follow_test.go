package store_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/store"
)

// follow follows a log up to the event "end". It runs the next of the steps on the
// event "start" and on each report of damage, so no read falls within a step.
func follow(t *testing.T, dir string, steps ...func()) (got []events.Event, reports []error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	step := func() {
		if len(steps) > 0 {
			steps[0]()
			steps = steps[1:]
		}
	}
	require.NoError(t, reader(t, dir).Follow(ctx, 0, func(e *events.Event) error {
		got = append(got, *e)
		switch e.Reason {
		case "start":
			step()
		case "end":
			return store.ErrStop
		}
		return nil
	}, func(damage error) error {
		require.ErrorIs(t, damage, store.ErrDamaged)
		reports = append(reports, damage)
		step()
		return nil
	}))
	return got, reports
}

func TestFollowMissesAndRepeatsNothingAcrossRotationAndRepair(t *testing.T) {
	t.Parallel()
	dir := stateDir(t)
	l := open(t, dir, store.Options{History: smallHistory})
	l.write(t, note("start"))
	got, reports := follow(t, dir, func() {
		for range 3 {
			rotate(t, l, dir)
			l.write(t, note("between"))
		}
		// Followers read no free list, so only the writer meets this damage.
		overwrite(t, current(dir), pagesOf(t, dir, "freelist")[0]*pageSize, make([]byte, pageSize))
		l.write(t, note("end"))
	})
	require.Empty(t, reports)
	require.Equal(t, logtest.Events(t, dir), got)
	require.Contains(t, kinds(got), events.LogDamaged)
}

func TestFollowMissesNothingWhenTheLedgersFillTheHistory(t *testing.T) {
	t.Parallel()
	dir := stateDir(t)
	l := open(t, dir, store.Options{History: 1})
	for i := range 30 {
		wrapper := spawn(events.InstanceID(strconv.Itoa(i)))
		wrapper.Command = []string{strings.Repeat("x", 1500)}
		l.write(t, wrapper)
	}
	l.write(t, note("start"))
	got, reports := follow(t, dir, func() {
		for range 2 {
			l.write(t, note("before the rotation"))
			rotate(t, l, dir)
		}
		l.write(t, note("end"))
	})
	require.Empty(t, reports)
	require.Equal(t, got[len(got)-1].Seq-got[0].Seq+1, uint64(len(got)))
}

func TestAScanTellsRetentionFromALostFile(t *testing.T) {
	t.Parallel()
	dir := stateDir(t)
	l := open(t, dir, store.Options{History: smallHistory})
	scan := func(meanwhile func()) error {
		once := sync.OnceFunc(meanwhile)
		return reader(t, dir).Scan(t.Context(), 0, func(*events.Event) error { once(); return nil })
	}
	for range 3 {
		rotate(t, l, dir)
	}
	err := scan(func() { require.NoError(t, os.Remove(filepath.Join(dir, archives(t, dir)[1]))) })
	require.ErrorIs(t, err, store.ErrDamaged)
	require.NotErrorIs(t, err, store.ErrDropped)
	require.ErrorIs(t, scan(func() { require.NoError(t, os.Remove(filepath.Join(dir, archives(t, dir)[0]))) }), store.ErrDropped)
}

func TestFollowSaysWhenRetentionOutranIt(t *testing.T) {
	t.Parallel()
	dir := stateDir(t)
	l := open(t, dir, store.Options{History: 1})
	l.write(t, note("start"))
	var kept []events.Event
	got, reports := follow(t, dir, func() {
		for range 5 {
			rotate(t, l, dir)
		}
	}, func() {
		l.write(t, note("end"))
		kept = logtest.Events(t, dir)
	})
	require.Len(t, reports, 1)
	require.ErrorIs(t, reports[0], store.ErrDropped)
	require.NotContains(t, reports[0].Error(), "damaged")
	require.Equal(t, [][2]uint64{{2, got[1].Seq - 1}}, store.Missing(reports[0]))
	require.Equal(t, kept, got[len(got)-len(kept):])
}

func TestFollowGoesOnFromDamage(t *testing.T) {
	t.Parallel()
	remove := func(t *testing.T, dir, name string) { require.NoError(t, os.Remove(filepath.Join(dir, name))) }
	for name, c := range map[string]struct {
		harm func(t *testing.T, dir string)
		seqs []uint64
		says []string
	}{
		"a lost head": {
			func(t *testing.T, dir string) { overwrite(t, current(dir), 0, make([]byte, 2*pageSize)) },
			[]uint64{1, 2, 3, 4}, []string{"meta page 0 is not valid$"},
		},
		"a deleted file": {
			func(t *testing.T, dir string) { remove(t, dir, "events.db") },
			[]uint64{1, 3, 4}, []string{"the file was deleted; event 2 is missing$"},
		},
		"no trace of what it held": {
			func(t *testing.T, dir string) {
				require.NoError(t, os.Truncate(current(dir), 0))
				remove(t, dir, "events.lock")
			},
			[]uint64{1, 1, 2, 3}, []string{"the file is empty$", "the numbers from 1 on are used again$"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := stateDir(t)
			logtest.Write(t, dir, note("start"))
			steps := []func(){func() {
				logtest.Write(t, dir, note("unread"))
				c.harm(t, dir)
			}}
			for range c.says[1:] {
				steps = append(steps, func() { logtest.Write(t, dir, note("anew")) })
			}
			got, reports := follow(t, dir, append(steps, func() { logtest.Write(t, dir, note("end")) })...)
			require.Equal(t, c.seqs, each(got, func(e events.Event) uint64 { return e.Seq }))
			require.Len(t, reports, len(c.says))
			for i, says := range c.says {
				require.Regexp(t, says, reports[i].Error())
			}
		})
	}
}

func TestFollowThatBeganOnALostHeadNoticesNewNumbers(t *testing.T) {
	t.Parallel()
	dir := stateDir(t)
	logtest.Write(t, dir, note("a"))
	overwrite(t, current(dir), 0, make([]byte, 2*pageSize))
	got, reports := follow(t, dir, func() {
		require.NoError(t, os.Truncate(current(dir), 0))
		require.NoError(t, os.Remove(filepath.Join(dir, "events.lock")))
		logtest.Write(t, dir, note("end"))
	})
	require.Equal(t, logtest.Events(t, dir), got[1:])
	require.Len(t, reports, 2)
}

func TestFollowNoticesABackupThatHasGrownPastIt(t *testing.T) {
	t.Parallel()
	dir := stateDir(t)
	logtest.Write(t, dir, note("a"))
	backup := read(t, current(dir))
	logtest.Write(t, dir, note("start"))
	got, reports := follow(t, dir, func() {
		require.NoError(t, os.Remove(filepath.Join(dir, "events.lock")))
		require.NoError(t, os.WriteFile(current(dir), backup, 0o600))
		logtest.Write(t, dir, note("unseen"), note("end"))
	})
	require.Equal(t, []string{"a", "start", "end"}, each(got, func(e events.Event) string { return e.Reason }))
	require.Len(t, reports, 1)
	require.ErrorContains(t, reports[0], "some numbers up to 2 are used again")
}

func TestFollowReportsLastingDamageOnce(t *testing.T) {
	dir := uncheckedDir(t)
	logtest.Write(t, dir, note("a"))
	require.NoError(t, os.Remove(current(dir)))
	reports := 0
	read := store.Follower(t.Context(), reader(t, dir), func(error) error { reports++; return nil })
	for range 3 {
		require.NoError(t, read())
	}
	require.Equal(t, 1, reports)
}
