package replay

import (
	"context"
	"fmt"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

// Point is a place in the log: after the event Seq, or else at Time. The zero value is its end.
type Point struct {
	Seq  uint64
	Time time.Time
}

// Moment is the ledgers as they stood at a [Point].
type Moment struct {
	projector.View
	// Time is the time asked for, or else that of the event Seq.
	Time    time.Time `json:"time,omitzero"`
	History History   `json:"history"`
	// Late counts the events after Seq that are stamped no later than the time asked
	// for: they were recorded late, or the clock stepped back.
	Late int `json:"late,omitempty"`
}

// At folds the log up to a point, with the projector that the engine uses. A time
// stands for the place before the first event that is stamped later. It folds the
// events themselves, since a snapshot would hide that some of them are damaged.
func At(ctx context.Context, path string, at Point) (*Moment, error) {
	src, err := open(path)
	if err != nil {
		return nil, err
	}
	if err := src.checkPoint(at); err != nil {
		return nil, err
	}
	ledgers, err := src.checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	m := &Moment{History: src.History}
	byTime, reached := at.Seq == 0 && !at.Time.IsZero(), false
	err = src.scan(ctx, at.Seq, func(e *events.Event) {
		stamped := !e.Restated && e.Kind != events.Lost
		switch {
		case byTime && stamped && e.Time.After(at.Time):
			reached = true
		case !reached:
			ledgers.Apply(e)
			if stamped {
				m.Time = e.Time
			}
		case stamped:
			m.Late++
		}
	})
	if err != nil {
		return nil, err
	}
	if m.View = ledgers.View(); byTime {
		m.Time = at.Time.UTC()
	}
	return m, src.damage
}

func (s *source) checkPoint(at Point) error {
	switch {
	case at.Seq == 0:
		return s.checkTime(at.Time, at.Time.Location())
	case at.Seq < s.First:
		return s.before(fmt.Sprint("event ", at.Seq), time.Local)
	case at.Seq > s.Last && s.damage == nil:
		return fmt.Errorf("the log has no event %d: its last is %d", at.Seq, s.Last)
	}
	return nil
}
