package pages

import "bytes"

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
		if n, err = db.read(id, span, n); err != nil {
			return nil, err
		}
		size, ok = node(n).size() // a writer may have reused the page meanwhile
	}
	if !ok || span != node(n).span() || size > uint64(len(n)) || !node(n).sorted() {
		return nil, Damagef("page %d is malformed", id)
	}
	return n, nil
}
