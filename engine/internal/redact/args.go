package redact

import "strings"

// inArgument finds the secrets in args[i], which the arguments before it may announce.
func inArgument(args []string, i int) []span {
	arg := args[i]
	found := inWord(arg)
	if i == 0 || harmless(arg) {
		return found
	}
	flag, before := arg[:min(len(arg), 2)], args[i-1]
	switch {
	case strings.HasPrefix(arg, "--user="):
		return append(found, afterUser(arg, len("--user=")))
	case flag == "--":
	case takesSecret(before) && (len(arg) != 2 || arg[0] != '-'),
		i > 1 && oneOf(args[i-2], "-H", "--header", "--headers") && all(before, inName) && judge(before) != innocent:
		return append(found, span{afterScheme(arg, 0), len(arg)})
	case before == "-u" || before == "--user":
		return append(found, afterUser(arg, 0))
	case flag == "-u":
		return append(found, afterUser(arg, len(flag)))
	case shortFlag(flag) && shortSecret(args[:i], flag, arg[2:], false):
		return append(found, span{len(flag), len(arg)})
	case shortFlag(before) && shortSecret(args[:i-1], before, arg, true):
		return append(found, span{0, len(arg)})
	}
	return found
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
		if judge(word[from:end]) != innocent && !harmless(word[value:]) {
			return append(found, span{value, len(word)})
		}
		from = end + 1 // as in --env=KEY=value
	}
}
