package clients

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// checkCommand refuses a command that a client may treat in a way of its own, which it
// would not do for the same text as an argument of mcplc. A leading ~ and a Windows
// batch file need no refusal: run treats them as the clients do.
func (f *File) checkCommand(s *Server) error {
	command := s.Command
	if launch, err := f.Resolve(Server{Command: command, Project: s.Project, client: s.client}); err == nil {
		command = launch.Command
		if path := below(launch.Dir, command); isFile(path) {
			command = path
		}
	}
	if !isFile(command) && isCommandLine(command) {
		return errors.New("its command seems to hold arguments, which only some clients split; move them to args, or give the program's full path")
	}
	return nil
}

// isCommandLine tells "npx -y server" from a path with spaces, which need not exist on
// this machine.
func isCommandLine(command string) bool {
	words := strings.Fields(command)
	if len(words) < 2 {
		return false
	}
	// As in C:\Python 3.12\python.exe, but not in /usr/bin/python src/server.py.
	pathGoesOn := isFullPath(words[0]) && strings.ContainsAny(words[1], `/\`) && words[1][0] >= '0' && words[1][0] <= '9'
	if strings.ContainsAny(command[:1], `"'`) || !pathGoesOn && slices.Contains(launchers(), programName(words[0])) {
		return true
	}
	if _, err := exec.LookPath(command); err == nil {
		return false
	}
	if _, err := exec.LookPath(words[0]); err == nil {
		return true
	}
	return slices.ContainsFunc(words[1:], func(word string) bool {
		return len(word) > 1 && word[0] == '-' || isFullPath(word) || strings.HasPrefix(word, "./")
	})
}

func launchers() []string {
	return []string{"bun", "bunx", "cmd", "deno", "docker", "java", "node", "npm", "npx", "pipx", "pnpm", "python", "python3", "uv", "uvx"}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
