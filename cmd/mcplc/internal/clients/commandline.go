package clients

import (
	"errors"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

// checkCommand refuses a command that a client may treat in a way of its own, which it
// would not do for the same text as an argument of mcplc. A leading ~ and a Windows
// batch file need no refusal: run treats them as the clients do.
func (f *File) checkCommand(s *Server) error {
	command, dir := s.Command, ""
	if launch, err := f.Resolve(Server{Command: s.Command, Project: s.Project, client: s.client}); err == nil {
		command, dir = launch.Command, launch.Dir
	}
	if isCommandLine(command, dir) {
		return errors.New("its command seems to hold arguments, which only some clients split; move them to args, or give the program's full path")
	}
	return nil
}

// checkNotSplit refuses what a client would take apart that reads its command as a shell does.
func checkNotSplit(s *Server, mcplc string) error {
	if s.client.splitsCommand && s.commandMap.Get(s.commandKey).Is(syntax.String) && strings.ContainsAny(mcplc+s.Command, ` \"'`) {
		return errors.New(`its client splits a command at spaces and drops quotes and backslashes; write the command as a list, such as ["uvx"]`)
	}
	return nil
}

// isCommandLine tells "npx -y server" from a path with spaces. What is not found on this
// machine counts as a path only if it looks like one.
func isCommandLine(command, dir string) bool {
	exists := func(program string) bool {
		_, err := exec.LookPath(program)
		return err == nil || isFile(resolveFrom(dir, program))
	}
	words := strings.Fields(variablePattern().ReplaceAllString(command, "_"))
	if len(words) < 2 || exists(command) {
		return false
	}
	first, last := words[0], words[len(words)-1]
	if !strings.ContainsAny(first, `/\`) || strings.ContainsAny(first[:1], `"'`) || exists(first) {
		return true
	}
	if !strings.ContainsAny(last, `/\`) && !slices.Contains([]string{".exe", ".cmd", ".bat"}, strings.ToLower(path.Ext(last))) {
		return true
	}
	// As in C:\Python 3.12\python.exe, but not in /usr/bin/python src/server.py.
	if version := words[1][0] >= '0' && words[1][0] <= '9'; !version && slices.Contains(launchers(), programName(first)) {
		return true
	}
	return slices.ContainsFunc(words[1:], func(word string) bool {
		return len(word) > 1 && strings.ContainsAny(word[:1], "-@~") || isFullPath(word) || strings.HasPrefix(word, "./")
	})
}

func launchers() []string {
	return []string{"bun", "bunx", "cmd", "deno", "docker", "java", "node", "npm", "npx", "pipx", "pnpm", "python", "python3", "uv", "uvx"}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
