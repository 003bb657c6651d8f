// Package quick is a fast path for decoding CBOR into structs with small integer
// keys. It handles only what our encoder usually writes, and declines all else, which
// is then for the full decoder to read or to reject.
package quick

import (
	"reflect"
	"strconv"
	"strings"
	"time"
)

// decoder reads one value into v, or declines.
type decoder func(in input, v reflect.Value) (rest input, ok bool)

// For returns the fast path for a type. If that declines, the value may be partly set.
// The strings in the value share no memory with data.
func For[T any]() func(data []byte, into *T) bool {
	decode := decoderOf(reflect.TypeFor[T]())
	return func(data []byte, into *T) bool {
		if len(data) > maxShared {
			return false
		}
		rest, ok := decode(input(data), reflect.ValueOf(into).Elem())
		return ok && rest == ""
	}
}

// maxShared bounds the input. All strings are cut from one copy of it, which saves an
// allocation for each, but lets any of them keep the whole alive.
const maxShared = 1024

func decoderOf(t reflect.Type) decoder {
	switch t.Kind() {
	case reflect.String:
		return decodeString
	case reflect.Bool:
		return decodeBool
	case reflect.Int, reflect.Int64:
		return decodeInt
	case reflect.Uint64:
		return decodeUint
	case reflect.Pointer:
		return pointerTo(t.Elem())
	case reflect.Slice:
		return sliceOf(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return decodeTime
		}
		return structOf(t)
	default:
		return func(in input, _ reflect.Value) (input, bool) { return in, false }
	}
}

func pointerTo(t reflect.Type) decoder {
	decode := decoderOf(t)
	return func(in input, v reflect.Value) (input, bool) {
		v.Set(reflect.New(t))
		return decode(in, v.Elem())
	}
}

func sliceOf(t reflect.Type) decoder {
	decode := decoderOf(t)
	return func(in input, v reflect.Value) (input, bool) {
		n, in, ok := in.head(majorArray)
		if !ok || n == 0 || n > uint64(len(in)) {
			return in, false
		}
		v.Grow(int(n))
		v.SetLen(int(n))
		for i := 0; ok && i < int(n); i++ {
			in, ok = decode(in, v.Index(i))
		}
		return in, ok
	}
}

func structOf(t reflect.Type) decoder {
	var fields [64]struct {
		index  []int
		decode decoder
	}
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("cbor"), ",")
		if key, err := strconv.ParseUint(name, 10, 6); err == nil {
			fields[key].index, fields[key].decode = f.Index, decoderOf(f.Type)
		}
	}
	return func(in input, v reflect.Value) (input, bool) {
		var key, seen uint64
		n, in, ok := in.head(majorMap)
		for ; ok && n > 0; n-- {
			key, in, ok = in.head(majorUint)
			if !ok || key >= uint64(len(fields)) || fields[key].decode == nil || seen&(1<<key) != 0 {
				return in, false
			}
			seen |= 1 << key
			in, ok = fields[key].decode(in, v.FieldByIndex(fields[key].index))
		}
		return in, ok
	}
}
