// Package pages reads a bbolt file without trusting it and without locking it.
//
// bbolt's own reader does neither: it follows pointers through a memory map
// unchecked, so a damaged file can make it fault, loop or overflow the stack, and
// its lock lets one stopped process shut out all others.
package pages

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
)

// Size is the size of a page. Writers fix it, so that files move between systems.
const Size = 4096

const (
	headerSize = 16 // of a page: id, flags, count, overflow
	metaSize   = 64
	magic      = 0xED0CDAED
	version    = 2
)

var order = binary.NativeEndian

// Damage says why bytes are not what they must be. Any other error is the system's.
type Damage string

func (d Damage) Error() string { return string(d) }

// Damagef formats a [Damage].
func Damagef(format string, args ...any) error { return Damage(fmt.Sprintf(format, args...)) }

// IsDamage reports whether err is or wraps a [Damage].
func IsDamage(err error) bool {
	return errors.As(err, new(Damage))
}

// Stamp is the content of both meta pages. Every commit changes it, and no page
// that it leads to is overwritten while it stays the same.
type Stamp [2][metaSize]byte

// ReadStamp reads the stamp. What lies past the end of the file counts as zeros.
func ReadStamp(r io.ReaderAt) (s Stamp, err error) {
	for i := range s {
		if _, err := r.ReadAt(s[i][:], int64(i*Size+headerSize)); err != nil && !errors.Is(err, io.EOF) {
			return s, err
		}
	}
	return s, nil
}

// Meta describes one commit.
type Meta struct {
	Txid           uint64
	Pages          uint64 // how many are in use or free; the rest of the file is spare
	root, freelist uint64
}

// Meta returns the latest commit. It insists on both meta pages, where bbolt would
// fall back to the older one and silently lose a commit.
func (s *Stamp) Meta() (latest Meta, err error) {
	for i := range s {
		b := s[i][:]
		sum := fnv.New64a()
		sum.Write(b[:metaSize-8])
		if order.Uint32(b) != magic || order.Uint32(b[4:]) != version || order.Uint32(b[8:]) != Size ||
			order.Uint64(b[metaSize-8:]) != sum.Sum64() {
			return Meta{}, Damagef("meta page %d is not valid", i)
		}
		m := Meta{root: order.Uint64(b[16:]), freelist: order.Uint64(b[32:]), Pages: order.Uint64(b[40:]), Txid: order.Uint64(b[48:])}
		if m.Txid >= latest.Txid {
			latest = m
		}
	}
	return latest, nil
}

// DB is a file as of one commit.
type DB struct {
	Meta
	r    io.ReaderAt
	seen map[uint64]bool // the pages read, during an Audit
}

// Open reads a file of the given size, which must be measured after the stamp.
func Open(r io.ReaderAt, size int64, s *Stamp) (*DB, error) {
	if size == 0 {
		return nil, Damage("the file is empty")
	}
	m, err := s.Meta()
	if err != nil {
		return nil, err
	}
	if have := uint64(size / Size); have < m.Pages {
		return nil, Damagef("the file is cut short: it has %d of its %d pages", have, m.Pages)
	}
	return &DB{Meta: m, r: r}, nil
}

// read returns count pages, in buf if they fit.
func (db *DB) read(id, count uint64, buf []byte) ([]byte, error) {
	if id < 2 || id >= db.Pages || count > db.Pages-id {
		return nil, Damagef("page %d lies outside the file", id)
	}
	if uint64(cap(buf)) < count*Size {
		buf = make([]byte, count*Size)
	}
	buf = buf[:count*Size]
	if _, err := db.r.ReadAt(buf, int64(id*Size)); errors.Is(err, io.EOF) {
		return nil, Damagef("the file is cut short at page %d", id)
	} else if err != nil {
		return nil, err
	}
	if order.Uint64(buf) != id {
		return nil, Damagef("page %d is overwritten", id)
	}
	for i := uint64(0); db.seen != nil && i < count; i++ {
		db.seen[id+i] = true
	}
	return buf, nil
}

// longFreelist as a count says that the true count is the list's first entry.
const longFreelist = 0xFFFF

// Audit calls read, and then checks that the list of free pages is sound and names
// none of the pages that were read: a writer would overwrite them.
func (db *DB) Audit(read func() error) error {
	db.seen = map[uint64]bool{}
	defer func() { db.seen = nil }()
	if err := read(); err != nil {
		return err
	}
	list, err := db.freePages()
	if err != nil {
		return err
	}
	previous := uint64(1)
	for ; len(list) > 0; list = list[8:] {
		id := order.Uint64(list)
		if id <= previous || id >= db.Pages || db.seen[id] {
			return Damagef("page %d is wrongly listed as free", id)
		}
		previous = id
	}
	return nil
}

func (db *DB) freePages() ([]byte, error) {
	page, err := db.read(db.freelist, 1, nil)
	if err != nil {
		return nil, err
	}
	n := node(page)
	start, count, span := uint64(headerSize), uint64(n.count()), n.span()
	if count == longFreelist {
		start, count = start+8, order.Uint64(n[headerSize:])
	}
	// bbolt sizes the list before it takes the list's own pages off it.
	end := start + 8*count
	if n.flags() != freelistPage || count > db.Pages || end > span*Size || span > (end+8*span+8)/Size+1 {
		return nil, Damage("the list of free pages is malformed")
	}
	if span > 1 {
		page, err = db.read(db.freelist, span, nil)
		if err != nil {
			return nil, err
		}
	}
	return page[start:end], nil
}
