package container

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/platform/internal/proc"
)

// inner is a command as it will run once the launchers in front of it have done their work.
type inner struct {
	proc.Command
	// outer are the arguments that mcplc starts, and first is the index there of Args[0].
	outer []string
	first int
	// words, if the command stands in a script, are its words there, and first is the script's index.
	words []word
}

// insert returns the outer arguments with one more word, which needs no quotes, after Args[i].
func (in *inner) insert(i int, word string) []string {
	args := slices.Clone(in.outer)
	if in.words == nil {
		return slices.Insert(args, in.first+i+1, word)
	}
	script, end := args[in.first], in.words[i].end
	args[in.first] = script[:end] + " " + word + script[end:]
	return args
}

// unwrap looks through env, nohup, cmd /c and a plain sh -c. It stops at whatever it does
// not understand in full, which might choose another program or another engine.
func unwrap(c proc.Command) inner {
	c.Env = slices.Clone(c.Env)
	in := inner{Command: c, outer: c.Args}
	for len(in.Args) > 1 {
		next, ok := in, false
		switch programName(in.Args[0]) {
		case "env":
			ok = next.env()
		case "nohup", "exec":
			ok = next.skip(1)
		case "cmd":
			if strings.EqualFold(in.Args[1], "/c") {
				ok = next.skip(2)
			}
		case "sh", "bash", "dash", "ash":
			if in.words == nil {
				ok = next.shell()
			}
		}
		if !ok {
			break
		}
		in = next
	}
	return in
}

func programName(file string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(file)), ".exe")
}

// skip drops the words in front of the next command.
func (in *inner) skip(n int) bool {
	if n >= len(in.Args) {
		return false
	}
	in.Args, in.Path = in.Args[n:], ""
	if in.words != nil {
		in.words = in.words[n:]
	} else {
		in.first += n
	}
	return true
}

func (in *inner) env() bool {
	n := 1
	for ; n+1 < len(in.Args) && strings.HasPrefix(in.Args[n], "-"); n++ {
		switch in.Args[n] {
		case "-i", "-", "--ignore-environment":
			in.Env = nil
		case "-u", "--unset":
			n++
			in.Env = slices.DeleteFunc(slices.Clone(in.Env), func(entry string) bool { return sets(entry, in.Args[n]) })
		case "--":
		default:
			return false
		}
	}
	for ; n < len(in.Args) && strings.Contains(in.Args[n], "="); n++ {
		in.Env = append(in.Env, in.Args[n])
	}
	return in.skip(n)
}

// shell takes a script whose first command, after any cd and export, is the one that counts.
func (in *inner) shell() bool {
	flags := in.Args[1]
	if len(in.Args) < 3 || flags == "" || flags[0] != '-' || strings.Trim(flags[1:], "eux") != "c" || getenv(in.Env, "BASH_ENV") != "" {
		return false
	}
	commands := split(in.Args[2])
	for i, words := range commands {
		exported := words[0].text == "export"
		if exported {
			words = words[1:]
		}
		for ; len(words) > 0 && words[0].assigns(); words = words[1:] {
			in.Env = append(in.Env, words[0].text)
		}
		switch {
		case len(words) == 0 && exported:
		case len(words) == 0, exported:
			return false
		case words[0].text == "cd" && len(words) == 2 && literal(words[1].text) && !strings.HasPrefix(words[1].text, "-"):
			in.Dir = absolutePath(in.Dir, words[1].text)
		default:
			in.Args, in.Path, in.words, in.first = nil, "", words, in.first+2
			for _, w := range words {
				in.Args = append(in.Args, w.text)
			}
			return !slices.ContainsFunc(commands[i+1:], runsContainer)
		}
	}
	return false
}

// program returns the path of the command's program, or "".
func (in *inner) program() string {
	if in.Path != "" {
		return absolutePath(in.Dir, in.Path)
	}
	dirs := []string{"."}
	if in.Args[0] == filepath.Base(in.Args[0]) {
		dirs = filepath.SplitList(getenv(in.Env, "PATH"))
	} else if filepath.IsAbs(in.Args[0]) {
		dirs = []string{""}
	}
	for _, dir := range dirs {
		if !literal(dir) {
			break
		}
		if path, err := exec.LookPath(absolutePath(in.Dir, filepath.Join(dir, in.Args[0]))); err == nil {
			return path
		}
	}
	return ""
}
