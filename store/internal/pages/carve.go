package pages

import (
	"errors"
	"io"
)

// maxCarvedKey is longer than any key of ours. It sorts out most false finds.
const maxCarvedKey = 16

// Found receives what may be a key and its value, and the value's place in the file.
type Found func(key, value []byte, offset int64)

// Carve finds keys and values without following any pointer between pages, by
// reading every page as if it were a leaf. It also finds garbage, old copies and
// the writes of transactions that failed: the caller must tell those apart.
func Carve(r io.ReaderAt, size int64, found Found) error {
	stamp, err := ReadStamp(r)
	if err != nil {
		return err
	}
	if m, err := stamp.Meta(); err == nil && m.Pages <= uint64(size/Size) {
		size = int64(m.Pages * Size) // no commit reached further
	}
	c := carver{r, size, found}
	page := make([]byte, Size)
	for offset := int64(2 * Size); offset < size; offset += Size {
		n, err := r.ReadAt(page, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := c.leaf(page[:n], offset, true); err != nil {
			return err
		}
	}
	return nil
}

type carver struct {
	r     io.ReaderAt
	size  int64
	found Found
}

// leaf ignores the header, so that damage to it loses nothing.
func (c carver) leaf(n node, offset int64, mayHoldBuckets bool) error {
	for i := 0; tableEnd(i+1) <= len(n); i++ {
		e := n.leafElement(i)
		if e.flags > bucketFlag || e.value == e.key || e.value-e.key > maxCarvedKey || e.end > uint64(c.size-offset) {
			continue
		}
		pair, err := c.pair(n, offset, e)
		if err != nil {
			return err
		}
		key, value, at := pair[:e.value-e.key], pair[e.value-e.key:], offset+int64(e.value)
		if e.flags != bucketFlag {
			c.found(key, value, at)
		} else if mayHoldBuckets && len(value) > bucketHeaderSize && len(value) < Size {
			if err := c.leaf(value[bucketHeaderSize:], at+bucketHeaderSize, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c carver) pair(n node, offset int64, e element) ([]byte, error) {
	if e.end <= uint64(len(n)) {
		return n[e.key:e.end], nil
	}
	pair := make([]byte, e.end-e.key)
	if _, err := c.r.ReadAt(pair, offset+int64(e.key)); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return pair, nil
}
