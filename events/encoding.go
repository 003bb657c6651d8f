package events

import (
	"errors"
	"fmt"
	"time"

	"github.com/mcplc/mcplc/internal/codec"
)

// stored is an event as CBOR holds it: a map with small integer keys. The time is
// a count of nanoseconds, which is shorter and faster to read than text.
type stored struct {
	*Event
	UnixNano int64 `cbor:"2,keyasint"`
}

// Encode returns the event in its stored form.
func Encode(e *Event) ([]byte, error) {
	return codec.Marshal(stored{e, e.Time.UnixNano()})
}

// Decode overwrites e with a stored event, skipping fields that it does not know.
// The time comes back in UTC, and e keeps no reference to data.
func Decode(data []byte, e *Event) error {
	*e = Event{Time: time.Unix(0, 0)}
	if err := codec.Unmarshal(data, e); err != nil {
		return fmt.Errorf("decode event: %w", err)
	}
	if e.Kind == "" {
		return errors.New("decode event: it has no kind")
	}
	// The decoder takes the count for seconds. Correcting that here is faster than decoding
	// into [stored], whose embedded fields each cost an indirection.
	e.Time = time.Unix(0, e.Time.Unix()).UTC()
	return nil
}
