package redact

import (
	"slices"
	"strings"
)

// inText finds what is secret by its shape or by the name before it.
func inText(s string) []span {
	found := slices.Concat(urlPasswords(s), dsnPasswords(s), privateKeys(s))
	for from := 0; from < len(s); {
		to := run(s, from, inName)
		if to == from {
			from++
			continue
		}
		found = appendTokens(found, s, span{from, to})
		if password := afterShortFlag(s, span{from, to}); password.to > password.from {
			found = append(found, password)
		}
		value := valueAfter(s, span{from, to})
		if value.to > value.from && !harmless(s[value.from:value.to]) {
			found = append(found, value)
			to = value.to
		}
		from = to
	}
	return found
}

// valueAfter returns the secret that a word announces, or an empty span.
func valueAfter(s string, word span) span {
	name := s[word.from:word.to]
	// A quoted name may stand in JSON that is itself inside a JSON string.
	closed := run(s, word.to, func(c byte) bool { return c == '\\' || quote(c) })
	sign := run(s, closed, blank)
	next := run(s, sign+1, blank)
	switch c := at(s, sign); {
	case c == '=' && at(s, sign+1) == '>':
		return labelled(s, name, run(s, sign+2, blank))
	case c == '=' && sign == word.to:
		if judge(name) != innocent {
			return valueAt(s, sign+1, among(at(s, word.from-1), "?&"))
		}
	case c == '=' && at(s, sign+1) != '=', c == ':' && !among(at(s, sign+1), ":/") && at(s, word.from-1) != '/':
		return labelled(s, name, next)
	case at(s, closed) == ',' && closed > word.to && takesSecret(name):
		// A command line printed as a list.
		if from := run(s, closed+1, blank); quote(at(s, from)) && at(s, from+1) != '-' {
			return valueAt(s, from, false)
		}
	case sign > closed && c != '-' && takesSecret(name):
		if value := valueAt(s, sign, false); !prose(s[value.from:value.to]) {
			return value
		}
	case sign > word.to && oneOf(name, "bearer", "basic"):
		if end := run(s, sign, inToken); opaque(s[sign:end]) {
			return span{sign, end}
		}
	}
	return span{}
}

// prose reports whether the word after a flag shows that the text is about the flag.
func prose(word string) bool {
	return oneOf(word, "is", "or", "and", "must", "flag", "option", "argument")
}

// labelled returns the secret in "name: value". Prose has that form too, so it
// takes more than the name to make one.
func labelled(s, name string, from int) span {
	verdict := judge(name)
	if verdict == innocent || among(at(s, from), "{[") {
		return span{}
	}
	value := valueAt(s, from, false)
	text := s[value.from:value.to]
	bare := value.from == from
	sentence := bare && all(text, letter) && at(s, value.to) == ' ' && letter(at(s, value.to+1))
	switch {
	case bare && oneOf(name, "cookie", "set-cookie"):
		value.to = run(s, from, func(c byte) bool { return !among(c, "\r\n\"'") })
	case opaque(text):
	case sentence, verdict == ambiguous && (bare || len(text) < minKnown || oneOf(name, "key", "keys")):
		return span{}
	}
	return value
}

// valueAt returns the value that starts at from, without its quotes or its scheme.
func valueAt(s string, from int, inQuery bool) span {
	opening := run(s, from, func(c byte) bool { return c == '\\' })
	if !quote(at(s, opening)) {
		from = afterScheme(s, from)
		return span{from, bareEnd(s, from, inQuery)}
	}
	closing := s[from : opening+1]
	from = afterScheme(s, opening+1)
	to := from
	for to < len(s) && s[to] != '\n' && !strings.HasPrefix(s[to:], closing) {
		if s[to] == '\\' {
			to++
		}
		to++
	}
	return span{from, min(to, len(s))}
}

// bareEnd returns the end of a value without quotes. Punctuation is part of it,
// as it may be of a password, except at its end.
func bareEnd(s string, from int, inQuery bool) int {
	to := run(s, from, func(c byte) bool { return c > ' ' && !quote(c) && (!inQuery || !among(c, "&#")) })
	if strings.HasPrefix(s[from:], mask) || harmless(s[from:to]) {
		return from
	}
	return from + len(strings.TrimRight(s[from:to], `,;)]}\`))
}

// afterScheme skips the "Bearer " of a header's value, which helps a reader and gives nothing away.
func afterScheme(s string, from int) int {
	end := run(s, from, letter)
	if blank(at(s, end)) && oneOf(s[from:end], "bearer", "basic", "token", "bot", "apikey") {
		return run(s, end, blank)
	}
	return from
}
