package catalogue

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A walk ends beyond so many source files, or so many files and folders of any kind.
const maxSources, maxWalked = 10_000, 50_000

var (
	sourceTypes = strings.Fields(`.js .mjs .cjs .jsx .ts .mts .cts .tsx .py .go .rs .rb .php .java .kt .kts .scala .clj .cs .fs
		.csproj .fsproj .swift .dart .ex .exs .lua .pl .pm .r .jl .sh .bash .zsh .ps1 .cmd .bat`)
	// manifests mark the top of a project.
	manifests = strings.Fields(`package.json deno.json deno.jsonc pyproject.toml setup.py setup.cfg requirements.txt Pipfile go.mod
		Cargo.toml Gemfile composer.json pom.xml build.gradle build.gradle.kts mix.exs pubspec.yaml Package.swift`)
	lockFiles = strings.Fields(`package-lock.json pnpm-lock.yaml yarn.lock bun.lock deno.lock tsconfig.json uv.lock poetry.lock
		Pipfile.lock go.sum Cargo.lock Gemfile.lock composer.lock`)
	// Folders with these names, or with one of these marks in them, hold dependencies or caches.
	dependencyFolders = strings.Fields("node_modules bower_components site-packages dist-packages __pycache__ __pypackages__ vendor")
	dependencyMarks   = strings.Fields("pyvenv.cfg conda-meta CACHEDIR.TAG project.assets.json")
)

// IsSource reports whether a file's name is that of source code or of a manifest. Other files
// may be data that the server writes.
func IsSource(name string) bool {
	return slices.Contains(sourceTypes, strings.ToLower(filepath.Ext(name))) || slices.Contains(manifests, name) || slices.Contains(lockFiles, name)
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") }

// Project is a folder with a server's source files.
type Project struct {
	Dir string
	// Flat is set for a folder, such as the home folder, whose subfolders are about other things.
	Flat bool
}

// projectOf returns the project that a folder belongs to: the nearest with a manifest or a
// repository, or else the folder itself.
func projectOf(dir, home string) Project {
	shared := func(dir string) bool { return dir == home || dir == filepath.Dir(dir) || dir == realPath(os.TempDir()) }
	for at := dir; !shared(at); at = filepath.Dir(at) {
		has := func(name string) bool { return exists(filepath.Join(at, name)) }
		if slices.ContainsFunc(manifests, has) || has(".git") {
			return Project{Dir: at}
		}
		if name := filepath.Base(at); hidden(name) || slices.Contains(dependencyFolders, name) {
			break // a walk from further up would not come here
		}
	}
	for !shared(dir) && exists(filepath.Join(filepath.Dir(dir), "__init__.py")) {
		dir = filepath.Dir(dir)
	}
	return Project{Dir: dir, Flat: shared(dir) || filepath.Base(dir) == "bin"}
}

// Walk visits the project's source files, in no order. It follows links, and leaves out hidden
// files and the folders of dependencies. It fails if the project is too large or cannot be read.
func (p Project) Walk(visit func(path string, info fs.FileInfo)) error {
	return p.WalkFolders(func(string) {}, func(string) {}, visit)
}

// WalkFolders is [Project.Walk], and also tells enter of each folder whose files it looks at, and
// link of each link that has a source file's name, even if it leads to nothing.
func (p Project) WalkFolders(enter, link func(path string), visit func(path string, info fs.FileInfo)) error {
	w := walk{Project: p, enter: enter, link: link, visit: visit, entered: map[string]bool{}}
	return w.folder(realPath(p.Dir), true)
}

type walk struct {
	Project
	enter, link     func(string)
	visit           func(string, fs.FileInfo)
	entered         map[string]bool
	sources, walked int
}

func (w *walk) folder(dir string, top bool) error {
	if w.entered[dir] {
		return nil
	}
	w.entered[dir] = true
	entries, err := w.list(dir)
	if err != nil {
		return err
	}
	if !top && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(dependencyMarks, e.Name()) }) {
		return nil
	}
	w.enter(dir)
	for _, entry := range entries {
		if err := w.entry(dir, entry); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) list(dir string) ([]fs.DirEntry, error) {
	var entries []fs.DirEntry
	f, err := os.Open(dir)
	if err == nil {
		defer f.Close()
		entries, err = f.ReadDir(maxWalked - w.walked + 1)
	}
	w.walked += len(entries)
	switch {
	case w.walked > maxWalked:
		return nil, fmt.Errorf("its project %s is too large to check, with over %d files", w.Dir, maxWalked)
	case err == nil, errors.Is(err, io.EOF), !exists(dir + string(filepath.Separator) + "."):
		return entries, nil // the server cannot load code from a folder that cannot be entered
	}
	return nil, fmt.Errorf("its project cannot be read: %w", err)
}

func (w *walk) entry(dir string, entry fs.DirEntry) error {
	name := entry.Name()
	if hidden(name) || entry.Type().IsRegular() && !IsSource(name) || slices.Contains(dependencyFolders, name) {
		return nil
	}
	path := filepath.Join(dir, name)
	if entry.Type() == fs.ModeSymlink && IsSource(name) {
		w.link(path)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil: // it is gone, or a link to nothing
	case info.IsDir() && !w.Flat && entry.IsDir():
		return w.folder(path, false)
	case info.IsDir() && !w.Flat:
		return w.folder(realPath(path), false)
	case info.Mode().IsRegular() && IsSource(name):
		w.sources++
		if w.sources > maxSources {
			return fmt.Errorf("its project %s is too large to check, with over %d source files", w.Dir, maxSources)
		}
		w.visit(path, info)
	}
	return nil //nolint:nilerr // what is gone is no source
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// realPath resolves the links in a path, if it exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
