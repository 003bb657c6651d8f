// Package npx takes npx out of a running server. It has npx itself resolve and install a package,
// notes which program that would start and in which environment, and lets later starts do without
// it for as long as nothing that the answer depends on has changed.
//
// It never chooses a program. Whatever it does not understand is left to npx.
package npx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/platform"
)

// Server is a server's entry.
type Server struct {
	Name, Scope, Command string
	Args                 []string
	// Env is the server's whole environment. An empty Dir is the caller's own.
	Env []string
	Dir string
}

// ErrNotNpx is for a command that is neither npx nor npm exec.
var ErrNotNpx = errors.New("the command is not npx")

// Check says why a server has to run through its runner, or returns nil.
func (s Server) Check() error {
	_, err := s.understand()
	return err
}

// request is what a command line asks of npx.
type request struct {
	// Flags are npm's own. They begin with "exec" if the command is npm.
	flags []string
	// target is a package, or a program of the packages that flags name. Args are the server's.
	target   string
	args     []string
	packages []string
}

var (
	switches   = strings.Fields("-y --yes --yes=true -q --quiet -s --silent --offline --prefer-offline --prefer-online")
	valueFlags = strings.Fields("--package --registry --cache --userconfig --loglevel")
)

func parse(command string, args []string) (r request, err error) {
	runner := strings.TrimSuffix(strings.ToLower(filepath.Base(command)), ".cmd")
	isNpm := runner == "npm" && len(args) > 0 && (args[0] == "exec" || args[0] == "x")
	if isNpm {
		r.flags, args = []string{args[0]}, args[1:]
	} else if runner != "npx" {
		return r, ErrNotNpx
	}
	var words []string
	for len(args) > 0 && args[0] != "--" && (isNpm || strings.HasPrefix(args[0], "-")) { // npm takes its flags anywhere
		word := args[0]
		args = args[1:]
		flag, value, hasValue := strings.Cut(word, "=")
		if flag == "-p" && !isNpm {
			flag = "--package"
		}
		switch {
		case !strings.HasPrefix(word, "-"):
			words = append(words, word)
		case slices.Contains(switches, word) && (len(args) == 0 || !slices.Contains([]string{"true", "false", "null"}, args[0])):
			r.flags = append(r.flags, word)
		case slices.Contains(valueFlags, flag) && (hasValue || len(args) > 0 && !strings.HasPrefix(args[0], "-")):
			if !hasValue {
				value, args = args[0], args[1:]
			}
			r.flags = append(r.flags, flag+"="+value)
			if flag == "--package" {
				r.packages = append(r.packages, value)
			}
		default:
			return r, fmt.Errorf("mcplc does not know what %s does to it", flag)
		}
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	words = append(words, args...)
	if len(words) == 0 {
		return r, errors.New("it names no package")
	}
	r.target, r.args = words[0], words[1:]
	if len(r.packages) == 0 {
		r.packages = []string{r.target}
	}
	if !inRegistry(r.target) || slices.ContainsFunc(r.packages, func(spec string) bool { return !inRegistry(spec) }) {
		return r, errors.New("it names a folder, a file or an address, and not a package of a registry")
	}
	return r, nil
}

// splitSpec parts "@scope/name@1.2" at the second @.
func splitSpec(spec string) (name, version string) {
	if at := strings.LastIndexByte(spec, '@'); at > 0 {
		return spec[:at], spec[at+1:]
	}
	return spec, ""
}

func inRegistry(spec string) bool {
	name, version := splitSpec(spec)
	if scope, rest, ok := strings.Cut(name, "/"); ok && strings.HasPrefix(scope, "@") && plain(scope[1:]) {
		name = rest
	}
	isArchive := slices.Contains([]string{".tgz", ".gz", ".tar"}, filepath.Ext(spec))
	return plain(name) && !isArchive && !strings.ContainsAny(version, `:/\`) && !strings.HasPrefix(version, ".")
}

// plain reports whether a name means nothing special to npm, to a shell or in a path.
func plain(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return name != "" && name[0] != '.' && name[0] != '-' && strings.Trim(name, allowed) == ""
}

// pinned reports whether each package is asked for in one exact version.
func (r request) pinned() bool {
	return !slices.ContainsFunc(r.packages, func(spec string) bool {
		_, version := splitSpec(spec)
		release, suffix, _ := strings.Cut(version, "-")
		return strings.Count(release, ".") != 2 || strings.Trim(release, "0123456789.") != "" || strings.ContainsAny(suffix, " |")
	})
}

// name is that of the first package.
func (r request) name() string {
	name, _ := splitSpec(r.packages[0])
	return name
}

// question is a request in its circumstances.
type question struct {
	request
	server Server
	// dir is the real path of the server's directory. Runner is npx or npm as the command names it.
	dir, runner string
	// script and node are the real files that running the runner comes to.
	script, node string
}

func (s Server) understand() (q question, err error) {
	q.server = s
	q.request, err = parse(s.Command, s.Args)
	if err != nil {
		return q, err
	}
	if runtime.GOOS != "linux" {
		return q, errors.New("mcplc can do without it only on Linux")
	}
	q.dir, err = filepath.Abs(s.Dir)
	if err != nil {
		return q, err
	}
	q.dir = realPath(q.dir)
	q.runner, err = platform.Resolve(s.Command, q.dir)
	if err != nil {
		return q, err
	}
	q.runner = within(q.dir, q.runner)
	q.script, q.node = realPath(q.runner), realPath(lookPath("node", getenv(s.Env, "PATH"), q.dir))
	switch {
	case !slices.Contains([]string{"npx-cli.js", "npm-cli.js"}, filepath.Base(q.script)):
		return q, fmt.Errorf("%s is not npm's own, and may choose a Node by rules of its own", q.runner)
	case !strings.HasPrefix(filepath.Base(q.node), "node"):
		return q, errors.New("its PATH has no node, or one that chooses a Node by rules of its own")
	case q.configures("script-shell", q.usualConfigs()):
		return q, errOwnShell
	}
	return q, nil
}

var errOwnShell = errors.New("npm is configured with a script-shell")

// usualConfigs are the files of settings that are known before npx has named its own.
func (q question) usualConfigs() []string {
	env := q.server.Env
	user := cmp.Or(getenv(env, "npm_config_userconfig"), getenv(env, "NPM_CONFIG_USERCONFIG"), filepath.Join(getenv(env, "HOME"), ".npmrc"))
	return []string{within(q.dir, user), filepath.Join(q.dir, ".npmrc")}
}

// configures reports whether the flags, the environment or one of these files has an npm setting.
func (q question) configures(setting string, files []string) bool {
	sets := func(line string) bool {
		name, _, _ := strings.Cut(line, "=")
		return strings.TrimSpace(name) == setting
	}
	for _, file := range files {
		if slices.ContainsFunc(strings.Split(strings.TrimPrefix(content(file), "\ufeff"), "\n"), sets) {
			return true
		}
	}
	return slices.Contains(q.flags, "--"+setting) || slices.ContainsFunc(q.server.Env, func(entry string) bool {
		rest, ok := strings.CutPrefix(strings.ToLower(entry), "npm_config_")
		return ok && sets(strings.ReplaceAll(rest, "_", "-"))
	})
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// lookPath finds a program as a shell in dir would, or returns "".
func lookPath(name, path, dir string) string {
	for _, folder := range filepath.SplitList(path) {
		file := filepath.Join(within(dir, folder), name)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file
		}
	}
	return ""
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// realPath leaves a path as it is if it leads nowhere.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
