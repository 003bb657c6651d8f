package conn

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/wait"
)

// shellPath is how [RulePath] would start a server otherwise than its client does.
type shellPath struct {
	command string
	env     []string
	// difference says in words what the shell's PATH finds. Missing is set if the client's finds
	// nothing there, so that its start cannot work.
	difference string
	missing    bool
}

// findShellPath returns nil unless the noted PATH gives the command or its interpreter another path.
func findShellPath(eng private.Engine, spec engine.Spec) *shellPath {
	noted := statedir.ShellPath(eng.Dir)
	if eng.Dir == "" || len(noted) == 0 {
		return nil
	}
	var own []string
	for _, entry := range eng.Environ(spec.Env, spec.AllowEnv, spec.Dir) {
		if name, value, _ := strings.Cut(entry, "="); name == "PATH" || name == "Path" {
			own = filepath.SplitList(value)
		}
	}
	env := spec.Env
	if env == nil && spec.AllowEnv == nil {
		env = os.Environ()
	}
	path := "PATH=" + strings.Join(slices.Concat(noted, own), string(os.PathListSeparator))
	other := &shellPath{command: spec.Command, env: append(slices.Clip(env), path)}

	program := spec.Command
	if filepath.Base(program) == program {
		program = lookIn(filepath.SplitList(os.Getenv("PATH")), spec.Command) // as the engine does
		found := other.compare(spec.Command, program, noted)
		if found != "" {
			other.command = found
		}
	} else if !filepath.IsAbs(program) {
		program = filepath.Join(spec.Dir, program)
	}
	if name := interpreterOf(program); name != "" {
		other.compare(name, lookIn(own, name), noted)
	}
	if other.difference == "" {
		return nil
	}
	return other
}

// compare notes and returns the path that the noted folders give a program, if it is not the client's.
func (p *shellPath) compare(name, clients string, noted []string) string {
	shells := lookIn(noted, name)
	switch {
	case shells == "" || clients != "" && realFolder(clients) == realFolder(shells):
		return ""
	case clients == "":
		p.difference, p.missing = name+" is not on the client's PATH, but the shell's has "+shells, true
	case p.difference == "":
		p.difference = "the client's PATH gives " + clients + ", but the shell's gives " + shells
	}
	return shells
}

func (p *shellPath) apply(spec *engine.Spec) { spec.Command, spec.Env = p.command, p.env }

func lookIn(folders []string, name string) string {
	for _, folder := range folders {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path
		}
	}
	return ""
}

func realFolder(path string) string {
	folder, _ := filepath.EvalSymlinks(filepath.Dir(path)) // the program was just found in it
	return folder
}

// interpreterOf returns the name that a script has env look up on PATH, or "".
func interpreterOf(script string) string {
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n') // what there is will do
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	if !isScript || len(words) == 0 || filepath.Base(words[0]) != "env" {
		return ""
	}
	for _, word := range words[1:] {
		if !strings.HasPrefix(word, "-") && !strings.ContainsAny(word, "=/") {
			return word
		}
	}
	return ""
}

// fallBackOn gives the session its way to find the fallback. A start that cannot work is not tried first.
func (s *Session) fallBackOn(find func() *shellPath) {
	s.findShellPath = find
	if other := find(); other != nil && other.missing {
		s.path.Store(other)
		other.apply(&s.spec)
	}
}

// untriedPath returns the fallback for a server that has failed before its first reply, or nil.
func (s *Session) untriedPath(l *link) *shellPath {
	if s.findShellPath == nil || s.path.Load() != nil || !l.failed() || wait.Closed(l.Ready()) {
		return nil
	}
	return s.findShellPath()
}

// tellOfPath tells of a server that runs with the shell's PATH. Once that works, the failure with
// the client's is no reason to make the next session wait.
func (s *Session) tellOfPath(l *link, other *shellPath) {
	if other == nil {
		return
	}
	s.source.Mended(events.MendPath, other.difference)
	s.Warn(other.difference + ", so " + s.spec.Name + " runs with that")
	select {
	case <-l.Ready():
		if !other.missing {
			s.source.LiftCooldown()
		}
	case <-l.server.Stopping():
	}
}
