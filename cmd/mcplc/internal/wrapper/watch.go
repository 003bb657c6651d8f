package wrapper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/mcplc/mcplc/internal/catalogue"
)

const (
	// A burst of writes is over after settle without one, or at the latest after longestBurst.
	settle, longestBurst = 300 * time.Millisecond, 5 * time.Second
	// maxFolders bounds the folders that are watched, each of which the system counts against a limit.
	maxFolders = 2000
	// A file is the server's own work once it has changed so many times in a row while the server
	// was starting or answering, unless a person has been seen to edit it.
	ownAfter = 2
	// maxLinks ends a chain of links that is a loop.
	maxLinks = 40
)

// Watcher notices changes to a server's code.
type Watcher struct {
	notify *fsnotify.Watcher
	// files were named one by one. In projects only the sources count.
	files    []string
	projects []catalogue.Project
	stamps   map[string]stamp
	folders  map[string]bool
	// linked has the sources that are links, by each path that they lead through or to.
	linked  map[string][]string
	history map[string]history
	warn    func(string)
}

type stamp struct {
	size     int64
	modified time.Time
}

// history is how a file has changed so far.
type history struct {
	edited    bool // once while the server was not at work
	whileBusy int  // the latest changes in a row while it was
}

// edit is a change that is not known to be the server's own.
type edit struct {
	file      string
	whileBusy bool
}

// NewWatcher begins to watch files and folders. It fails for one that is missing or too large.
func NewWatcher(paths []string) (_ *Watcher, err error) {
	w := &Watcher{history: map[string]history{}}
	for _, path := range paths {
		if err := w.add(expandHome(path)); err != nil {
			return nil, fmt.Errorf("cannot watch %s: %w", path, err)
		}
	}
	w.notify, err = fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("cannot watch files: %w", err)
	}
	w.stamps, err = w.scan()
	if err != nil {
		_ = w.notify.Close() // it has nothing to flush
		return nil, fmt.Errorf("cannot watch %s: %w; name a smaller folder, or single files", strings.Join(paths, ", "), err)
	}
	return w, nil
}

func (w *Watcher) add(path string) error {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("it does not exist; a relative path is taken from the directory in which the client starts the server")
	} else if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		w.projects = append(w.projects, catalogue.Project{Dir: path})
	} else {
		w.files = append(w.files, path)
	}
	return nil
}

// scan returns the code as it is now, and watches every folder that it lies in. Editors and
// compilers replace a file rather than write it, so only its folder can be watched.
func (w *Watcher) scan() (stamps map[string]stamp, err error) {
	stamps, folders := map[string]stamp{}, map[string]bool{}
	note := func(path string, info fs.FileInfo) { stamps[path] = stamp{info.Size(), info.ModTime()} }
	linked := map[string][]string{}
	follow := func(link string) {
		for _, target := range targetsOf(link) {
			linked[target] = append(linked[target], link)
			folders[nearestFolder(filepath.Dir(target))] = true
		}
	}
	for _, path := range w.files {
		folders[nearestFolder(filepath.Dir(path))] = true
		if info, err := os.Stat(path); err == nil {
			note(path, info)
		}
	}
	for _, project := range w.projects {
		folders[nearestFolder(project.Dir)] = true
		if err := project.WalkFolders(func(dir string) { folders[dir] = true }, follow, note); err != nil {
			return nil, err
		}
	}
	if len(folders) > maxFolders {
		return nil, fmt.Errorf("it has over %d folders", maxFolders)
	}
	for folder := range folders {
		if err := w.notify.Add(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	w.folders, w.linked = folders, linked
	return stamps, nil
}

// targetsOf returns the paths that a link leads through and to, as events name them.
func targetsOf(path string) (targets []string) {
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = filepath.Clean(target)
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		targets = append(targets, path)
	}
	return targets
}

// nearestFolder returns the folder, or the nearest above it while a build has removed it.
func nearestFolder(dir string) string {
	for {
		if _, err := os.Stat(dir); err == nil || dir == filepath.Dir(dir) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

// run calls changed after each burst of changes that are not the server's own, until ctx ends.
// Busy reports whether the server is at work.
func (w *Watcher) run(ctx context.Context, busy func() bool, changed func(edit), warn func(string)) {
	defer w.notify.Close()
	w.warn = warn
	var quiet, latest <-chan time.Time
	duringWork := map[string]bool{} // by path, at its first event of the burst
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.notify.Events:
			if !w.matters(event) {
				continue
			}
			if _, seen := duringWork[event.Name]; !seen {
				duringWork[event.Name] = busy()
			}
			quiet = time.After(settle)
			if latest == nil {
				latest = time.After(longestBurst)
			}
			continue
		case err := <-w.notify.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) { // a scan finds what lost events were about
				warn("--watch may miss changes: " + err.Error())
			}
		case <-quiet:
		case <-latest:
		}
		first, err := w.firstEdit(duringWork)
		quiet, latest, duringWork = nil, nil, map[string]bool{}
		if err != nil {
			warn("--watch may miss changes: " + err.Error())
		} else if first.file != "" {
			changed(first)
		}
	}
}

// matters passes over what a server or an editor writes beside the code.
func (w *Watcher) matters(event fsnotify.Event) bool {
	name := filepath.Base(event.Name)
	if slices.Contains(w.files, event.Name) || w.linked[event.Name] != nil || catalogue.IsSource(name) {
		return true
	}
	if event.Has(fsnotify.Create) {
		info, err := os.Stat(event.Name)
		return err == nil && info.IsDir()
	}
	wasFolder := w.folders[event.Name] || filepath.Ext(name) == "" // or perhaps a link to one
	return wasFolder && event.Has(fsnotify.Remove|fsnotify.Rename)
}

// firstEdit compares the code with the last scan, and returns an edit if there is one, best one
// from while the server was not at work.
func (w *Watcher) firstEdit(duringWork map[string]bool) (first edit, err error) {
	before := w.stamps
	now, err := w.scan()
	if err != nil {
		return edit{}, err
	}
	w.stamps = now
	for target, links := range w.linked {
		for _, link := range links {
			if wasDuringWork(duringWork, target) {
				duringWork[link] = true
			}
		}
	}
	all := maps.Clone(before)
	maps.Copy(all, now)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if before[path].size == now[path].size && before[path].modified.Equal(now[path].modified) {
			continue
		}
		_, existed := before[path]
		busy := wasDuringWork(duringWork, path)
		own := w.noteChange(path, existed, busy)
		if !own && (first.file == "" || first.whileBusy && !busy) {
			first = edit{path, busy}
		}
	}
	maps.DeleteFunc(w.history, func(path string, h history) bool {
		_, exists := now[path]
		return !exists && !h.edited // a build may remove a file, and write it while the server starts
	})
	return first, nil
}

// wasDuringWork goes by the event of a path, or else by that of the new folder which it came with.
func wasDuringWork(duringWork map[string]bool, path string) bool {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if busy, seen := duringWork[path]; seen {
			return busy
		}
	}
	return false
}

// noteChange reports whether a change is the server's own. Nothing says who wrote a file, so it goes
// by when: a server writes while it starts or answers, and a person mostly does not.
func (w *Watcher) noteChange(path string, existed, busy bool) (own bool) {
	h := w.history[path]
	switch {
	case !busy:
		h = history{edited: true}
	case !existed: // no code uses a new file before another edit
		h.whileBusy = ownAfter
	default:
		h.whileBusy++
	}
	w.history[path] = h
	own = h.whileBusy >= ownAfter && !h.edited
	if own && existed && h.whileBusy == ownAfter {
		w.warn("--watch leaves out " + path + ", which seems to be written by the server; if it is yours, save it again while the server is not at work")
	}
	return own
}
