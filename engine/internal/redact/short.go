package redact

import "strings"

// passwordFlags are the flags of one letter with which programs take a password.
// Elsewhere the same letters mean a port, a path or nothing.
var passwordFlags = [...]struct {
	// program is how the names of the programs begin, if only letters follow.
	program, flag string
	// apart is set if the password may also be the next word.
	apart bool
}{
	{"mysql", "-p", false}, {"mariadb", "-p", false}, {"mariadb-dump", "-p", false}, {"mariadb-admin", "-p", false},
	{"mongo", "-p", true}, {"cypher-shell", "-p", true}, {"sshpass", "-p", true},
	{"redis-cli", "-a", true}, {"valkey-cli", "-a", true}, {"sqlcmd", "-P", true}, {"ldap", "-w", true},
}

func shortFlag(word string) bool { return len(word) == 2 && word[0] == '-' && letter(word[1]) }

// shortSecret reports whether the value of a one-letter flag is a password, going by
// the words before the flag. Apart says that the value is a word of its own.
func shortSecret(before []string, flag, value string, apart bool) bool {
	switch {
	case harmless(value), portMapping(value), value[0] == '-':
		return false
	case apart && len(value) <= 5 && all(value, digit), !apart && oneOf(flag+value, "-port", "-password"):
		return false
	case flag == "-p" && !apart && mixed(value):
		return true
	}
	for i := len(before) - 1; i >= 0; i-- {
		name := before[i][strings.LastIndexAny(before[i], `/\"'`)+1:]
		if name == "ssh" { // which follows sshpass, and has flags of its own
			return false
		}
		for _, known := range passwordFlags {
			if rest, ok := strings.CutPrefix(name, known.program); ok && all(strings.TrimSuffix(rest, ".exe"), letter) {
				return flag == known.flag && (known.apart || !apart)
			}
		}
	}
	return false
}

// portMapping reports whether a value is what a container's -p takes.
func portMapping(value string) bool {
	ports, _, _ := strings.Cut(value, "/")
	return strings.Contains(ports, ":") && all(ports, func(c byte) bool { return digit(c) || among(c, ":.-[]") })
}

// mixed reports whether a value has characters that together make neither the rest of
// a flag's name nor a path.
func mixed(value string) bool {
	return len(value) >= minEmbedded && !strings.ContainsAny(value, `=/\`) &&
		(strings.ContainsAny(value, "!@#%^&*") || strings.ToLower(value) != value && strings.ContainsAny(value, "0123456789"))
}

// afterShortFlag returns the password after the one-letter flag that a word of running
// text begins with, or an empty span.
func afterShortFlag(s string, word span) span {
	const lookBack = 256
	flag := s[word.from:min(word.to, word.from+2)]
	if !shortFlag(flag) || !blank(at(s, word.from-1)) {
		return span{}
	}
	from := run(s, word.from+2, blank)
	value, line := valueAt(s, from, false), s[max(0, word.from-lookBack):word.from]
	before := strings.Fields(line[strings.LastIndexByte(line, '\n')+1:])
	if text := s[value.from:value.to]; prose(text) || !shortSecret(before, flag, text, from > word.from+2) {
		return span{}
	}
	return value
}
