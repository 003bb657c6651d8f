package redact

import "strings"

// inArgument finds the secrets in args[i], which the arguments before it may announce.
func inArgument(args []string, i int) []span {
	arg := args[i]
	found := inWord(arg)
	if i == 0 || strings.HasPrefix(arg, "--") || harmless(arg) {
		return found
	}
	before := args[i-1]
	switch {
	case takesSecret(before) && (len(arg) != 2 || arg[0] != '-'),
		i > 1 && oneOf(args[i-2], "-H", "--header", "--headers") && all(before, inName) && judge(before) != innocent:
		found = append(found, span{afterScheme(arg, 0), len(arg)})
	case before == "-u" || before == "--user":
		// curl's user:password, but not a container's uid:gid.
		if user, password, ok := strings.Cut(arg, ":"); ok && user != password && !all(password, digit) && at(password, 0) != '/' {
			found = append(found, span{len(user) + 1, len(arg)})
		}
	}
	return found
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
