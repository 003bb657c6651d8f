package clients

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

// Launch is how the client would start a server, were it not wrapped.
type Launch struct {
	Name    string
	Command string
	Args    []string
	Env     []string // KEY=value from the entry's envFile, then from the entry; the last counts
	Unset   []string // variables that the entry sets to null
	Dir     string   // empty for the current directory
	Mcplc   string   // the wrapper, if there is one and its variables have values here
}

// Environ returns this process's environment with the entry's changes.
func (l Launch) Environ() []string {
	return slices.DeleteFunc(append(os.Environ(), l.Env...), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(l.Unset, name)
	})
}

// Resolve fills in a stdio server's variables as its client would. The error names a
// variable that has no value here.
func (f *File) Resolve(s Server) (Launch, error) {
	if s.Problem != nil {
		return Launch{}, s.Problem
	}
	path, err := filepath.Abs(f.Path)
	if err != nil {
		return Launch{}, err
	}
	launch := Launch{Name: s.Name, Dir: cmp.Or(s.Project, f.project)}
	e := expander{dialect: s.client.variables, folder: filepath.Dir(path)}
	e.workspace, err = filepath.Abs(launch.Dir)
	if err != nil {
		return Launch{}, err
	}
	if mcplc, _ := s.Wrapper(); mcplc != "" {
		own := e // the server can be tried without it
		mcplc = own.expand(mcplc)
		if own.err == nil {
			launch.Mcplc = mcplc
		}
	}
	launch.Command = e.expand(s.Command)
	for _, arg := range s.Args {
		launch.Args = append(launch.Args, e.expand(arg))
	}
	if dir := cmp.Or(s.commandMap.Get("cwd"), s.entry.Get("cwd")).Scalar(); dir != "" {
		launch.Dir = resolveFrom(e.workspace, e.expand(dir))
	}
	envFile := e.expand(s.entry.Get("envFile").Scalar())
	if envFile != "" && e.err == nil {
		launch.Env, err = readEnvFile(resolveFrom(e.workspace, envFile))
		if err != nil {
			return Launch{}, err
		}
	}
	for _, m := range s.env() {
		switch {
		case m.Value.Is(syntax.Null):
			launch.Unset = append(launch.Unset, m.Key)
		case m.Value.Is(syntax.List, syntax.Map):
			return Launch{}, fmt.Errorf("the value of %s in its environment is not text; put it in quotes", m.Key)
		default:
			launch.Env = append(launch.Env, m.Key+"="+e.expand(m.Value.Text))
		}
	}
	return launch, e.err
}

func (s *Server) env() []syntax.Member {
	if env := cmp.Or(s.commandMap.Get("env"), s.commandMap.Get("envs"), s.commandMap.Get("environment")); env != nil {
		return env.Members
	}
	return nil
}

func readEnvFile(path string) ([]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read its envFile: %w", err)
	}
	values, err := godotenv.Unmarshal(text)
	if err != nil { // which quotes the file, secrets and all
		return nil, fmt.Errorf("its envFile %s has a line that is not KEY=value, or an open quote", path)
	}
	var env []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env, nil
}
