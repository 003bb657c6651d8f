package clients

import (
	"slices"
	"strings"
)

// Wrapping says what to put in front of each server.
type Wrapping struct {
	Binary string   // mcplc, as the client is to start it
	Chosen bool     // the user named Binary, so it also replaces a name that is not a full path
	Flags  []string // for run. With none, a wrapped entry keeps those it has
	Lazy   *bool    // adds or removes --lazy, and unlike Flags replaces no other flag
}

// wrapper returns the words that are to stand before the server's command.
func (w Wrapping) wrapper(s *Server) []string {
	binary := w.Binary
	if s.Wrapped && !w.Chosen && !isFullPath(s.wrapper[0]) {
		binary = s.wrapper[0] // as a team's file has it
	}
	words := slices.Concat([]string{binary, "run"}, nameFlag(s.Name), []string{"--or-exec"}, w.Flags)
	if s.Wrapped && len(w.Flags) == 0 {
		words = append([]string{binary}, s.wrapper[1:len(s.wrapper)-1]...)
	}
	switch {
	case w.Lazy == nil:
	case !*w.Lazy:
		words = slices.DeleteFunc(words, isLazyFlag)
	case !slices.ContainsFunc(words, isLazyFlag):
		words = append(words, "--lazy")
	}
	return append(words, "--")
}

func isLazyFlag(word string) bool { return word == "--lazy" || word == "--lazy=true" }

// nameFlag passes an entry's name so that neither run nor the client, which expands
// variables in arguments but not in names, takes it for something else.
func nameFlag(name string) []string {
	name = strings.NewReplacer("$", "_", "{env:", "{env_", "{file:", "{file_", "\x00", "_").Replace(name)
	if name == "" || name[0] == '-' || name[0] == '~' {
		return []string{"--name=" + name}
	}
	return []string{"--name", name}
}

// wrapperOf returns the words up to the server's own command. mcplc is known by its
// name, or under any name by its --or-exec. A line written by hand without "--" is
// wrapped, but has no wrapper that could be told from the rest.
func wrapperOf(words []string) (wrapper []string, wrapped bool) {
	run := slices.Index(words, "run")
	if run < 1 || run == len(words)-1 || !onlyFlags(words[1:run]) { // --dir may come first
		return nil, false
	}
	if end := slices.Index(words, "--"); end > run && end < len(words)-1 && onlyFlags(words[run+1:end]) {
		wrapper = words[:end+1]
	}
	if programName(words[0]) != "mcplc" && !slices.Contains(wrapper, "--or-exec") {
		return nil, false
	}
	return wrapper, true
}

// onlyFlags tells run's own "--" from a server's, as in "mcplc run npm exec -- server".
func onlyFlags(words []string) bool {
	for i := 0; i < len(words); i++ {
		flag := words[i]
		if !strings.HasPrefix(flag, "--") {
			return false
		}
		if flag != "--or-exec" && flag != "--restart" && flag != "--lazy" && flag != "--auto" && !strings.HasPrefix(flag, "--no-") && !strings.Contains(flag, "=") {
			i++ // its value
		}
	}
	return true
}

// programName and isFullPath understand the paths of every system, since files travel.
func programName(command string) string {
	return strings.TrimSuffix(strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:]), ".exe")
}

func isFullPath(path string) bool {
	return strings.HasPrefix(path, "/") || strings.HasPrefix(path, `\\`) ||
		len(path) > 2 && (path[1:3] == `:\` || path[1:3] == ":/")
}
