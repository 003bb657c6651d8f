package clients

import (
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/statedir"
)

// Wrapping says what to put in front of each server.
type Wrapping struct {
	Binary string   // mcplc, as the client is to start it
	Chosen bool     // the user named Binary, so it also replaces a name that is not a full path
	Flags  []string // for run, apart from the mode. With none, a wrapped entry keeps those it has
	// Auto, Lazy and Without change an entry's mode. What they leave nil stays as it is.
	Auto, Lazy *bool
	Without    []string
	// StateDir is given to an entry that sets its own home folder, and would log below that.
	StateDir string
}

// ChangesFlags reports whether anything but the binary is to change.
func (w Wrapping) ChangesFlags() bool {
	return len(w.Flags) > 0 || w.Auto != nil || w.Lazy != nil || w.Without != nil
}

// mode is the flags that say when a server starts and what is mended.
type mode struct {
	auto bool
	// lazy is nil unless the entry has the flag.
	lazy    *bool
	without []string
}

// splitMode returns the mode among the flags of run, and the others.
func splitMode(flags []string) (m mode, others []string) {
	for _, flag := range groupFlags(flags) {
		switch name, value, _ := strings.Cut(flag[0], "="); name {
		case "--auto":
			m.auto = value != "false"
		case "--lazy":
			m.lazy = ptr.To(value != "false")
		case "--without":
			m.without = append(m.without, flag...)
		default:
			others = append(others, flag...)
		}
	}
	return m, others
}

// changed returns the mode as a wrapping leaves it.
func (m mode) changed(w Wrapping) mode {
	if w.Auto != nil && *w.Auto != m.auto {
		m = mode{auto: *w.Auto}
	}
	if w.Lazy != nil {
		m.lazy = w.Lazy
	}
	if w.Without != nil {
		m.without = w.Without
	}
	return m
}

// words puts --auto last, where an earlier version's unwrap does not take the next word for its value.
func (m mode) words() []string {
	switch {
	case m.auto && m.lazy != nil && !*m.lazy:
		return slices.Concat(m.without, []string{"--lazy=false", "--auto"})
	case m.auto:
		return slices.Concat(m.without, []string{"--auto"})
	case m.lazy != nil && *m.lazy:
		return []string{"--lazy"}
	}
	return nil
}

// runFlags returns the flags in a wrapper's words, and the words before them.
func runFlags(wrapper []string) (before, flags []string) {
	run := slices.Index(wrapper, "run")
	if run < 0 {
		return nil, nil
	}
	return wrapper[:run+1], wrapper[run+1 : len(wrapper)-1]
}

func hasAuto(wrapper []string) bool {
	_, flags := runFlags(wrapper)
	m, _ := splitMode(flags)
	return m.auto
}

// Auto reports whether the server is wrapped with --auto.
func (s *Server) Auto() bool { return hasAuto(s.wrapper) }

// allAuto reports whether the file has wrapped entries, and all of them with --auto.
func (f *File) allAuto() bool {
	wrapped := func(s Server) bool { return s.Wrapped }
	return slices.ContainsFunc(f.Servers, wrapped) && !slices.ContainsFunc(f.Servers, func(s Server) bool { return s.Wrapped && !s.Auto() })
}

// wrapper returns the words that are to stand before the server's command. A new entry has
// --auto if that is usual in its file.
func (w Wrapping) wrapper(s *Server, usuallyAuto bool) []string {
	binary := w.Binary
	if s.Wrapped && !w.Chosen && !isFullPath(s.wrapper[0]) {
		binary = s.wrapper[0] // as a team's file has it
	}
	before, flags := runFlags(s.wrapper)
	old, others := splitMode(flags)
	if !s.Wrapped {
		old.auto = usuallyAuto
	}
	words := slices.Concat([]string{binary, "run"}, nameFlag(s.Name), []string{"--or-exec"}, w.Flags)
	if s.Wrapped && len(w.Flags) == 0 {
		words = slices.Concat([]string{binary}, before[1:], others)
	}
	dir := w.dirFor(s)
	dirAdded := dir != "" && !hasDir(words)
	if dirAdded {
		words = append(words, "--dir="+dir)
	}
	now := old.changed(w).words()
	if s.Wrapped && len(w.Flags) == 0 && !dirAdded && slices.Equal(now, old.words()) {
		return slices.Concat([]string{binary}, s.wrapper[1:]) // in whatever order they were written
	}
	return slices.Concat(words, now, []string{"--"})
}

// nameFlag passes an entry's name so that neither run nor the client, which expands
// variables in arguments but not in names, takes it for something else.
func nameFlag(name string) []string {
	name = strings.NewReplacer("$", "_", "{env:", "{env_", "{file:", "{file_", "\x00", "_").Replace(name)
	if name == "" || name[0] == '-' || name[0] == '~' {
		return []string{"--name=" + name}
	}
	return []string{"--name", name}
}

func hasDir(words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return flagName(word) == "--dir" })
}

// variable returns one that the entry sets, as it is written.
func (s *Server) variable(name string) (value string, set bool) {
	for _, m := range s.env() {
		if m.Key == name {
			return m.Value.Scalar(), true
		}
	}
	return "", false
}

// dirFor returns the state directory for an entry whose own home folder would move that, or "".
func (w Wrapping) dirFor(s *Server) string {
	_, home := s.variable("HOME")
	_, profile := s.variable("USERPROFILE")
	own, _ := s.variable("MCPLC_DIR")
	switch {
	case !home && !profile:
		return ""
	case own == "":
		return w.StateDir
	case statedir.FromHome(own):
		dir, _ := statedir.Resolve(own) // with no home folder there is none to name
		return dir
	}
	return ""
}

// logsElsewhere reports whether the entry's MCPLC_DIR is known not to be the person's state directory.
func (w Wrapping) logsElsewhere(s *Server) bool {
	own, _ := s.variable("MCPLC_DIR")
	if own == "" || hasDir(w.Flags) || strings.ContainsAny(own, "${") {
		return false
	}
	dir, err := statedir.Resolve(own)
	return err == nil && dir != w.StateDir
}

// surprises returns where an entry will not do what the person may expect of this wrapping.
func (w Wrapping) surprises(r Result) (surprises []string) {
	if len(w.Without) > 0 && !hasAuto(r.wrapper) {
		surprises = append(surprises, "--without turns off rules of --auto, which it does not have; add --auto")
	}
	if r.Outcome == Wrapped && w.logsElsewhere(r.Server) {
		surprises = append(surprises, "its MCPLC_DIR makes it log where your commands do not look; give them that folder as --dir, or remove the variable and wrap again")
	}
	return surprises
}

// droppedFlags returns the flags of an old wrapper that a new one lacks, apart from the mode,
// which goes only when it is turned off.
func droppedFlags(old, now []string) (dropped []string) {
	before, flags := runFlags(old)
	_, others := splitMode(flags)
	for _, flag := range groupFlags(slices.Concat(before[1:len(before)-1], others)) {
		name := flagName(flag[0])
		replaced := slices.ContainsFunc(now, func(word string) bool { return flagName(word) == name })
		if !replaced || (name == "--spare" || name == "--watch") && !slices.Contains(now, strings.Join(flag, "=")) {
			dropped = append(dropped, strings.Join(flag, "="))
		}
	}
	return dropped
}

func flagName(word string) string {
	name, _, _ := strings.Cut(word, "=")
	return name
}

// groupFlags pairs each flag of run with its value, where that is a word of its own.
func groupFlags(words []string) (flags [][]string) {
	for len(words) > 0 {
		n := 1
		if takesValue(words[0]) && len(words) > 1 {
			n = 2
		}
		flags, words = append(flags, words[:n]), words[n:]
	}
	return flags
}

func takesValue(flag string) bool {
	return !slices.Contains([]string{"--or-exec", "--restart", "--lazy", "--auto"}, flag) && !strings.HasPrefix(flag, "--no-") && !strings.Contains(flag, "=")
}
