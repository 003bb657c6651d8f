// Package stderrlog keeps, beside the log, what each instance writes to stderr, how it is
// used, and its calls. The files are a cache: nothing is synced, and any may be missing.
package stderrlog

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
)

const (
	folder = "stderr"
	// An instance keeps its last two parts.
	partSize = 512 << 10
	// Beyond these, the instances that wrote longest ago go, down to three quarters.
	maxTotal     = 64 << 20
	maxInstances = 1000

	stampLayout = "2006-01-02T15:04:05.000000Z"
)

// Note is what an owner last noted about an instance.
type Note struct {
	Scope  string `json:"scope"`
	Server string `json:"server"`
	// Run is its owner. Unstarted is set if the id is no instance's, and the lines are of
	// calls that none could take.
	Run       events.RunID `json:"run,omitempty"`
	Unstarted bool         `json:"unstarted,omitempty"`
	Use
	// Unfinished is the last line of stderr while it has no line end.
	Unfinished Line `json:"unfinished,omitzero"`
}

// Use is how an instance is used.
type Use struct {
	// LastUse is zero until it has had a request.
	LastUse time.Time `json:"last_use,omitzero"`
	// Waiting holds the oldest calls in flight, if they have waited for a second.
	Waiting []events.Request `json:"waiting,omitempty"`
}

// Line is a line of stderr without its secrets. It is not yet safe for a terminal.
type Line struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// Dir is the folder of these files in one state directory.
type Dir string

// In returns the folder of a state directory that has stderr.
func In(stateDir string) Dir { return Dir(filepath.Join(stateDir, folder)) }

// path keeps an id, which may come from a log, within the folder.
func (d Dir) path(id events.InstanceID, suffix string) string {
	return filepath.Join(string(d), filepath.Base(string(id)+suffix))
}

func (d Dir) notePath(id events.InstanceID) string { return d.path(id, ".json") }

func (d Dir) partPath(id events.InstanceID, part int) string {
	return d.path(id, "."+strconv.Itoa(part)+".log")
}

// list returns each instance's files.
func (d Dir) list() (map[events.InstanceID][]os.DirEntry, error) {
	entries, err := os.ReadDir(string(d))
	all := map[events.InstanceID][]os.DirEntry{}
	for _, entry := range entries {
		if id, _, _ := strings.Cut(entry.Name(), "."); id != "" && entry.Type().IsRegular() {
			all[events.InstanceID(id)] = append(all[events.InstanceID(id)], entry)
		}
	}
	return all, err
}

// Remove deletes the files of an instance whose writer is closed.
func (d Dir) Remove(id events.InstanceID) {
	all, _ := d.list() // then there is nothing to remove
	d.remove(all[id])
}

func (d Dir) remove(files []os.DirEntry) {
	for _, file := range files {
		_ = os.Remove(filepath.Join(string(d), file.Name())) // the next pruning tries again
	}
}

// prune enforces the bounds, on open instances last. Only with sizes set does it look at
// every file while the instances are few enough.
func (d Dir) prune(sizes bool, isOpen func(events.InstanceID) bool) {
	all, _ := d.list() // then there is nothing to remove
	if !sizes && len(all) <= maxInstances {
		return
	}
	type use struct {
		id            events.InstanceID
		size, written int64
	}
	var uses []use
	var total int64
	for id, files := range all {
		u := use{id: id}
		for _, file := range files {
			if info, err := file.Info(); err == nil {
				u.size, u.written = u.size+info.Size(), max(u.written, info.ModTime().UnixNano())
			}
		}
		uses, total = append(uses, u), total+u.size
	}
	if total <= maxTotal && len(all) <= maxInstances {
		return
	}
	slices.SortFunc(uses, func(a, b use) int { return cmp.Compare(a.written, b.written) })
	remove := func(u use) {
		d.remove(all[u.id])
		delete(all, u.id)
		total -= u.size
	}
	for _, u := range uses {
		if (total > maxTotal*3/4 || len(all) > maxInstances*3/4) && !isOpen(u.id) {
			remove(u)
		}
	}
	for _, u := range uses {
		if total > maxTotal && all[u.id] != nil {
			remove(u)
		}
	}
}
