package projector

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/codec"
)

// Revision names the rules by which events are folded. Raise it whenever they
// change, so that no version trusts a snapshot folded by another.
func (*Ledgers) Revision() uint32 { return 5 }

// Snapshot encodes the ledgers. Equal ledgers give equal bytes. The entries' JSON
// names are the keys, so a checkpoint stays readable as fields are added.
func (l *Ledgers) Snapshot() (data []byte, err error) {
	s := snapshot{View: l.ViewInstances()}
	s.Cooldowns, s.Packed, err = l.cooldowns.snapshot()
	if err != nil {
		return nil, err
	}
	return codec.Marshal(s)
}

type snapshot struct {
	View
	Packed []bucket `json:"packed_cooldowns,omitempty"`
}

// Matches reports whether a snapshot holds these ledgers, though another release of Go
// compressed it.
func (l *Ledgers) Matches(data []byte) bool {
	var other Ledgers
	if err := other.Restore(data); err != nil {
		return false
	}
	ours, err := codec.Marshal(l.View())
	theirs, _ := codec.Marshal(other.View()) // equal to ours only if it works
	return err == nil && bytes.Equal(ours, theirs)
}

// Restore replaces the ledgers with a snapshot, or empties them if it is nil.
func (l *Ledgers) Restore(data []byte) error {
	l.reset()
	if data == nil {
		return nil
	}
	var v snapshot
	if err := codec.Unmarshal(data, &v); err != nil {
		return fmt.Errorf("decode snapshot: %w", err)
	}
	l.seq = v.Seq
	for _, run := range v.Runs {
		l.runs[run.ID] = &run
	}
	for _, in := range slices.Concat(v.Active, v.Orphans) {
		l.instances[in.ID] = &in
		l.open[in.Run]++
	}
	for _, in := range v.Dormant {
		l.dormant[in.ID] = in
	}
	for _, in := range v.Shared {
		l.shared[in.ID] = &in
		l.open[in.Run]++
	}
	// A version that does not know the shared ledger drops its entries, but keeps their runs.
	maps.DeleteFunc(l.runs, func(id events.RunID, run *Run) bool { return run.State != RunOpen && l.open[id] == 0 })
	l.cooldowns.restore(v.Cooldowns, v.Packed)
	return nil
}
