// Package codec is the one CBOR dialect of records, snapshots and keeper messages.
package codec

import (
	"io"

	"github.com/fxamacker/cbor/v2"
)

// The options are constant and valid, so building the modes cannot fail.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	// Paths and arguments are bytes, not always UTF-8, and must survive unchanged.
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1 << 24}.DecMode()
)

// Marshal encodes v.
func Marshal[T any](v T) ([]byte, error) { return encoding.Marshal(v) }

// Unmarshal decodes data into v.
func Unmarshal[T any](data []byte, v *T) error { return decoding.Unmarshal(data, v) }

// NewDecoder reads a stream of values.
func NewDecoder(r io.Reader) *cbor.Decoder { return decoding.NewDecoder(r) }
