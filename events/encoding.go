package events

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events/internal/quick"
	"github.com/mcplc/mcplc/internal/codec"
)

// fields is an Event without its methods, which the encoder would call again.
type fields Event

// stored is an event as CBOR holds it: a map with small integer keys. The time is
// a count of nanoseconds, which is shorter and faster to read than text.
type stored struct {
	*fields
	UnixNano int64 `cbor:"2,keyasint"`
}

// decodeQuickly is there because decoding is most of what a replay does.
var decodeQuickly = sync.OnceValue(quick.For[stored])

// Encode returns the event in its stored form.
func Encode(e *Event) ([]byte, error) {
	return codec.Marshal(stored{(*fields)(e), e.Time.UnixNano()})
}

// Decode overwrites e with a stored event, skipping fields that it does not know.
// The time comes back in UTC, and e keeps no reference to data.
func Decode(data []byte, e *Event) error {
	*e = Event{}
	s := stored{fields: (*fields)(e)}
	if !decodeQuickly()(data, &s) {
		*e, s.UnixNano = Event{}, 0
		if err := codec.Unmarshal(data, &s); err != nil {
			return fmt.Errorf("decode event: %w", err)
		}
	}
	if e.Kind == "" {
		return errors.New("decode event: it has no kind")
	}
	e.Time = time.Unix(0, s.UnixNano).UTC()
	return nil
}
