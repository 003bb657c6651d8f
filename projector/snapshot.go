package projector

import (
	"fmt"
	"slices"

	"github.com/mcplc/mcplc/internal/codec"
)

// Revision names the rules by which events are folded. Raise it whenever they
// change, so that no version trusts a snapshot folded by another.
func (*Ledgers) Revision() uint32 { return 3 }

// Snapshot encodes the ledgers. Equal ledgers give equal bytes. The entries' JSON
// names are the keys, so a checkpoint stays readable as fields are added.
func (l *Ledgers) Snapshot() ([]byte, error) { return codec.Marshal(l.View()) }

// Restore replaces the ledgers with a snapshot, or empties them if it is nil.
func (l *Ledgers) Restore(snapshot []byte) error {
	l.reset()
	if snapshot == nil {
		return nil
	}
	var v View
	if err := codec.Unmarshal(snapshot, &v); err != nil {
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
	for _, c := range v.Cooldowns {
		l.cooldowns[c.CooldownKey] = c
	}
	return nil
}
