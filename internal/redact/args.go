package redact

import "strings"

// inArguments finds the secrets in each argument, which those before it may announce.
func inArguments(args []string) [][]span {
	found := make([][]span, len(args))
	var program passwordFlag
	for i, arg := range args {
		found[i] = inWord(arg)
		if i > 0 && !harmlessValue(arg) {
			found[i] = append(found[i], secretAfterFlag(args[:i], arg, program))
		}
		program.follow(arg[strings.LastIndexAny(arg, `/\`)+1:])
	}
	return found
}

// secretAfterFlag returns the secret that a flag makes of an argument, or an empty span.
func secretAfterFlag(earlier []string, arg string, program passwordFlag) span {
	flag, before := arg[:min(len(arg), 2)], earlier[len(earlier)-1]
	header := len(earlier) > 1 && oneOf(earlier[len(earlier)-2], "-H", "--header", "--headers")
	switch {
	case strings.HasPrefix(arg, "--user="):
		return afterUser(arg, len("--user="))
	case flag == "--":
	case takesSecret(before) && (len(arg) != 2 || arg[0] != '-'), header && all(before, inName) && judge(before) != innocent:
		return span{afterScheme(arg, 0), len(arg)}
	case before == "-u" || before == "--user":
		return afterUser(arg, 0)
	case flag == "-u":
		return afterUser(arg, len(flag))
	case program.takes(flag, arg[len(flag):], false):
		return span{len(flag), len(arg)}
	case program.takes(before, arg, true):
		return span{0, len(arg)}
	}
	return span{}
}

// afterUser returns the password in curl's user:password, which begins at from, or an
// empty span. A container's uid:gid has none.
func afterUser(arg string, from int) span {
	user, password, ok := strings.Cut(arg[from:], ":")
	if !ok || user == password || all(password, digit) || password[0] == '/' || strings.Contains(user, "=") {
		return span{}
	}
	return span{len(arg) - len(password), len(arg)}
}

// takesSecret reports whether a word is a flag whose value is the next word, and secret.
func takesSecret(word string) bool {
	return at(word, 0) == '-' && all(word, inName) && !switchFlag(word) && judge(word) != innocent
}

// inWord finds the secrets in one argument or variable. Unlike in running text,
// a value that is assigned at its start runs to its end, spaces and all.
func inWord(word string) []span {
	found := inText(word)
	for from := 0; ; {
		end := run(word, from, inName)
		header := at(word, end) == ':' && blank(at(word, end+1))
		if at(word, end) != '=' && !header {
			return found
		}
		value := afterScheme(word, run(word, end+1, blank))
		if name := word[from:end]; judge(name) != innocent && !harmlessValue(word[value:]) && !workingDirectory(name, word[value:]) {
			return append(found, span{value, len(word)})
		}
		from = end + 1 // as in --env=KEY=value
	}
}

// passwordFlag is the flag of one letter with which a program takes a password.
// Elsewhere the same letter means a port, a path or nothing.
type passwordFlag struct {
	// program is how the program's name begins, if only letters follow.
	program, flag string
	// apart is set if the password may also be the next word.
	apart bool
}

var passwordFlags = [...]passwordFlag{
	{"mysql", "-p", false}, {"mariadb", "-p", false}, {"mariadb-dump", "-p", false}, {"mariadb-admin", "-p", false},
	{"mongo", "-p", true}, {"cypher-shell", "-p", true}, {"sshpass", "-p", true},
	{"redis-cli", "-a", true}, {"valkey-cli", "-a", true}, {"sqlcmd", "-P", true}, {"ldap", "-w", true},
	{program: "ssh"}, // it follows sshpass, and has flags of its own
}

// follow takes the next word of a command line, which may name another program.
func (p *passwordFlag) follow(word string) {
	for _, known := range passwordFlags {
		if rest, ok := strings.CutPrefix(word, known.program); ok && all(strings.TrimSuffix(rest, ".exe"), letter) {
			*p = known
			return
		}
	}
}

// takes reports whether a flag's value is a password. Apart says that it is a word of its own.
func (p *passwordFlag) takes(flag, value string, apart bool) bool {
	if flag != p.flag && flag != "-p" || harmlessValue(value) || value[0] == '-' {
		return false
	}
	ports, _, _ := strings.Cut(value, "/")
	switch {
	case all(ports, func(c byte) bool { return digit(c) || among(c, ":.-[]") }) && (strings.Contains(ports, ":") || apart && len(value) <= 5):
		return false
	case apart:
		return flag == p.flag && p.apart
	case flag == p.flag:
		return !oneOf(flag+value, "-port", "-password")
	}
	// After any program, these characters make neither the rest of a flag's name nor a path.
	return len(value) >= minEmbedded && !strings.ContainsAny(value, `=/\`) &&
		(strings.ContainsAny(value, "!@#%^&*") || strings.ToLower(value) != value && strings.ContainsAny(value, "0123456789"))
}
