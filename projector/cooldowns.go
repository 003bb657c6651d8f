package projector

import (
	"bytes"
	"cmp"
	"compress/flate"
	"hash/crc32"
	"io"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/mcplc/mcplc/internal/codec"
)

const (
	// maxPlain is how many cooldowns a snapshot lists one by one. A gateway with many scopes
	// can have thousands, and each wrapper that shares its log needs only one of them.
	maxPlain = 256
	buckets  = 256
)

// cooldowns is the cooldowns ledger. When it is large, it is held as a snapshot has it, in
// compressed buckets that are opened only when they are asked about.
type cooldowns struct {
	packed []bucket // none, or one for each hash
	// changed overrides packed. A nil entry was cleared.
	changed map[CooldownKey]*Cooldown
}

type bucket struct {
	Count int
	// Oldest is the earliest Until.
	Oldest time.Time
	Data   []byte
}

func bucketOf(key CooldownKey) int {
	return int(crc32.ChecksumIEEE([]byte(key.Scope+"\x00"+key.Server)) % buckets)
}

func pack(all []Cooldown, compressor *flate.Writer) (bucket, error) {
	b := bucket{Count: len(all)}
	if b.Count == 0 {
		return b, nil
	}
	b.Oldest = slices.MinFunc(all, func(a, b Cooldown) int { return a.Until.Compare(b.Until) }).Until
	data, err := codec.Marshal(inOrder(slices.Values(all)))
	var compressed bytes.Buffer
	compressor.Reset(&compressed)
	_, _ = compressor.Write(data) // a buffer takes all
	_ = compressor.Close()
	b.Data = compressed.Bytes()
	return b, err
}

// open returns what can be read. The store has checked the snapshot's checksum.
func (b bucket) open() (all []Cooldown) {
	if b.Count > 0 {
		data, _ := io.ReadAll(flate.NewReader(bytes.NewReader(b.Data)))
		_ = codec.Unmarshal(data, &all)
	}
	return all
}

func inOrder(all iter.Seq[Cooldown]) []Cooldown {
	list := slices.AppendSeq([]Cooldown{}, all)
	slices.SortFunc(list, func(a, b Cooldown) int { return cmp.Compare(a.Seq, b.Seq) })
	return list
}

func (c *cooldowns) set(cooldown Cooldown) { c.changed[cooldown.CooldownKey] = &cooldown }

func (c *cooldowns) clear(key CooldownKey) {
	c.changed[key] = nil
	if c.packed == nil {
		delete(c.changed, key)
	}
}

func (c *cooldowns) get(key CooldownKey) (Cooldown, bool) {
	if cooldown, changed := c.changed[key]; changed || c.packed == nil {
		return valueOf(cooldown), cooldown != nil
	}
	for _, cooldown := range c.packed[bucketOf(key)].open() {
		if cooldown.CooldownKey == key {
			return cooldown, true
		}
	}
	return Cooldown{}, false
}

// each yields the changed cooldowns, and the others of the buckets that are wanted.
func (c *cooldowns) each(wanted func(i int) bool) iter.Seq[Cooldown] {
	return func(yield func(Cooldown) bool) {
		for _, cooldown := range c.changed {
			if cooldown != nil && !yield(*cooldown) {
				return
			}
		}
		for i, b := range c.packed {
			if !wanted(i) {
				continue
			}
			for _, cooldown := range b.open() {
				if _, changed := c.changed[cooldown.CooldownKey]; !changed && !yield(cooldown) {
					return
				}
			}
		}
	}
}

func (c *cooldowns) all() iter.Seq[Cooldown] { return c.each(func(int) bool { return true }) }

// snapshot returns the ledger as a list or as buckets, by its size alone.
func (c *cooldowns) snapshot() (plain []Cooldown, packed []bucket, err error) {
	if c.packed == nil && len(c.changed) <= maxPlain {
		return inOrder(c.all()), nil, nil
	}
	dirty := map[int][]Cooldown{}
	for key := range c.changed {
		dirty[bucketOf(key)] = nil
	}
	for cooldown := range c.each(func(i int) bool { _, ok := dirty[i]; return ok }) {
		i := bucketOf(cooldown.CooldownKey)
		dirty[i] = append(dirty[i], cooldown)
	}
	packed = make([]bucket, buckets)
	copy(packed, c.packed)
	var compressor *flate.Writer
	for i := range maps.Keys(dirty) {
		if compressor == nil {
			compressor, _ = flate.NewWriter(nil, flate.BestSpeed) // the level is valid
		}
		packed[i], err = pack(dirty[i], compressor)
		if err != nil {
			return nil, nil, err
		}
	}
	count := 0
	for _, b := range packed {
		count += b.Count
	}
	*c = cooldowns{packed, map[CooldownKey]*Cooldown{}}
	if count > maxPlain {
		return []Cooldown{}, packed, nil
	}
	plain = inOrder(c.all())
	c.restore(plain, nil)
	return plain, nil, nil
}

func (c *cooldowns) restore(plain []Cooldown, packed []bucket) {
	*c = (cooldowns{changed: map[CooldownKey]*Cooldown{}})
	if len(packed) == buckets {
		c.packed = packed
	}
	for _, cooldown := range plain {
		c.set(cooldown)
	}
}

// Cooldown looks up a cooldown, whose time may be up.
func (l *Ledgers) Cooldown(key CooldownKey) (Cooldown, bool) { return l.cooldowns.get(key) }

// Cooldowns yields every cooldown, in no order.
func (l *Ledgers) Cooldowns() iter.Seq[Cooldown] { return l.cooldowns.all() }

// CooldownsOverBy yields those that were over by a time, without looking at the others.
func (l *Ledgers) CooldownsOverBy(t time.Time) iter.Seq[Cooldown] {
	return func(yield func(Cooldown) bool) {
		for c := range l.cooldowns.each(func(i int) bool { return l.cooldowns.packed[i].Oldest.Before(t) }) {
			if c.Until.Before(t) && !yield(c) {
				return
			}
		}
	}
}
