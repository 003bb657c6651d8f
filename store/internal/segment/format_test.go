package segment

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

func sampleEntry(t testing.TB) Entry {
	payload, err := events.Encode(&events.Event{Seq: 8, Time: time.Unix(5, 0), Kind: events.Spawned, PID: 42})
	require.NoError(t, err)
	return (&Head{Last: 7, Sum: 99}).Add(payload)
}

func TestEveryFlippedBitOfARecordOrItsKeyIsNoticed(t *testing.T) {
	entry := sampleEntry(t)
	r, ok := decodeRecord(entry.key, entry.value, new(events.Event))
	require.True(t, ok)
	require.EqualValues(t, 99, r.Prev)
	for _, b := range [][]byte{entry.key, entry.value} {
		for bit := range 8 * len(b) {
			b[bit/8] ^= 1 << (bit % 8)
			_, ok := decodeRecord(entry.key, entry.value, new(events.Event))
			require.False(t, ok, "bit %d", bit)
			b[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func FuzzDecodeRecord(f *testing.F) {
	entry := sampleEntry(f)
	f.Add(entry.key, entry.value)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		// The fuzzer would hardly ever guess a CRC, so it also gets the right one.
		resealed := bytes.Clone(value)
		if len(value) >= sumSize {
			order.PutUint32(resealed, checksum(key, value[sumSize:]))
		}
		for _, value := range [][]byte{value, resealed} {
			var e events.Event
			if r, ok := decodeRecord(key, value, &e); ok {
				require.Equal(t, Entry{key, value}, (&Head{Last: e.Seq - 1, Sum: r.Prev}).Add(r.Payload))
			}
			if s, ok := decodeState(key, value); ok {
				require.Equal(t, value, Seal(key, s.Mark, s.Data))
			}
		}
	})
}
