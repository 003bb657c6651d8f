package replay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

const (
	// probeLength is how many events in a row must be older than a time to show that the
	// log has not come to it. A single one may have been recorded late.
	probeLength = 64
	// openingLength is how far from its first event the start of an instance is looked for.
	openingLength = 512
)

// shortcut is a place from which to fold, in place of the beginning of the history.
type shortcut struct {
	// View is the ledgers there.
	projector.View
	// openings tell how the runs and instances in the ledgers began.
	openings []events.Event
}

// shortcutTo returns a place before which nothing is needed to tell of what was alive
// since a time, or nil if there is none. Whatever goes wrong here, the full reading reports.
func (s *source) shortcutTo(ctx context.Context, since time.Time) *shortcut {
	if s.reader == nil || since.IsZero() {
		return nil
	}
	var ledgers projector.Ledgers
	load := func(seq uint64) bool { return seq > s.First && s.reader.Load(ctx, &ledgers, seq) == nil }
	seq := s.seqBefore(ctx, since)
	loaded := load(seq)
	if !loaded {
		return nil
	}
	// The ledgers tell all that matters of a server that just runs, but not how one is ending.
	earlier, view := seq, ledgers.View()
	for _, in := range slices.Concat(view.Active, view.Orphans) {
		lostKeeper := in.Cleanup.Keeper.PID != 0 && (in.Containment == events.ContainedByNothing || in.Containment == events.ContainedByCgroup)
		if !slices.Contains([]projector.State{projector.Starting, projector.Running, projector.Ready}, in.State) || lostKeeper {
			earlier = min(earlier, in.Seq-1)
		}
	}
	if earlier < seq {
		loaded = load(earlier)
	}
	if !loaded {
		return nil
	}
	short := &shortcut{View: ledgers.View()}
	if err := short.readOpenings(ctx, s.reader); err != nil {
		return nil
	}
	return short
}

// seqBefore returns a place shortly before a time, or 0. It steps back from the end by
// doubling, so it goes no further than the time is old, whatever the clock did earlier.
func (s *source) seqBefore(ctx context.Context, t time.Time) uint64 {
	older := func(seq uint64) bool {
		return errors.Is(s.reader.Scan(ctx, seq, func(e *events.Event) error {
			switch {
			case !e.Time.Before(t), e.Restated, e.Kind == events.Lost:
				return store.ErrStop
			case e.Seq >= seq+probeLength:
				return errOlder
			}
			return nil
		}), errOlder)
	}
	for back := uint64(2 * probeLength); back < s.Last && s.Last-back > s.First; back *= 2 {
		if older(s.Last - back) {
			return s.Last - back
		}
	}
	return 0
}

var errOlder = errors.New("these events are older")

func (short *shortcut) readOpenings(ctx context.Context, reader *store.Reader) error {
	var starts []uint64
	runs, instances := map[events.RunID]bool{}, map[events.InstanceID]bool{}
	for _, r := range short.Runs {
		starts, runs[r.ID] = append(starts, r.Seq), true
	}
	for _, in := range slices.Concat(short.Active, short.Orphans) {
		starts, instances[in.ID] = append(starts, in.Seq), true
	}
	slices.Sort(starts)
	var next uint64
	for _, start := range starts {
		end := min(start+openingLength, short.Seq)
		if next > end {
			continue
		}
		err := reader.Scan(ctx, max(next, start), func(e *events.Event) error {
			if e.Seq > end {
				return store.ErrStop
			}
			if instances[e.Instance] || e.Kind == events.RunStarted && runs[e.Run] {
				short.openings = append(short.openings, *e)
			}
			return nil
		})
		if err != nil {
			return err
		}
		next = end + 1
	}
	return nil
}
