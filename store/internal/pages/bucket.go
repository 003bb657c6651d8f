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
