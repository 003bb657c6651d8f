package clients

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// desktopPath is the PATH of a program that is started from the Dock or a menu, which reads
// no shell's profile. On Windows it is that of a terminal.
var desktopPath = map[string]string{
	"darwin": "/usr/bin:/bin:/usr/sbin:/sbin",
	"linux":  "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin",
}[runtime.GOOS]

// path returns the PATH that the entry sets, or "".
func (l Launch) path() (path string) {
	for _, entry := range l.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	return path
}

// Locate looks for a command on the entry's own PATH, if it has one, as its client would.
// Otherwise it returns the command as it is.
func (l Launch) Locate(command string) (string, error) {
	if l.path() == "" || filepath.Base(command) != command {
		return command, nil
	}
	if found := l.search(l.path(), command); found != "" {
		return found, nil
	}
	return "", fmt.Errorf("%q is not on the PATH that the entry sets; add its folder there, or give its full path", command)
}

// Find returns the file that a command names from here, with the entry's PATH and directory.
func (l Launch) Find(command string) (string, error) {
	command, err := l.Locate(command)
	if err != nil {
		return "", err
	}
	if filepath.Base(command) != command && !filepath.IsAbs(command) {
		command, err = filepath.Abs(filepath.Join(l.Dir, command))
		if err != nil {
			return "", err
		}
	}
	return exec.LookPath(command)
}

// search returns "" if no folder of the list has the program.
func (l Launch) search(list, name string) string {
	for _, dir := range filepath.SplitList(list) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(l.Dir, dir)
		}
		if path, err := filepath.Abs(filepath.Join(dir, name)); err == nil {
			if found, err := exec.LookPath(path); err == nil {
				return found
			}
		}
	}
	return ""
}

// ShortPath says why a desktop client may not find a command that is found from here, and
// how to mend that. Both are empty if it will, or if the command is not found at all.
func (s *Server) ShortPath(l Launch, command string) (problem, fix string) {
	if !s.client.desktop || desktopPath == "" || l.path() != "" {
		return "", ""
	}
	here, err := l.Find(command)
	if err != nil {
		return "", ""
	}
	there, lacking := here, ""
	if filepath.Base(command) == command {
		there = l.search(desktopPath, command)
		if there == "" {
			there, lacking, fix = here, command, "give its full path, "+here
		}
	}
	// A full path is not enough for a script such as npx.
	if name := interpreterOf(there); name != "" && l.search(desktopPath, name) == "" {
		if interpreter, err := l.Find(name); err == nil {
			folders := filepath.Dir(interpreter)
			if lacking == "" {
				lacking = name + ", which " + filepath.Base(command) + " needs,"
			} else if filepath.Dir(here) != folders {
				folders += ":" + filepath.Dir(here)
			}
			fix = "in the entry's env, set PATH to " + folders + ":" + desktopPath
		}
	}
	if lacking == "" {
		return "", ""
	}
	return lacking + " is on this shell's PATH, but not on the short one that " + s.Client() + " may get from the desktop", fix
}

// interpreterOf returns the NAME of a script that begins with "#!/usr/bin/env NAME", or "".
func interpreterOf(path string) string {
	if !isFile(path) {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n') // the kernel reads no further either
	rest, isScript := strings.CutPrefix(string(line), "#!")
	if words := strings.Fields(rest); isScript && len(words) > 1 && filepath.Base(words[0]) == "env" {
		for _, word := range words[1:] {
			if !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
				return word
			}
		}
	}
	return ""
}
