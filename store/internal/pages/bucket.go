package pages

import (
	"bytes"
	"errors"
	"sort"
)

const (
	bucketHeaderSize = 16 // root page, sequence
	maxDepth         = 12 // deeper than any real tree, so only a cycle gets there
)

// ErrStop ends a walk early. The walk then returns nil.
var ErrStop = errors.New("stop the walk")

// Visit receives a key and its value, which are valid until it returns.
type Visit func(key, value []byte) error

// Bucket is a sorted set of keys and values. The zero Bucket is empty.
type Bucket struct {
	db     *DB
	root   uint64
	inline node
	flags  uint32 // that its elements must have
}

// Buckets returns the top-level buckets by name.
func (db *DB) Buckets() (map[string]Bucket, error) {
	all := map[string]Bucket{}
	err := Bucket{db: db, root: db.root, flags: bucketFlag}.Walk(nil, func(name, value []byte) error {
		if len(value) < bucketHeaderSize {
			return Damagef("bucket %q is malformed", name)
		}
		b := Bucket{db: db, root: order.Uint64(value)}
		if b.root == 0 {
			b.inline = bytes.Clone(value[bucketHeaderSize:])
			size, ok := b.inline.size()
			if !ok || size != uint64(len(b.inline)) || b.inline.flags() != leafPage || !b.inline.sorted() {
				return Damagef("bucket %q is malformed", name)
			}
		}
		all[string(name)] = b
		return nil
	})
	return all, err
}

// Get returns a copy of a key's value, or nil.
func (b Bucket) Get(key []byte) (value []byte, err error) {
	err = b.Walk(key, func(k, v []byte) error {
		if bytes.Equal(k, key) {
			value = bytes.Clone(v)
		}
		return ErrStop
	})
	return value, err
}

// Walk visits the keys from one on, in order. It goes down the way that bbolt
// would take to put that key.
func (b Bucket) Walk(from []byte, visit Visit) (err error) {
	w := walk{Bucket: b, from: from, visit: visit}
	switch {
	case b.inline != nil:
		err = w.leaf(b.inline)
	case b.db != nil:
		err = w.descend(b.root, nil, 0)
	}
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

type walk struct {
	Bucket
	from    []byte
	visit   Visit
	buffers [maxDepth][]byte
}

func (w *walk) descend(id uint64, firstKey []byte, depth int) error {
	if depth == maxDepth {
		return Damagef("page %d is part of a cycle", id)
	}
	n, err := w.db.node(id, w.buffers[depth])
	if err != nil {
		return err
	}
	w.buffers[depth] = n
	if depth > 0 && (n.count() == 0 || !bytes.Equal(n.key(0), firstKey)) {
		return Damagef("page %d is not the one that its parent names", id)
	}
	if n.flags() == leafPage {
		return w.leaf(n)
	}
	after := sort.Search(n.count(), func(i int) bool { return bytes.Compare(n.key(i), w.from) > 0 })
	for i := max(after-1, 0); i < n.count(); i++ {
		if err := w.descend(n.element(i).child, n.key(i), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) leaf(n node) error {
	first := sort.Search(n.count(), func(i int) bool { return bytes.Compare(n.key(i), w.from) >= 0 })
	for i := first; i < n.count(); i++ {
		e := n.leafElement(i)
		if e.flags != w.flags {
			return Damagef("key %x has the wrong type", n[e.key:e.value])
		}
		if err := w.visit(n[e.key:e.value], n[e.value:e.end]); err != nil {
			return err
		}
	}
	return nil
}

const (
	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10

	elementSize = 16
	bucketFlag  = 0x01 // of an element whose value is a bucket
)

// node is a page with its overflow, or the page inside a small bucket's value. A
// table of elements follows the header, and their keys and values follow the table.
type node []byte

func (n node) flags() uint16 { return order.Uint16(n[8:]) }
func (n node) count() int    { return int(order.Uint16(n[10:])) }
func (n node) span() uint64  { return uint64(order.Uint32(n[12:])) + 1 }

// element places a key and its value within a node.
type element struct {
	key, value, end uint64
	flags           uint32
	child           uint64
}

func tableEnd(count int) int { return headerSize + count*elementSize }

func (n node) leafElement(i int) element {
	b := n[tableEnd(i):]
	e := element{flags: order.Uint32(b), key: uint64(tableEnd(i)) + uint64(order.Uint32(b[4:]))}
	e.value = e.key + uint64(order.Uint32(b[8:]))
	e.end = e.value + uint64(order.Uint32(b[12:]))
	return e
}

func (n node) element(i int) element {
	if n.flags() == leafPage {
		return n.leafElement(i)
	}
	b := n[tableEnd(i):]
	key := uint64(tableEnd(i)) + uint64(order.Uint32(b))
	end := key + uint64(order.Uint32(b[4:]))
	return element{key: key, value: end, end: end, child: order.Uint64(b[8:])}
}

func (n node) key(i int) []byte {
	e := n.element(i)
	return n[e.key:e.value]
}

// size returns how many bytes the node takes, if its table is sound: bbolt packs
// keys and values without a gap, so any changed offset or length shows.
func (n node) size() (uint64, bool) {
	if len(n) < headerSize || len(n) < tableEnd(n.count()) {
		return 0, false
	}
	if n.flags() != leafPage && (n.flags() != branchPage || n.count() == 0) {
		return 0, false
	}
	end := uint64(tableEnd(n.count()))
	for i := range n.count() {
		e := n.element(i)
		if e.key != end || e.value == e.key || e.flags > bucketFlag {
			return 0, false
		}
		end = e.end
	}
	return end, true
}

func (n node) sorted() bool {
	var previous []byte
	for i := range n.count() {
		key := n.key(i)
		if bytes.Compare(previous, key) >= 0 {
			return false
		}
		previous = key
	}
	return true
}

// node reads and checks the node at a page. Its table and its header must agree on
// its size before any memory is spent on it.
func (db *DB) node(id uint64, buf []byte) (node, error) {
	n, err := db.read(id, 1, buf)
	if err != nil {
		return nil, err
	}
	size, ok := node(n).size()
	span := (size + Size - 1) / Size
	if ok && span > 1 && span == node(n).span() {
		n, err = db.read(id, span, n)
		if err != nil {
			return nil, err
		}
		size, ok = node(n).size() // a writer may have reused the page meanwhile
	}
	if !ok || span != node(n).span() || size > uint64(len(n)) || !node(n).sorted() {
		return nil, Damagef("page %d is malformed", id)
	}
	return n, nil
}
