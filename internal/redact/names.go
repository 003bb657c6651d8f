package redact

import "strings"

// secretLikelihood is how surely a name stands for a secret.
type secretLikelihood uint8

const (
	innocent secretLikelihood = iota
	// ambiguous names are also everyday words, as in "unexpected token: x".
	ambiguous
	secret
)

// judge rates the name of a variable, flag, header, parameter or JSON member.
func judge(name string) secretLikelihood {
	var buffer [8]string
	words := appendWords(buffer[:0], name)
	if len(words) == 0 || describesSecret(words) {
		return innocent
	}
	verdict := innocent
	for i, word := range words {
		switch {
		case endsIn(word, "password", "passwd", "passphrase", "apikey", "accesskey", "secretkey", "privatekey"),
			oneOf(word, "authorization", "cookie"):
			return secret
		case oneOf(word, "key", "keys") && i > 0 && oneOf(words[i-1], "public", "primary", "foreign", "sort", "partition", "cache", "host", "project"):
		case endsIn(word, "token", "secret"),
			oneOf(word, "key", "keys", "secrets", "pass", "pwd", "pw", "pat", "auth", "credential", "credentials", "creds",
				"bearer", "jwt", "sig", "signature", "cookies", "dsn", "mnemonic"),
			oneOf(word, "tokens") && i > 0 && oneOf(words[i-1], "api", "auth", "access"):
			verdict = ambiguous
		}
	}
	if verdict == ambiguous && len(words) > 1 {
		return secret
	}
	return verdict
}

// describesSecret reports whether a name is about a secret without holding it, as TOKEN_FILE is.
func describesSecret(words []string) bool {
	return oneOf(words[len(words)-1], "file", "path", "dir", "url", "uri", "endpoint", "host", "port", "sock", "socket",
		"type", "mode", "method", "provider", "name", "user", "username", "env", "var", "stdin", "command", "helper",
		"limit", "count", "length", "size", "ttl", "timeout", "expiry", "scope", "scopes", "enabled", "required",
		"error", "exception", "js", "mjs", "ts", "py", "go", "rs", "rb", "java")
}

// switchFlag reports whether a flag's name says that it takes no value.
func switchFlag(name string) bool {
	first, _, _ := strings.Cut(strings.TrimLeft(name, "-"), "-")
	return oneOf(first, "no", "use", "enable", "disable", "skip", "require", "allow", "without", "ask", "show")
}

// appendWords splits a name at punctuation, digits and camel case.
func appendWords(words []string, name string) []string {
	for i := 0; i < len(name); {
		end := run(name, run(name, i, upper), lower)
		if end == i {
			i++
			continue
		}
		words, i = append(words, name[i:end]), end
	}
	return words
}

func endsIn(word string, suffixes ...string) bool {
	for _, suffix := range suffixes {
		if len(word) >= len(suffix) && strings.EqualFold(word[len(word)-len(suffix):], suffix) {
			return true
		}
	}
	return false
}

// harmlessValue reports whether a value is no secret, whatever its name: a switch,
// the path of a file, or a reference to a variable.
func harmlessValue(value string) bool {
	if oneOf(value, "", "0", "1", "true", "false", "yes", "no", "on", "off", "null", "nil", "none", "undefined",
		"required", "missing", "oauth", "oauth2", "basic", "bearer", Mask) {
		return true
	}
	if name, ok := strings.CutPrefix(value, "$"); ok {
		name = strings.TrimSuffix(strings.TrimPrefix(name, "{"), "}")
		return upper(at(name, 0)) && all(name, func(c byte) bool { return upper(c) || digit(c) || c == '_' })
	}
	// Base64 can begin with a slash too, but holds no dot.
	rooted := strings.HasPrefix(strings.TrimLeft(value[:min(len(value), 3)], ".~"), "/")
	return rooted && strings.Contains(value, ".") && all(value, inToken)
}

// workingDirectory tells a shell's PWD from a connection string's.
func workingDirectory(name, value string) bool {
	return name == "PWD" && (at(value, 0) == '/' || at(value, 1) == ':' && among(at(value, 2), `/\`))
}

// random reports whether s is long, and changes between digits, capitals and small
// letters more often than words and version numbers do.
func random(s string) bool {
	if len(s) < minToken {
		return false
	}
	changes := 0
	for word := range runs(s, alphanumeric) {
		mixedCase := strings.ContainsAny(word.of(s), "abcdefghijklmnopqrstuvwxyz")
		for i := word.from + 1; i < word.to; i++ {
			if digit(s[i]) != digit(s[i-1]) {
				changes += 2
			} else if mixedCase && upper(s[i]) {
				changes++
			}
		}
	}
	return changes > 6 && changes > len(s)/4
}

// looksGenerated reports whether a value looks generated rather than like a word or a small number.
func looksGenerated(value string) bool {
	if len(value) < minEmbedded {
		return false
	}
	capitals := 0
	for i := range len(value) {
		if digit(value[i]) {
			return true
		}
		if upper(value[i]) && lower(at(value, i-1)) {
			capitals++
		}
	}
	return capitals > 2 || len(value) >= 24
}
