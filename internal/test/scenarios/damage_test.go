package scenarios

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

const page = 4096

// damages spoil the log's bytes. Each hits the records that hold the given text.
var damages = map[string]func(db, text []byte) []byte{
	"truncated": func(db, text []byte) []byte {
		before, _, _ := bytes.Cut(db, text)
		return before
	},
	"emptied":     func([]byte, []byte) []byte { return nil },
	"overwritten": func(db, _ []byte) []byte { return bytes.Repeat([]byte("junk"), len(db)/4) },
	"pages zeroed": func(db, text []byte) []byte {
		for at := bytes.Index(db, text); at >= 0; at = bytes.Index(db, text) {
			clear(db[at/page*page:][:page])
		}
		return db
	},
	"bytes flipped": func(db, text []byte) []byte {
		return bytes.ReplaceAll(db, text, append([]byte{text[0] ^ 1}, text[1:]...))
	},
}

// rewriteLog changes the log's file in place, while no writer is at work.
func rewriteLog(t *testing.T, r *rig.Rig, change func(db []byte) []byte) []byte {
	t.Helper()
	path := filepath.Join(r.Options.Dir, "events.db")
	db, err := os.ReadFile(path)
	require.NoError(t, err)
	db = change(db)
	// Truncating first would be another damage, for whoever looks in between.
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.Write(db)
	require.NoError(t, errors.Join(err, file.Truncate(int64(len(db))), file.Close()))
	return db
}

// settledServer starts a server and waits until its owner has nothing more to write.
func settledServer(t *testing.T, r *rig.Rig) (*owner.Owner, owner.Instance, *fixture.Tree) {
	t.Helper()
	spec, tree := r.Spec(fixture.Stubborn)
	o := r.Owner()
	in := o.MustSpawn(spec)
	require.NoError(t, o.Greet(in.ID))
	r.Await(in.ID, events.Ready)
	return o, in, tree
}

func awaitRestated(r *rig.Rig, in owner.Instance) {
	r.Until("the live run has recorded its instance again", func() bool {
		log, err := r.ReadLog()
		active := log.Ledgers().Active
		return err == nil && len(active) == 1 && active[0].ID == in.ID && active[0].PID == in.PID
	})
}

func TestALiveRunCarriesOnAfterDamage(t *testing.T) {
	t.Parallel()
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := direct(t)
			r.Bystander()
			o, in, tree := settledServer(t, r)
			damaged := rewriteLog(t, r, func(db []byte) []byte { return damage(db, []byte(in.ID)) })

			r.Recover()
			awaitRestated(r, in)

			r.AssertUntouched(tree.All()...)
			losses := r.Log().Only(events.LogDamaged)
			require.Len(t, losses, 1)
			kept, err := os.ReadFile(filepath.Join(r.Options.Dir, filepath.Base(losses[0].File)))
			require.NoError(t, err)
			assert.True(t, bytes.Equal(damaged, kept), "the damaged file was changed")

			// The new record is good for a recovery.
			o.Kill()
			r.Recover()
			assert.Empty(t, tree.Alive())
			r.RequireSettled()
		})
	}
}

func TestALiveRunRecordsItsInstancesAgainInADeletedLog(t *testing.T) {
	t.Parallel()
	r := direct(t)
	o, in, tree := settledServer(t, r)
	r.Until("the log is deleted", func() bool { return os.Remove(filepath.Join(r.Options.Dir, "events.db")) == nil })
	awaitRestated(r, in)
	o.Kill()
	r.Recover()
	assert.Empty(t, tree.Alive())
}

// The damage is the worst there can be: a dead run's records now name a bystander exactly.
func TestDamageThatNamesABystanderKillsNobody(t *testing.T) {
	t.Parallel()
	elsewhere := direct(t)
	_, other, bystander := settledServer(t, elsewhere)
	r := direct(t)
	o, in, _ := settledServer(t, r)
	o.Kill()
	encode := func(r *rig.Rig, id events.InstanceID) []byte {
		encoded, err := codec.Marshal(r.Await(id, events.Spawned).Leader.Identity)
		require.NoError(t, err)
		return encoded[1:] // the fields, without the count that a Process has more of
	}
	ours, theirs := encode(r, in.ID), encode(elsewhere, other.ID)
	if len(ours) != len(theirs) {
		t.Skip("the two identities happen to differ in length")
	}
	rewriteLog(t, r, func(db []byte) []byte {
		require.True(t, bytes.Contains(db, ours))
		return bytes.ReplaceAll(db, ours, theirs)
	})

	r.Recover()

	r.AssertUntouched(bystander.All()...)
	assert.Len(t, r.Log().Only(events.LogDamaged), 1)
}
