package store_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// sample is a sound log with branch pages, overflow pages, free pages and a snapshot.
type sample struct {
	file, lock       []byte
	events           []events.Event
	branch, freelist int // page numbers
}

// shared is the one sample, which no test changes.
var shared struct {
	sync.Once
	sample
}

func soundSample(t testing.TB) sample {
	shared.Do(func() { shared.sample = writeSample(t) })
	return shared.sample
}

func writeSample(t testing.TB) sample {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	for i := range 30 {
		l.write(t, spawn(events.InstanceID(fmt.Sprint(i))), note(strings.Repeat("x", 300)), note(strings.Repeat("y", i%10/9*5000)))
	}
	require.NoError(t, l.Close())
	s := sample{
		file: read(t, current(dir)), lock: read(t, filepath.Join(dir, "events.lock")), events: logtest.Events(t, dir),
		branch: pagesOf(t, dir, "branch")[0], freelist: pagesOf(t, dir, "freelist")[0],
	}
	inBolt(t, current(dir), func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error { s.file = s.file[:tx.Size()]; return nil })
	})
	return s
}

// pagesOf lists the pages of one type, as bbolt names it.
func pagesOf(t testing.TB, dir, kind string) (ids []int) {
	inBolt(t, current(dir), func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error {
			for id := 0; id < int(tx.Size()/pageSize); id++ {
				page, err := tx.Page(id)
				if err != nil {
					return err
				}
				if page.Type == kind {
					ids = append(ids, id)
				}
				if page.Type != "free" {
					id += page.OverflowCount
				}
			}
			return nil
		})
	})
	return ids
}

func (s sample) with(offset int, data []byte) []byte {
	file := bytes.Clone(s.file)
	copy(file[offset:], data)
	return file
}

func (s sample) flipped(offset int, bits byte) []byte {
	return s.with(offset, []byte{s.file[offset] ^ bits})
}

func (s sample) plant(t testing.TB, file []byte) string {
	dir := uncheckedDir(t)
	require.NoError(t, os.WriteFile(current(dir), file, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "events.lock"), s.lock, 0o600))
	return dir
}

// checkRead reads a log that may be damaged. Whatever it yields must be true, and it
// must own up to all that it does not yield.
func (s sample) checkRead(t testing.TB, dir string) (missing int) {
	r, err := store.NewReader(dir)
	require.NoError(t, err)
	var last uint64
	missing = len(s.events)
	err = r.Scan(t.Context(), 0, func(e *events.Event) error {
		require.Greater(t, e.Seq, last)
		last = e.Seq
		if e.Seq <= uint64(len(s.events)) && e.Kind != events.Lost {
			require.Equal(t, s.events[e.Seq-1], *e)
			missing--
		} else if e.Kind == events.Lost {
			missing--
		}
		return nil
	})
	admitted := 0
	if err != nil {
		require.ErrorIs(t, err, store.ErrDamaged)
		for _, gap := range store.Missing(err) {
			admitted += int(gap[1] - gap[0] + 1)
		}
	}
	require.Equal(t, missing, admitted, "%v", err)
	report, err := store.Verify(t.Context(), dir, newLedgers)
	require.NoError(t, err)
	require.True(t, missing == 0 || len(report.Problems) > 0)
	return missing
}

// checkWrite appends to a log that may be damaged, and reports whether that repaired it.
func (s sample) checkWrite(t testing.TB, dir string, missing int) (repaired bool) {
	before := read(t, current(dir))
	l := open(t, dir, store.Options{})
	l.write(t, note("after"))
	for _, in := range l.view(t).Active {
		require.Equal(t, s.events[in.Seq-1].Instance, in.ID)
	}
	require.NoError(t, l.Close())
	told := l.told()
	if len(told) == 1 {
		require.EqualValues(t, len(s.events)+1, told[0].Seq)
		s.checkRead(t, dir)
		return false
	}
	require.Equal(t, []events.Kind{events.LogDamaged, events.TaskFailed}, kinds(told))
	require.EqualValues(t, len(s.events)+1, told[0].Seq)
	require.EqualValues(t, missing, told[0].Lost)
	require.Equal(t, before, read(t, filepath.Join(dir, told[0].File)), "the damaged file is kept")
	require.Zero(t, s.checkRead(t, dir))
	logtest.Verify(t, dir)
	return true
}

func TestNoDamageCrashesALogOrMakesItLie(t *testing.T) {
	t.Parallel()
	s := soundSample(t)
	random := rand.New(rand.NewPCG(1, 2))
	files := map[string][]byte{}
	for page := range len(s.file) / pageSize {
		files[fmt.Sprint("zeroed page ", page)] = s.with(page*pageSize, make([]byte, pageSize))
		if page%2 == 0 {
			files[fmt.Sprint("cut in page ", page)] = s.file[:page*pageSize+page*100]
		}
		// The first bytes of a page are its structure, and the rest is mostly data.
		for _, within := range []int{64, pageSize} {
			offset := page*pageSize + random.IntN(within)
			files[fmt.Sprint("flipped byte ", offset)] = s.flipped(offset, 1<<random.IntN(8))
		}
	}
	for i, name := range slices.Sorted(maps.Keys(files)) {
		if testing.Short() && i%10 != 0 { // what damage does to a page is the same on every system
			continue
		}
		t.Run(name, func(t *testing.T) {
			dir := s.plant(t, files[name])
			missing := s.checkRead(t, dir)
			if strings.HasPrefix(name, "zeroed") {
				require.Less(t, missing, len(s.events)/3, "one page costs only what is on it")
			}
			s.checkWrite(t, dir, missing)
		})
	}
}

func TestBrokenStructureIsRepairedWithoutLoss(t *testing.T) {
	if testing.Short() {
		t.Skip("pages are read in the same way on every system")
	}
	t.Parallel()
	s := soundSample(t)
	id := func(n int) []byte { return binary.NativeEndian.AppendUint64(nil, uint64(n)) }
	branch, freelist := s.branch*pageSize, s.freelist*pageSize
	lastChild := branch + 16*int(binary.NativeEndian.Uint16(s.file[branch+10:])) + 8
	for name, file := range map[string][]byte{
		"a branch that points at itself": s.with(lastChild, id(branch/pageSize)),
		"a pointer past the end":         s.with(lastChild, id(1<<30)),
		"a pointer at a meta page":       s.with(lastChild, id(0)),
		"a page of 4 billion pages":      s.with(branch+12, []byte{255, 255, 255, 255}),
		"a page of 65535 elements":       s.with(branch+10, []byte{255, 255}),
		"a free list of endless length":  s.with(freelist+10, slices.Concat([]byte{255, 255, 0, 0, 0, 0}, id(1<<30))),
		"a free list with a page in use": s.with(freelist+10, slices.Concat([]byte{1, 0, 0, 0, 0, 0}, id(branch/pageSize))),
		"a bad first meta page":          s.flipped(40, 1),
		"a bad second meta page":         s.flipped(pageSize+40, 1),
		"both meta pages wiped":          s.with(0, make([]byte, 2*pageSize)),
		"a free list of 4 billion pages": s.with(freelist+12, []byte{255, 255, 255, 255}),
	} {
		t.Run(name, func(t *testing.T) {
			dir := s.plant(t, file)
			report, err := store.Verify(t.Context(), dir, newLedgers)
			require.NoError(t, err)
			require.NotEmpty(t, report.Problems)
			require.Zero(t, s.checkRead(t, dir))
			require.True(t, s.checkWrite(t, dir, 0))
		})
	}
}

func TestAFileThatIsNoLogIsSetAside(t *testing.T) {
	s := soundSample(t)
	other := filepath.Join(t.TempDir(), "other.db")
	inBolt(t, other, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error { _, err := tx.CreateBucket([]byte("users")); return err })
	})
	for name, file := range map[string][]byte{"empty": {}, "text": bytes.Repeat([]byte("text\n"), 5000), "bbolt": read(t, other)} {
		t.Run(name, func(t *testing.T) {
			dir := s.plant(t, file)
			_, err := store.NewReader(current(dir))
			require.ErrorContains(t, err, "is not an mcplc log")
			require.Equal(t, len(s.events), s.checkRead(t, dir))
			require.True(t, s.checkWrite(t, dir, len(s.events)))
		})
	}
}

func TestACopyThatIsCutShortGivesWhatIsLeft(t *testing.T) {
	s := soundSample(t)
	path := filepath.Join(t.TempDir(), "copy.db")
	require.NoError(t, os.WriteFile(path, s.file[:len(s.file)/2], 0o400))
	r, err := store.NewReader(path)
	require.NoError(t, err)
	var ledgers projector.Ledgers
	err = r.Load(t.Context(), &ledgers, 0)
	require.ErrorIs(t, err, store.ErrDamaged)
	require.ErrorContains(t, err, "copy.db: the file is cut short")
	require.NotEmpty(t, ledgers.View().Active)
}

func TestARepairIgnoresWhatAFailedCommitLeftBehind(t *testing.T) {
	dir := stateDir(t)
	l := open(t, dir, store.Options{})
	l.write(t, note("a"))
	l.InterceptCommits(func(commit func() error) error {
		metas := read(t, current(dir))[:2*pageSize]
		err := commit()
		if len(l.told()) == 1 && l.ledgers.View().Seq > 2 { // its pages stay, but no meta page leads to them
			overwrite(t, current(dir), 0, metas)
			return os.ErrInvalid
		}
		return err
	})
	require.Error(t, l.Update(t.Context(), updating(slices.Repeat([]events.Event{note(strings.Repeat("never", 100))}, 100)...)))
	l.write(t, note("b"))
	require.Contains(t, string(read(t, current(dir))), "nevernever")
	for _, wiped := range []int{1, 2} {
		copied := uncheckedDir(t)
		require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
		overwrite(t, current(copied), 0, make([]byte, wiped*pageSize))
		logtest.Write(t, copied, note("c"))
		all := logtest.Events(t, copied)
		require.Equal(t, []string{"a", "b", all[2].Reason, "c"}, reasons(all))
		logtest.Verify(t, copied)
	}
}

func FuzzDamagedFile(f *testing.F) {
	s := soundSample(f)
	f.Add(uint16(0), uint16(0), []byte{1})
	f.Add(uint16(s.branch), uint16(24), []byte{2, 0, 0, 0})
	f.Fuzz(func(t *testing.T, page, offset uint16, data []byte) {
		dir := s.plant(t, s.with((int(page)*pageSize+int(offset)%pageSize)%len(s.file), data))
		s.checkWrite(t, dir, s.checkRead(t, dir))
	})
}
