package quick

import (
	"math"
	"reflect"
	"time"
)

// The major types of CBOR (RFC 8949, section 3.1), and its two booleans.
const (
	majorUint  = 0
	majorText  = 3
	majorArray = 4
	majorMap   = 5

	simpleFalse = 0xf4
	simpleTrue  = 0xf5
)

// input is what is left to decode.
type input string

// head reads the start of an item of one major type: its value or its length.
func (in input) head(major byte) (n uint64, rest input, ok bool) {
	if in == "" || in[0]>>5 != major {
		return 0, in, false
	}
	short := in[0] & 31
	if short < 24 {
		return uint64(short), in[1:], true
	}
	size := 1 << (short - 24)
	if size > 8 || size >= len(in) {
		return 0, in, false
	}
	for i := 1; i <= size; i++ {
		n = n<<8 | uint64(in[i])
	}
	return n, in[1+size:], true
}

func (in input) text() (s string, rest input, ok bool) {
	n, in, ok := in.head(majorText)
	if !ok || n > uint64(len(in)) {
		return "", in, false
	}
	return string(in[:n]), in[n:], true
}

func decodeString(in input, v reflect.Value) (input, bool) {
	s, in, ok := in.text()
	v.SetString(s)
	return in, ok
}

func decodeBool(in input, v reflect.Value) (input, bool) {
	if in == "" || (in[0] != simpleFalse && in[0] != simpleTrue) {
		return in, false
	}
	v.SetBool(in[0] == simpleTrue)
	return in[1:], true
}

func decodeUint(in input, v reflect.Value) (input, bool) {
	n, in, ok := in.head(majorUint)
	v.SetUint(n)
	return in, ok
}

func decodeInt(in input, v reflect.Value) (input, bool) {
	n, in, ok := in.head(majorUint)
	v.SetInt(int64(n))
	return in, ok && n <= math.MaxInt64 && !v.OverflowInt(int64(n))
}

func decodeTime(in input, v reflect.Value) (input, bool) {
	s, in, ok := in.text()
	t, err := time.Parse(time.RFC3339, s)
	v.Set(reflect.ValueOf(t))
	return in, ok && err == nil
}
