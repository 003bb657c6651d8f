package catalogue

import (
	"cmp"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/platform"
)

// Code is where a server's program is, as far as its command line tells.
type Code struct {
	// Packages were installed by a package manager. Each is given with its version.
	Packages []string
	Projects []Project
	// programs are those that a shell or env starts, each with its size and time.
	programs []string
}

var (
	// interpreters take a script or a folder, and projectTools run the project that they are started in.
	interpreters = strings.Fields("node nodejs tsx ts-node vite-node python pythonw py ruby php perl fastmcp")
	projectTools = strings.Fields("npm pnpm yarn bun deno uv poetry pdm hatch pipenv go cargo dotnet bundle mix mvn gradle make")
	// fetchers take the name of a package.
	fetchers = strings.Fields("npx pnpx bunx uvx pipx")
	shells   = strings.Fields("sh bash zsh dash cmd powershell pwsh")
	// The word after one of folderFlags is the folder to run in. That after one of valueFlags is no code.
	folderFlags = strings.Fields("cd --directory --project --prefix --cwd --dir -C")
	valueFlags  = strings.Fields("--python --with --env-file --config --registry --index --index-url --extra --group")
	verbs       = strings.Fields("run exec mcp")
)

// code finds the server's code from the script, module, package or folder that its command names.
func (s Server) code(dir, executable string) Code {
	home, _ := os.UserHomeDir() // then no folder is the home folder
	f := finder{Server: s, dir: dir, home: realPath(cmp.Or(s.getenv("HOME"), home))}
	f.command(executable, s.Args)
	return f.found
}

type finder struct {
	Server
	dir, home string
	// prefixes are the Python installations that a module may be in.
	prefixes []string
	found    Code
}

func programName(word string) string {
	name := strings.ToLower(filepath.Base(word))
	return strings.TrimRight(strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd"), "0123456789.")
}

func isRunner(name string) bool {
	return slices.Contains(interpreters, name) || slices.Contains(projectTools, name) || slices.Contains(fetchers, name) ||
		slices.Contains(shells, name) || name == "env"
}

// command reads a command line, and each command in it if it is a shell's script.
func (f *finder) command(executable string, args []string) {
	runner := programName(executable)
	f.prefixes = []string{filepath.Dir(filepath.Dir(executable)), filepath.Dir(executable)}
	if !isRunner(runner) {
		f.unlisted(executable, args)
		return
	}
	for _, words := range split(args, slices.Contains(shells, runner)) {
		f.runnerWords(runner, words)
	}
}

// unlisted takes in a program that is no known runner. It may be an interpreter all the same.
func (f *finder) unlisted(executable string, args []string) {
	before := len(f.found.Packages) + len(f.found.Projects)
	f.program(executable)
	if i := slices.IndexFunc(args, f.isScript); i >= 0 && len(f.found.Packages)+len(f.found.Projects) == before {
		f.file(f.abs(args[i]))
	}
}

// runnerWords reads what follows a runner, up to the server's own arguments. A folder among those
// is what the server works on, and no part of its code.
func (f *finder) runnerWords(runner string, words []string) {
	previous, inProject := "", slices.Contains(projectTools, runner)
	for i, word := range words {
		flag := previous
		previous = word
		if file, _, ok := strings.Cut(word, ".py:"); ok { // as in server.py:app
			word = file + ".py"
		}
		switch name := programName(word); {
		case slices.Contains(folderFlags, flag):
			f.dir = f.abs(word)
		case flag == "-m":
			if path := f.module(word); path != "" {
				f.file(path)
				return
			} else if !inProject {
				return
			}
		case strings.HasPrefix(word, "-"), word == "cd":
		case f.isScript(word):
			f.file(f.abs(word))
			if !slices.Contains([]string{"-r", "--require", "--import", "--loader", "source", "."}, flag) {
				return
			}
		case takesValue(runner, flag):
		case isRunner(name) && (filepath.Base(word) == word || stamp(f.abs(word)) != ""):
			runner, inProject = name, inProject || slices.Contains(projectTools, name)
			if path, err := platform.Resolve(word, f.dir); err == nil {
				f.prefixes = append(f.prefixes, filepath.Dir(filepath.Dir(f.abs(path))))
			}
		case runner == "uv" && word == "tool":
			runner, inProject = "uvx", false
		case slices.Contains(projectTools, runner) && slices.Contains([]string{"dlx", "x"}, word):
			runner, inProject = "npx", false
		case slices.Contains(shells, runner) || runner == "env":
			if path, err := platform.Resolve(word, f.dir); err == nil && word != "." {
				path = realPath(f.abs(path))
				f.found.programs = append(f.found.programs, path+stamp(path))
				f.unlisted(path, words[i+1:])
				return
			}
		case strings.ContainsAny(word, `./\`) && exists(f.abs(word)):
			f.file(f.abs(word))
			return
		case slices.Contains(fetchers, runner) && word != "run":
			f.fetched(runner, word, words[:i])
			return
		case strings.HasPrefix(word, "npm:"), strings.HasPrefix(word, "jsr:"), runner == "go" && strings.Contains(word, "@"):
			return
		case slices.Contains(interpreters, runner) && exists(f.abs(word+".js")):
			f.file(f.abs(word + ".js"))
			return
		case slices.Contains(interpreters, runner) && exists(f.abs(word)):
			f.file(f.abs(word))
			return
		case slices.Contains(projectTools, runner) && !slices.Contains(verbs, word) && !strings.HasPrefix(flag, "-"):
			f.file(f.dir) // it names one of the project's programs
			return
		}
	}
	if inProject {
		f.file(f.dir)
	}
}

// split parts a flag from its value, and cuts a shell's script into commands and words, roughly.
func split(args []string, shell bool) (commands [][]string) {
	var words []string
	add := func(part string) {
		if flag, value, ok := strings.Cut(part, "="); ok && strings.HasPrefix(flag, "--") {
			words = append(words, flag, value)
		} else {
			words = append(words, part)
		}
	}
	for _, arg := range args {
		if !shell || exists(arg) {
			add(arg)
			continue
		}
		for i, command := range strings.Split(commandEnds.Replace(arg), ";") {
			if i > 0 {
				commands, words = append(commands, words), nil
			}
			for _, part := range strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\"'", r) }) {
				add(part)
			}
		}
	}
	return append(commands, words)
}

var commandEnds = strings.NewReplacer("\\\n", " ", "\n", ";", "&", ";", "|", ";")

func (f *finder) abs(path string) string {
	if statedir.FromHome(path) {
		return filepath.Join(f.home, path[1:])
	}
	return within(f.dir, path)
}

func (f *finder) isScript(word string) bool {
	return slices.Contains(sourceTypes, strings.ToLower(filepath.Ext(word))) && stamp(f.abs(word)) != ""
}

// program takes in an executable. A compiled one is all of its own code.
func (f *finder) program(path string) {
	path = realPath(path)
	folder := filepath.Dir(path)
	f.prefixes = append(f.prefixes, filepath.Dir(folder))
	if filepath.Base(folder) == "Scripts" {
		if module := f.module(strings.ReplaceAll(programName(path), "-", "_")); module != "" {
			f.file(module)
			return
		}
	}
	if head(path, 2) != "#!" && !IsSource(filepath.Base(path)) {
		return
	}
	// An installer writes a script for a Python package that only imports its main function.
	if text := head(path, 1<<10); filepath.Base(folder) == "bin" && strings.Contains(text, "sys.exit(") {
		_, imported, _ := strings.Cut(text, "from ")
		module, _, _ := strings.Cut(imported, " ")
		path = cmp.Or(f.module(module), path)
	}
	f.file(path)
}

// file takes in the package or the project that a file or folder belongs to.
func (f *finder) file(path string) {
	path = realPath(path)
	parts := strings.Split(path, string(filepath.Separator))
	upTo := func(n int) string { return strings.Join(parts[:min(n, len(parts))], string(filepath.Separator)) }
	for i := len(parts) - 2; i >= 0; i-- {
		switch {
		case parts[i] == "node_modules" && strings.HasPrefix(parts[i+1], "@"):
			f.nodePackage(upTo(i + 3))
			return
		case parts[i] == "node_modules":
			f.nodePackage(upTo(i + 2))
			return
		case parts[i] == "site-packages", parts[i] == "dist-packages":
			f.pythonPackage(upTo(i+1), parts[i+1])
			return
		}
	}
	if stamp(path) != "" {
		path = filepath.Dir(path)
	}
	if project := projectOf(path, f.home); !slices.Contains(f.found.Projects, project) {
		f.found.Projects = append(f.found.Projects, project)
	}
}

func (f *finder) nodePackage(dir string) {
	var manifest struct{ Version string }
	_ = json.Unmarshal([]byte(strings.TrimPrefix(head(filepath.Join(dir, "package.json"), 1<<20), "\ufeff")), &manifest) // then it has none
	f.found.Packages = append(f.found.Packages, dir+" "+manifest.Version)
}

// pythonPackage also takes the time of the first file, as a package need not be named like its module.
func (f *finder) pythonPackage(site, name string) {
	path := filepath.Join(site, name)
	versions := matches(site, strings.TrimSuffix(name, ".py")+"-*-info")
	f.found.Packages = append(f.found.Packages, path+strings.Join(versions, " ")+stamp(path)+stamp(filepath.Join(path, "__init__.py")))
}

// fetched takes in the package that follows a fetcher and its flags.
func (f *finder) fetched(runner, spec string, flags []string) {
	switch runner {
	case "uvx":
		f.uvPackage(requirementName(spec), flags)
	case "pipx":
		f.pipxPackage(requirementName(spec))
	default:
		f.npxPackage(spec)
	}
}

// npxPackage takes in a package that npx would find in the project or in its own cache.
func (f *finder) npxPackage(spec string) {
	name := spec
	if at := strings.LastIndexByte(spec, '@'); at > 0 {
		name = spec[:at]
	}
	cache := filepath.Join(f.home, ".npm")
	if runtime.GOOS == "windows" {
		cache = filepath.Join(f.getenv("LOCALAPPDATA"), "npm-cache")
	}
	sum := sha512.Sum512([]byte(spec))
	cache = filepath.Join(cmp.Or(f.getenv("npm_config_cache"), f.getenv("NPM_CONFIG_CACHE"), cache), "_npx", hex.EncodeToString(sum[:8]))
	folders := []string{cache}
	for at := f.dir; at != filepath.Dir(at); at = filepath.Dir(at) {
		folders = append(folders, at)
	}
	for _, folder := range folders {
		if path := filepath.Join(folder, "node_modules", name); exists(path) {
			f.file(path)
		}
	}
}

// withChoiceOfNpx adds the package that npx has chosen, where it was asked: that may be anywhere.
// A release that waits to be installed is a change too.
func (s Server) withChoiceOfNpx(stateDir string, packages []string) []string {
	folder, outdated := npx.Installed(stateDir, npx.Server(s))
	if folder == "" {
		return packages
	}
	var f finder
	f.nodePackage(realPath(folder))
	if chosen := f.found.Packages[0]; !slices.Contains(packages, chosen) {
		packages = append(packages, chosen)
	}
	if outdated {
		packages = append(packages, "a later release")
	}
	return packages
}

// module returns the file or folder of a Python module, or "".
func (f *finder) module(name string) string {
	name, _, _ = strings.Cut(name, ".")
	in := func(folders ...string) string {
		for _, folder := range folders {
			for _, path := range []string{f.abs(filepath.Join(folder, name+".py")), f.abs(filepath.Join(folder, name))} {
				if name != "" && exists(path) {
					return path
				}
			}
		}
		return ""
	}
	if path := in(append([]string{"."}, filepath.SplitList(f.getenv("PYTHONPATH"))...)...); path != "" {
		return path
	}
	for _, prefix := range append(f.prefixes, filepath.Join(f.dir, ".venv"), filepath.Join(f.home, ".local"), "/usr/local") {
		for _, site := range sitesOf(prefix) {
			path := in(site)
			if path == "" {
				path = in(editable(site, name)...)
			}
			if path != "" {
				return path
			}
		}
	}
	return ""
}

// editable returns the folders outside site-packages from which a module may be imported.
func editable(site, module string) (folders []string) {
	for _, path := range matches(site, "*.pth") {
		for line := range strings.Lines(head(path, 1<<16)) {
			if folder := strings.TrimSpace(line); filepath.IsAbs(folder) {
				folders = append(folders, folder)
			}
		}
	}
	for _, path := range matches(site, "__editable__*finder.py") { // setuptools maps modules to their places
		if _, rest, ok := strings.Cut(head(path, 1<<16), "'"+module+"': '"); ok {
			place, _, _ := strings.Cut(rest, "'")
			folders = append(folders, filepath.Dir(place))
		}
	}
	return folders
}

// matches is filepath.Glob below a folder whose name is not a pattern.
func matches(dir, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(dir), pattern) // a bad pattern matches nothing
	for i, path := range paths {
		paths[i] = filepath.Join(dir, path)
	}
	return paths
}

// head returns the beginning of a regular file, or "".
func head(path string, limit int64) string {
	if stamp(path) == "" {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(data)
}
