package doctor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// serverCommand is a configured server's command line. A match only makes a process worth a
// look; it is never evidence.
type serverCommand struct {
	Words []string
	Dir   string // where it starts, if that is known
}

// matches reports whether a process is the command, or what a launcher has made of it. The
// server's own arguments must be the same, word for word.
func (c serverCommand) matches(args []string, dir func() string) bool {
	program, own := filepath.Base(c.Words[0]), c.Words[1:]
	runs := func(file string) bool {
		return file == c.Words[0] || program == c.Words[0] && filepath.Base(file) == program ||
			program != c.Words[0] && filepath.Base(file) == program && sameFile(from(dir(), file), from(c.Dir, c.Words[0]))
	}
	matched := runsProgram(args, own, runs)
	if pkg, rest := c.Package(); !matched && pkg != "" {
		switch program {
		case "npx":
			matched = isNpx(args) && args[0] == strings.Join(append([]string{"npm exec", pkg}, rest...), " ") ||
				runsProgram(args, rest, func(file string) bool {
					file, _ = filepath.EvalSymlinks(from(dir(), file)) // what is gone matches nothing
					return strings.Contains(filepath.ToSlash(file), "/node_modules/"+unversioned(pkg)+"/")
				})
		case "uvx":
			matched = filepath.Base(args[0]) == "uv" && slices.Equal(args[1:], append([]string{"tool", "uvx"}, own...)) ||
				runsProgram(args, rest, func(file string) bool { return file != args[0] && filepath.Base(file) == unversioned(pkg) })
		}
	}
	// Every project has its own index.js.
	return matched && !slices.ContainsFunc(c.Words, func(word string) bool {
		info, err := os.Stat(from(c.Dir, word))
		return c.Dir != "" && err == nil && info.Mode().IsRegular() && !sameFile(from(c.Dir, word), from(dir(), word))
	})
}

// runsProgram reports whether args are a program that is accepted, alone or as an
// interpreter's script, and then the rest.
func runsProgram(args, rest []string, accepted func(file string) bool) bool {
	n := len(args) - len(rest)
	if n < 1 || !slices.Equal(args[n:], rest) {
		return false
	}
	interpreter := strings.ToLower(strings.TrimRight(filepath.Base(args[0]), "0123456789."))
	return (n == 1 || n == 2 && slices.Contains(interpreters, interpreter)) && accepted(args[n-1])
}

var interpreters = []string{"sh", "bash", "dash", "zsh", "python", "node", "nodejs", "bun", "perl", "ruby", "php"}

// Package returns the package that npx or uvx is to run, and its arguments. It is empty for
// any other command, and after an option that could change which program runs.
func (c serverCommand) Package() (pkg string, args []string) {
	if program := filepath.Base(c.Words[0]); program != "npx" && program != "uvx" {
		return "", nil
	}
	for i, word := range c.Words[1:] {
		if !strings.HasPrefix(word, "-") {
			return word, c.Words[i+2:]
		} else if !slices.Contains([]string{"-y", "--yes", "-q", "--quiet", "--silent", "--offline", "--prefer-offline"}, word) {
			break
		}
	}
	return "", nil
}

// unversioned returns a package's name, with its scope.
func unversioned(pkg string) string {
	if end := strings.IndexAny(pkg[1:], "@="); end >= 0 {
		return pkg[:end+1]
	}
	return pkg
}

// isNpx recognises the title that npx gives itself while it waits for its child.
func isNpx(args []string) bool { return len(args) > 0 && strings.HasPrefix(args[0], "npm exec ") }

func from(dir, file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return cmp.Or(dir, ".") + "/" + file // Join would take ".." out of a link
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a) // nothing is the same as a missing file
	second, _ := os.Stat(b)
	return first != nil && second != nil && os.SameFile(first, second)
}
