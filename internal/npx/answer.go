package npx

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/platform"
)

// npx ends by calling npm's script shell with the program and its arguments, in the environment
// that the server would have. So it is given a shell that prints both in place of running them.

// marker stands in for the server's arguments, which have no say in the choice and may be secret.
// It tells this call of the shell from those of a package's install scripts.
const marker = "mcplc-asks-what-would-run"

const shell = `#!/bin/sh
case $2 in
*" ` + marker + `")
	printf '\0%s\0%s\0' ` + marker + ` "$2"
	exec env -0
esac
unset npm_config_script_shell
exec sh "$@"
`

// words returns the command line that asks the question, with more flags for npm.
func (q question) words(shell string, flags ...string) []string {
	return slices.Concat([]string{q.runner}, q.flags, flags, []string{"--script-shell=" + shell, "--", q.target, marker})
}

// answer is what npx would run.
type answer struct {
	// Program is a name on the server's PATH, and File is where that led, or "" if nowhere.
	Program, File string
	// Folder is the package's, if there is one, and Copy the folder in npx's cache that it is installed in.
	Folder, Version, Copy string
	// Unusable, if set, says why the server must run through npx all the same.
	Unusable string
	// Settings are npm's files of them, and Watched the other files that the answer depends on.
	Settings, Watched []string
}

// additions are what npx puts into the environment. They may repeat secrets of npm's settings.
type additions struct {
	// Path goes before the PATH that the server has.
	Path string
	Env  []string
}

// shellsOwn are set anew for each start, by a shell or by the engine.
var shellsOwn = []string{"PATH", "PWD", "OLDPWD", "SHLVL", "_", platform.MarkerVariable, "npm_config_script_shell"}

var errNoAnswer = errors.New("npx did not say what it would run")

// read takes npx's output apart. Offline says that the question was asked with --offline.
func (q question) read(output string, offline bool) (a answer, added additions, err error) {
	_, output, found := strings.Cut(output, "\x00"+marker+"\x00")
	fields := strings.Split(strings.TrimSuffix(output, "\x00"), "\x00")
	if !found || len(fields) < 2 || !strings.HasSuffix(output, "\x00") {
		return a, added, errNoAnswer
	}
	env := fields[1:]
	path := getenv(env, "PATH")
	a.Program = strings.Trim(strings.TrimSuffix(fields[0], " "+marker), `'"`)
	a.File = lookPath(a.Program, path, q.dir)
	first, _, _ := strings.Cut(path, ":")
	a.Folder, a.Version = q.packageOf(a.File, first)
	if root, ok := strings.CutSuffix(first, "/node_modules/.bin"); ok && filepath.Dir(root) == filepath.Join(getenv(env, "npm_config_cache"), "_npx") {
		a.Copy = root
	}
	a.Settings = []string{
		getenv(env, "npm_config_userconfig"), getenv(env, "npm_config_globalconfig"),
		filepath.Join(getenv(env, "npm_config_local_prefix"), ".npmrc"), filepath.Join(q.script, "../../npmrc"),
	}
	a.Watched = q.watched(a, first, getenv(env, "npm_config_global_prefix"))

	var keepsPath bool
	added.Path, keepsPath = strings.CutSuffix(path, getenv(q.server.Env, "PATH"))
	ourFlag := offline && !q.configures("offline", a.Settings)
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.Contains(q.server.Env, entry) && !slices.Contains(shellsOwn, name) && (name != "npm_config_offline" || !ourFlag) {
			added.Env = append(added.Env, entry)
		}
	}
	switch {
	case q.configures("script-shell", a.Settings):
		a.Unusable = errOwnShell.Error()
	case !plain(a.Program):
		a.Program, a.Unusable = "", "npx would run more than a program"
	case !keepsPath || realPath(getenv(env, "npm_node_execpath")) != q.node:
		a.Unusable = "its node chooses a Node by rules of its own"
	case realPath(getenv(env, "PWD")) != q.dir:
		a.Unusable = "npx would run it in another directory, as it does below the top of a workspace"
	}
	return a, added, nil
}

// packageOf finds the package that a program came from. Bin is the first folder on npx's PATH.
func (q question) packageOf(file, bin string) (folder, version string) {
	folders := []string{filepath.Join(bin, "..", q.name())}
	if file != "" {
		folders = append(folders, filepath.Join(file, "../..", q.name()))
		folders = append(folders, upwards(filepath.Dir(realPath(file)))...)
	}
	for _, folder := range folders {
		var manifest struct{ Version string }
		_ = json.Unmarshal([]byte(strings.TrimPrefix(content(filepath.Join(folder, "package.json")), "\ufeff")), &manifest) // then it has none
		if manifest.Version != "" {
			return folder, manifest.Version
		}
	}
	return "", ""
}

// watched lists the files whose change could make npx answer otherwise. One too many only costs a question.
func (q question) watched(a answer, bin, globalPrefix string) []string {
	files := []string{q.script, q.node, filepath.Join(q.script, "../../package.json"), a.File}
	installedIn := func(modules, bin string) {
		files = append(files, filepath.Join(modules, ".package-lock.json"), filepath.Join(bin, q.target), filepath.Join(bin, a.Program))
		for _, spec := range q.packages {
			name, _ := splitSpec(spec)
			files = append(files, filepath.Join(modules, name, "package.json"))
		}
	}
	for _, folder := range upwards(q.dir) {
		modules := filepath.Join(folder, "node_modules")
		files = append(files, modules, filepath.Join(folder, "package.json"))
		installedIn(modules, filepath.Join(modules, ".bin"))
	}
	installedIn(filepath.Join(globalPrefix, "lib/node_modules"), filepath.Join(globalPrefix, "bin"))
	installedIn(filepath.Dir(bin), bin)
	if a.Folder != "" {
		files = append(files, filepath.Join(a.Folder, "package.json"))
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// upwards returns a folder and all above it.
func upwards(folder string) []string {
	folders := []string{folder}
	for folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
		folders = append(folders, folder)
	}
	return folders
}

// commandLine returns the script that runs the program. It quotes only what npm quotes, so that the
// shell makes the same of the rest, such as [ab].
func (a answer) commandLine(args []string) string {
	words := []string{"exec", a.Program}
	for _, arg := range args {
		if arg == "" || strings.ContainsAny(arg, " \t\r\n\"'`\\$&|;<>()*?#~") {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}
