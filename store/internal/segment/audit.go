package segment

import "github.com/mcplc/mcplc/store/internal/pages"

// Audit checks every page and CRC of the file, unless a writer keeps it from that.
func (f *File) Audit() error {
	err := f.audit(nil, checkpointBucket, snapshotsBucket)
	if pages.IsDamage(err) && f.moved() {
		return nil
	}
	return err
}

// audit checks the list of free pages, the events from a key on, the meta bucket
// and the other buckets named.
func (f *File) audit(from []byte, others ...string) error {
	return f.db.Audit(func() error {
		buckets, err := f.db.Buckets()
		if err != nil {
			return err
		}
		for _, name := range []string{eventsBucket, checkpointBucket} {
			if _, ok := buckets[name]; !ok {
				return pages.Damagef("the %s bucket is missing", name)
			}
		}
		for _, name := range append(others, metaBucket) {
			err := buckets[name].Walk(nil, func(key, value []byte) error {
				if !intact(key, value) {
					return pages.Damagef("a value in the %s bucket fails its check", name)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return f.auditEvents(buckets[eventsBucket], from)
	})
}

func (f *File) auditEvents(bucket pages.Bucket, from []byte) error {
	last := f.First - 1
	err := bucket.Walk(from, func(key, value []byte) error {
		if len(key) != 8 || !intact(key, value) {
			return pages.Damagef("the record with key %x fails its check", key)
		}
		last = order.Uint64(key)
		return nil
	})
	if err == nil && last != f.end {
		return pages.Damagef("the events do not end at %d, as the head says", f.end)
	}
	return err
}
