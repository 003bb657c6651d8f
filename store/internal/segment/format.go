// Package segment reads, writes and salvages one file of the log. It alone knows
// what the file's keys and values mean; docs/internals/log-format.md describes them.
package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/pages"
)

// Format is the version of the file format that this package reads and writes.
const Format = 1

// ErrNewerFormat says that a file is for a later version to read.
var ErrNewerFormat = errors.New("the log has a newer format")

const (
	metaBucket       = "meta"
	eventsBucket     = "events"
	checkpointBucket = "checkpoint"
	snapshotsBucket  = "snapshots"

	formatKey     = "format"
	headKey       = "head"
	checkpointKey = "checkpoint"

	sumSize = 4
)

var order = binary.BigEndian

func eventKey(seq uint64) []byte         { return order.AppendUint64(nil, seq) }
func snapshotKey(revision uint32) []byte { return order.AppendUint32([]byte("r"), revision) }

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, body)
}

// Seal encodes fields, a value of fixed size, and then rest, behind a CRC that
// covers the key too.
func Seal[T any](key []byte, fields T, rest []byte) []byte {
	value := make([]byte, sumSize, sumSize+binary.Size(fields)+len(rest))
	value, _ = binary.Append(value, order, fields) // fails only for a type without a fixed size
	value = append(value, rest...)
	order.PutUint32(value, checksum(key, value[sumSize:]))
	return value
}

// Unseal undoes [Seal], if the value is intact.
func Unseal[T any](key, value []byte) (fields T, rest []byte, ok bool) {
	if !intact(key, value) {
		return fields, nil, false
	}
	n, err := binary.Decode(value[sumSize:], order, &fields)
	return fields, value[sumSize+n:], err == nil
}

func intact(key, value []byte) bool {
	return len(value) >= sumSize && order.Uint32(value) == checksum(key, value[sumSize:])
}

func checkFormat(value []byte) error {
	format, _, ok := Unseal[uint32]([]byte(formatKey), value)
	if !ok {
		return pages.Damage("the format version is missing or unreadable")
	}
	if format > Format {
		return fmt.Errorf("%w: it is format %d and this mcplc knows format %d; upgrade mcplc or use another state directory",
			ErrNewerFormat, format, Format)
	}
	return nil
}

// Head says what a file holds. Every commit rewrites it.
type Head struct {
	// Epoch names an unbroken history. A rotation keeps it and a repair draws a new
	// one, which begins at event Since.
	Epoch, Since uint64
	// First and Last are the file's events. It has none if Last is below First.
	First, Last uint64
	// Bytes is the room that they take.
	Bytes uint64
	// Written is when the head was stored, in Unix nanoseconds. It tells a salvage
	// the latest head from that of a commit that failed earlier.
	Written int64
	// Sum is the CRC of event Last.
	Sum uint32
}

// Record is an event as it is stored.
type Record struct {
	Seq uint64
	// Sum is the record's CRC and Prev that of the record before. The chain tells
	// a record from another that a failed commit wrote under the same number.
	Sum, Prev uint32
	// Payload is the encoded event, with any fields that this version does not know.
	Payload []byte
}

// Entry is a record that is ready to be written.
type Entry struct{ key, value []byte }

// Payload returns the encoded event.
func (e Entry) Payload() []byte { return e.value[2*sumSize:] }

// recordOverhead is what a record takes beside its payload: bbolt's element, the
// key and two CRCs.
const recordOverhead = 16 + 8 + 2*sumSize

// Add makes payload the next record and moves the head past it.
func (h *Head) Add(payload []byte) Entry {
	h.Last++
	h.Bytes += uint64(len(payload) + recordOverhead)
	key := eventKey(h.Last)
	value := Seal(key, h.Sum, payload)
	h.Sum = order.Uint32(value)
	return Entry{key, value}
}

// decodeRecord checks a stored record and decodes its event into e.
func decodeRecord(key, value []byte, e *events.Event) (Record, bool) {
	if len(key) != 8 || len(value) < 2*sumSize || !intact(key, value) {
		return Record{}, false
	}
	r := Record{Seq: order.Uint64(key), Sum: order.Uint32(value), Prev: order.Uint32(value[sumSize:]), Payload: value[2*sumSize:]}
	return r, events.Decode(r.Payload, e) == nil && e.Seq == r.Seq && r.Seq > 0
}

// Mark says what a [State] was folded from, and by which rules.
type Mark struct {
	Seq      uint64 // the last event folded in
	Bytes    uint64 // the head's, at that event
	Revision uint32
}

// State is a stored projection: a file's checkpoint, or a snapshot.
type State struct {
	Mark
	Data []byte // nil for the projection of no events
}

func decodeState(key, value []byte) (*State, bool) {
	mark, data, ok := Unseal[Mark](key, value)
	if len(data) == 0 {
		data = nil
	}
	return &State{mark, data}, ok
}
