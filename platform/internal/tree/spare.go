package tree

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcplc/mcplc/events"
)

// markSpared decides which members are left alone. A program is judged anew each
// time, since a wrapper script may exec it with other flags. A descendant stays
// spared, since it may lose the parent that explains why.
func (s *snapshot) markSpared() {
	all := s.sorted()
	browsing, multiplexing := false, false
	for _, m := range all {
		// A leader is never spared. One that was never recorded cannot be told from a
		// daemon that outlived it, and is judged like any member.
		leader := m.Same(s.claim.Leader.Identity)
		if !leader && !m.Ended && m.Spared != events.SparedDescendant {
			program := s.table.Program(m.PID)
			m.role = roleOf(m, program.Args)
			if len(program.Args) > 0 {
				// The program was read by pid, so it may be a successor's.
				if why := s.spareReason(m.Info, program); why != m.Spared && !s.gone(m.Info) {
					m.Spared = why
				}
			}
			s.known[m.PID] = m
		}
		browsing = browsing || m.Spared == events.SparedBrowser
		multiplexing = multiplexing || m.Spared == events.SparedMultiplexer
	}
	for _, listed := range all {
		m := s.known[listed.PID]
		inherits := s.known[m.SID].Spared != "" || s.descends(m, func(a Member) bool { return a.Spared != "" })
		if m.Spared == "" && (inherits || browsing && crashReporter(m.Name) || multiplexing && s.fromPane(m)) {
			m.Spared = events.SparedDescendant
			s.known[m.PID] = m
		}
	}
}

// fromPane recognises a daemon that was started inside a spared multiplexer, which names
// its pid in TMUX (socket,pid,session) or STY (pid.name).
func (s *snapshot) fromPane(m Member) bool {
	_, tmux, _ := strings.Cut(s.table.Variable(m.PID, "TMUX"), ",")
	tmux, _, _ = strings.Cut(tmux, ",")
	screen, _, _ := strings.Cut(s.table.Variable(m.PID, "STY"), ".")
	return slices.ContainsFunc([]string{tmux, screen}, func(word string) bool {
		pid, _ := strconv.Atoi(word) // nothing has pid 0
		return s.known[pid].Spared == events.SparedMultiplexer && s.known[pid].Start <= m.Start
	})
}

// gone is false in doubt, so that a failed reading does not get a browser killed.
// What is spared by such a guess is spared only in this snapshot.
func (s *snapshot) gone(p Info) bool {
	_, err := Reread(s.table, p.Identity)
	if err != nil && !errors.Is(err, ErrGone) && s.knownBeforeError == nil {
		s.err, s.knownBeforeError = err, maps.Clone(s.known)
	}
	return errors.Is(err, ErrGone)
}

// markProtected finds the caller in the tree, as when someone reaps from a shell
// that a server started.
func (s *snapshot) markProtected() {
	lineage := s.table.Lineage()
	caller := func(m Member) bool { return m.Same(lineage[0].Identity) }
	_, inside := s.known[lineage[0].PID]
	for pid, m := range s.known {
		m.Protected = pid == 1 || inside && s.descends(m, caller) ||
			slices.ContainsFunc(lineage, func(a Info) bool { return a.Same(m.Identity) })
		s.known[pid] = m
	}
}

// descends reports whether one of m's ancestors within the tree matches.
func (s *snapshot) descends(m Member, matches func(Member) bool) bool {
	for range len(s.known) { // readings from different instants could form a loop
		parent, ok := s.known[m.PPID]
		if !ok {
			return false
		}
		if matches(parent) {
			return true
		}
		m = parent
	}
	return false
}

// spareReason says why a program belongs to the person rather than the server, if it does.
func spareReason(rules events.Cleanup, p Info, program Program) events.Sparing {
	for _, glob := range rules.Spare {
		for _, path := range []string{p.Name, program.Path, program.Args[0], script(program)} {
			whole, _ := filepath.Match(glob, path) // the engine has checked the glob
			base, _ := filepath.Match(glob, filepath.Base(path))
			if path != "" && (whole || base) {
				return events.SparedGlob
			}
		}
	}
	if rules.NoDefaultSpare {
		return ""
	}
	// Some programs rewrite their arguments into one string, so split on spaces too.
	words := strings.Fields(strings.Join(program.Args, " "))
	is := func(programs ...string) bool {
		return slices.Contains(programs, baseName(program.Path)) || slices.Contains(programs, baseName(p.Name))
	}
	switch {
	case is(browsers...) && !slices.ContainsFunc(words, automationOrHelperFlag):
		return events.SparedBrowser
	case p.Name == "tmux: server", is("tmux") && p.SID == p.PID, strings.HasPrefix(program.Args[0], "SCREEN"):
		return events.SparedMultiplexer
	case is("ssh-agent", "gpg-agent"), is("ssh") && slices.ContainsFunc(words, sshMaster):
		return events.SparedAgent
	case servesAllContainers(p.Name, words):
		return events.SparedAgent
	}
	return ""
}

// script returns the file that an interpreter runs, which is what a person calls the
// executable. Code on the command line has no such name.
func script(program Program) string {
	if !slices.Contains(interpreters, strings.TrimRight(baseName(program.Args[0]), "0123456789.")) {
		return ""
	}
	for _, arg := range program.Args[1:] {
		if !strings.HasPrefix(arg, "-") {
			return arg
		}
		if arg == "-e" || !strings.HasPrefix(arg, "--") && strings.HasSuffix(arg, "c") {
			break
		}
	}
	return ""
}

var interpreters = []string{"sh", "bash", "dash", "zsh", "ksh", "python", "node", "nodejs", "bun", "perl", "ruby", "php"}

// servesAllContainers recognises what a user's first podman starts, and all their later
// containers share: the pause process, which holds their namespaces, and the network's
// helpers.
func servesAllContainers(name string, words []string) bool {
	switch name {
	case "podman pause", "aardvark-dns":
		return true
	case "catatonit":
		return slices.Equal(words, []string{"catatonit", "-P"})
	case "podman":
		return len(words) == 1 // as the pause process of some versions
	case "slirp4netns", "pasta", "pasta.avx2", "passt", "passt.avx2":
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "rootless-netns") })
	}
	return false
}

func baseName(path string) string {
	return strings.TrimSuffix(strings.ToLower(path[strings.LastIndexAny(path, `/\`)+1:]), ".exe")
}

var browsers = []string{
	"chrome", "google-chrome", "google chrome", "chromium", "chromium-browser",
	"msedge", "microsoft-edge", "microsoft edge", "brave", "brave-browser", "brave browser",
	"opera", "vivaldi", "vivaldi-bin", "safari", "epiphany",
	"firefox", "firefox-bin", "firefox-esr", "librewolf", "zen-bin",
}

// automationOrHelperFlag recognises the flags of a browser that a program drives, and those of
// a browser's helper, which is spared only as the descendant of one that is.
func automationOrHelperFlag(word string) bool {
	flag, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	return strings.HasPrefix(word, "-") && slices.Contains([]string{
		"headless", "enable-automation", "remote-debugging-port", "remote-debugging-pipe", "test-type",
		"marionette", "juggler-pipe", "automation", "automation-mode", "type", "contentproc",
	}, flag)
}

// PartOfBrowser reports whether a short name is that of a browser, driven or not, or of its helper.
func PartOfBrowser(name string) bool {
	return slices.Contains(browsers, baseName(name)) || strings.Contains(name, "headless") || crashReporter(name)
}

// crashReporter recognises the helper that a browser starts by forking twice.
func crashReporter(name string) bool {
	return strings.Contains(name, "crashpad") || name == "crashhelper"
}

// sshMaster recognises the title of a persistent master, and -M among bare flags.
func sshMaster(word string) bool {
	flags, ok := strings.CutPrefix(word, "-")
	return word == "[mux]" || ok && strings.Contains(flags, "M") && strings.Trim(flags, "46AaCfgKkMNnqTtvXxYy") == ""
}
