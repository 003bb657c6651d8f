package pages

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
		if page, err = db.read(db.freelist, span, nil); err != nil {
			return nil, err
		}
	}
	return page[start:end], nil
}
