package events

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/internal/ptr"
)

// fill gives every field below v a value of its own, so that two fields that share
// a number, or one without a number, break the round trip.
func fill(v reflect.Value, n *int64) {
	*n++
	switch v.Kind() {
	case reflect.String:
		v.SetString("caf\xe9 " + time.Duration(*n).String())
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(*n)
	case reflect.Uint64:
		v.SetUint(uint64(*n))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), n)
	default:
		if v.Type() == reflect.TypeFor[time.Time]() {
			v.Set(reflect.ValueOf(time.Unix(1_800_000_000, *n).UTC()))
			return
		}
		for i := range v.NumField() {
			fill(v.Field(i), n)
		}
	}
}

func fullEvent() (e Event) {
	fill(reflect.ValueOf(&e).Elem(), new(int64))
	return e
}

func TestEveryFieldSurvivesEncoding(t *testing.T) {
	sparse := Event{Seq: 1, Time: time.Unix(5, 0).UTC(), Kind: Exited, ExitCode: ptr.To(0)}
	for _, want := range []Event{fullEvent(), sparse} {
		data, err := Encode(&want)
		require.NoError(t, err)
		got := fullEvent()
		require.NoError(t, Decode(data, &got))
		require.Equal(t, want, got)
	}
}

func TestTimeIsStoredAsNanoseconds(t *testing.T) {
	for _, nanos := range []int64{0, -1, 1_800_000_000_123_456_789, math.MaxInt64, math.MinInt64} {
		data, err := Encode(&Event{Kind: Ready, Time: time.Unix(0, nanos)})
		require.NoError(t, err)
		type onDisk struct {
			Seq   uint64 `cbor:"1,keyasint"`
			Kind  string `cbor:"3,keyasint"`
			Nanos int64  `cbor:"2,keyasint"`
		}
		want, err := codec.Marshal(onDisk{Kind: "ready", Nanos: nanos})
		require.NoError(t, err)
		require.Equal(t, want, data)
		var e Event
		require.NoError(t, Decode(data, &e))
		require.Equal(t, time.Unix(0, nanos).UTC(), e.Time)
	}
}

func TestUnknownKindsAndFieldsAreSkipped(t *testing.T) {
	data, err := codec.Marshal(map[int]string{3: "from_the_future", 7: "files", 900: "new"})
	require.NoError(t, err)
	var e Event
	require.NoError(t, Decode(data, &e))
	require.Equal(t, "files", e.Server)
	require.False(t, e.Kind.Known())
}

func TestJSONIsOneFlatObject(t *testing.T) {
	data, err := json.Marshal(Event{Seq: 4, Time: time.Unix(0, 0).UTC(), Kind: Exited, Run: "r", PID: 9, ExitCode: ptr.To(0)})
	require.NoError(t, err)
	require.JSONEq(t, `{"seq":4,"time":"1970-01-01T00:00:00Z","kind":"exited","run":"r","pid":9,"exit_code":0}`, string(data))
}

func FuzzDecode(f *testing.F) {
	seed := fullEvent()
	data, err := Encode(&seed)
	require.NoError(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Event
		if Decode(data, &first) != nil {
			return
		}
		again, err := Encode(&first)
		require.NoError(t, err)
		if Decode(again, &second) == nil {
			require.Equal(t, first.Seq, second.Seq)
			require.Equal(t, first.Kind, second.Kind)
			require.Equal(t, first.Time, second.Time)
		}
	})
}
