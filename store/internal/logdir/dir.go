// Package logdir names the log's files within a state directory, moves them in steps
// that a kill can interrupt anywhere, and holds the lock on them.
package logdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// Dir is a state directory.
type Dir string

const (
	currentName = "events.db"
	draftName   = "events.tmp"  // being written, so never of any worth
	nextName    = "events.next" // complete; it is the current file while that name is vacant
	lockName    = "events.lock"
)

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Current returns the path of the file that is appended to.
func (d Dir) Current() string { return d.path(currentName) }

// ArchivePath returns the path of the rotated file that begins with an event.
func (d Dir) ArchivePath(first uint64) string { return d.path(fmt.Sprintf("events-%012d.db", first)) }

// AsidePath returns a new path for a damaged file.
func (d Dir) AsidePath(now time.Time) string {
	stem := d.path("damaged-" + now.UTC().Format("20060102T150405Z"))
	path := stem + ".db"
	for n := 2; exists(path); n++ {
		path = fmt.Sprintf("%s-%d.db", stem, n)
	}
	return path
}

// SetAside returns the names of the damaged files.
func (d Dir) SetAside() (names []string, err error) {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "damaged-") && strings.HasSuffix(name, ".db") {
			names = append(names, name)
		}
	}
	return names, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Open opens the current file without the lock. It returns nil if there is none.
func (d Dir) Open() (*segment.File, error) {
	// A replacement under way can slip past each of these looks, but not past all.
	for _, name := range []string{currentName, nextName, currentName, nextName, currentName} {
		if f, err := segment.Open(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
			return f, err
		}
	}
	return nil, nil
}

// OpenLocked is Open for the lock's holder. It finishes a replacement that was cut off.
func (d Dir) OpenLocked() (*segment.File, error) {
	f, err := d.Open()
	if f == nil || f.Path() == d.Current() {
		return f, err
	}
	f.Close()
	if err := d.promote(); err != nil {
		return nil, err
	}
	return d.Open()
}

// Replace has create write a new current file, and moves the old one, if there is
// one, to keepAs.
func (d Dir) Replace(keepAs string, create func(path string) error) error {
	draft, next := d.path(draftName), d.path(nextName)
	_ = os.Remove(draft) // create reports it if one is still there
	err := create(draft)
	if err == nil {
		err = statedir.Rename(draft, next)
	}
	if err == nil && keepAs != "" {
		err = statedir.Rename(d.Current(), keepAs)
	}
	if err != nil {
		// If these stay, they only take up room.
		_ = os.Remove(draft)
		_ = os.Remove(next)
		return err
	}
	return d.promote()
}

func (d Dir) promote() error {
	if err := statedir.Rename(d.path(nextName), d.Current()); err != nil {
		return err
	}
	return statedir.SyncDir(string(d))
}

// Archives returns the first event of each rotated file, in order.
func (d Dir) Archives() ([]uint64, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var firsts []uint64
	for _, entry := range entries {
		digits := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), "events-"), ".db")
		first, err := strconv.ParseUint(digits, 10, 64)
		if err == nil && first > 0 && d.ArchivePath(first) == d.path(entry.Name()) {
			firsts = append(firsts, first)
		}
	}
	slices.Sort(firsts)
	return firsts, nil
}

// minArchives stay whatever their size. A follower that is up to date has yet to read the
// end of the newest, and the next rotation may come before it has.
const minArchives = 2

// Prune removes rotated files, oldest first, until they fit into budget bytes. Those
// that do not precede the current file's first event are of another log and go first.
func (d Dir) Prune(first uint64, budget int64) error {
	firsts, err := d.Archives()
	if err != nil {
		return err
	}
	ours, _ := slices.BinarySearch(firsts, first)
	firsts = slices.Concat(firsts[ours:], firsts[:ours])
	keep := len(firsts)
	for ; keep > 0; keep-- {
		info, err := os.Stat(d.ArchivePath(firsts[keep-1]))
		if err != nil {
			return err
		}
		budget -= info.Size()
		if budget < 0 && len(firsts)-keep >= min(minArchives, ours) {
			break
		}
	}
	for _, first := range firsts[:keep] {
		if err := os.Remove(d.ArchivePath(first)); err != nil {
			return err
		}
	}
	return nil
}
