package catalogue

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"
)

// Which copy of a package uv or pipx would run is known only to them. So all the versions that they
// hold count, and one more or less is a miss. If they keep them elsewhere, nothing is seen.

// takesValue reports whether the word after a runner's flag is no code.
func takesValue(runner, flag string) bool {
	if runner == "uvx" || runner == "pipx" {
		switch flag {
		case "-p", "-w", "-c", "-i", "-f", "-P", "--default-index", "--extra-index-url", "--find-links", "--index-strategy",
			"--keyring-provider", "--allow-insecure-host", "--constraints", "--overrides", "--with-requirements", "--prerelease",
			"--resolution", "--exclude-newer", "--upgrade-package", "--refresh-package", "--reinstall-package", "--link-mode",
			"--python-preference", "--config-file", "--cache-dir", "--color", "--pip-args":
			return true
		}
	}
	return slices.Contains(valueFlags, flag)
}

// requirementName returns the package that a requirement such as Some_Server[all]>=1 is about, as
// an index spells it.
func requirementName(requirement string) string {
	if end := strings.IndexAny(requirement, "@=<>!~[(; "); end >= 0 {
		requirement = requirement[:end]
	}
	parts := strings.FieldsFunc(requirement, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.ToLower(strings.Join(parts, "-"))
}

// uvPackage takes in the versions of a package that uv has installed as a tool, or has in its cache.
// Flags are the words before the package.
func (f *finder) uvPackage(name string, flags []string) {
	cache := cmp.Or(f.getenv("XDG_CACHE_HOME"), "~/.cache") + "/uv"
	data := cmp.Or(f.getenv("XDG_DATA_HOME"), "~/.local/share")
	if runtime.GOOS == "windows" {
		cache, data = f.getenv("LOCALAPPDATA")+"/uv/cache", f.getenv("APPDATA")
	}
	cache = cmp.Or(f.getenv("UV_CACHE_DIR"), cache)
	if i := slices.Index(flags, "--cache-dir"); i >= 0 && i+1 < len(flags) {
		cache = flags[i+1]
	}
	tools := cmp.Or(f.getenv("UV_TOOL_DIR"), data+"/uv/tools")
	f.versions(name+" as a tool", installedVersions(filepath.Join(f.abs(tools), name), name))
	f.versions(name, cachedVersions(f.abs(cache), name))
}

// pipxPackage takes in the versions of a package in the environments that pipx run has made.
func (f *finder) pipxPackage(name string) {
	caches := []string{cmp.Or(f.getenv("XDG_CACHE_HOME"), "~/.cache") + "/pipx", "~/.local/pipx/.cache", "~/pipx/.cache"}
	if home := f.getenv("PIPX_HOME"); home != "" {
		caches = append(caches, home+"/.cache")
	}
	var versions []string
	for _, cache := range caches {
		for _, venv := range matches(f.abs(cache), "*") {
			versions = append(versions, installedVersions(venv, name)...)
		}
	}
	f.versions(name, versions)
}

func (f *finder) versions(name string, versions []string) {
	slices.Sort(versions)
	for _, version := range slices.Compact(versions) {
		f.found.Packages = append(f.found.Packages, name+" "+version)
	}
}

// cachedVersions reads uv's cache, which has a folder for each package of each index. The names in
// that begin with a version, or in older caches with the package and a version.
func cachedVersions(cache, name string) (versions []string) {
	for _, bucket := range append(matches(cache, "*wheels-v*"), matches(cache, "sdists-v*")...) {
		for _, index := range append(matches(bucket, "index/*"), filepath.Join(bucket, "pypi")) {
			for _, path := range matches(filepath.Join(index, name), "*") {
				rest, _ := afterName(filepath.Base(path), name)
				version, _, _ := strings.Cut(rest, "-")
				versions = append(versions, version)
			}
		}
	}
	return versions
}

// installedVersions returns those of a package in a virtual environment.
func installedVersions(venv, name string) (versions []string) {
	for _, site := range sitesOf(venv) {
		for _, path := range matches(site, "*.dist-info") {
			if rest, ok := afterName(filepath.Base(path), name); ok {
				versions = append(versions, strings.TrimSuffix(rest, ".dist-info"))
			}
		}
	}
	return versions
}

// afterName takes a package's name off that of a file, if it begins with it.
func afterName(file, name string) (rest string, found bool) {
	first, rest, _ := strings.Cut(file, "-")
	if requirementName(first) != name {
		return file, false
	}
	return rest, true
}

// sitesOf returns the folders in which a Python installation may have its packages.
func sitesOf(prefix string) []string {
	return append(matches(prefix, "lib/python*/*-packages"), filepath.Join(prefix, "Lib", "site-packages"))
}
