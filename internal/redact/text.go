package redact

import (
	"cmp"
	"slices"
	"strings"
)

// inText finds what is secret by its shape or by the name before it.
func inText(s string) []span {
	found := slices.Concat(inURLs(s), dsnPasswords(s), privateKeys(s))
	var program passwordFlag
	done, judged := 0, 0 // the ends of the last word and of the last value
	for word := range runs(s, inName) {
		if strings.Contains(s[done:word.from], "\n") {
			program = passwordFlag{}
		}
		found, done = appendTokens(found, s, word), word.to
		// A connection string may be a secret, and hold one that runs further.
		if word.from < judged && (s[word.from-1] != ';' || at(s, word.to) != '=') {
			continue
		}
		value := cmp.Or(afterShortFlag(s, word, program), valueAfter(s, word))
		if !harmlessValue(value.of(s)) && !workingDirectory(word.of(s), value.of(s)) {
			found = append(found, value)
		}
		judged = max(judged, value.to)
		program.follow(word.of(s))
	}
	return found
}

// afterShortFlag returns the password after the one-letter flag that a word begins with,
// or an empty span.
func afterShortFlag(s string, word span, program passwordFlag) span {
	end := word.from + len("-p")
	if s[word.from] != '-' || !letter(at(s, word.from+1)) || !blank(at(s, word.from-1)) {
		return span{}
	}
	from := run(s, end, blank)
	if value := valueAt(s, from, ""); !prose(value.of(s)) && program.takes(s[word.from:end], value.of(s), from > end) {
		return value
	}
	return span{}
}

// valueAfter returns the secret that a word announces, or an empty span.
func valueAfter(s string, word span) span {
	name, before := word.of(s), at(s, word.from-1)
	// A quoted name may stand in JSON that is itself inside a JSON string.
	closed := run(s, word.to, func(c byte) bool { return c == '\\' || c == ']' || quote(c) })
	sign := run(s, closed, blank)
	next := run(s, sign+1, blank)
	// After a quoted name, a quoted value may stand on the next line.
	var below, opening int
	if closed > word.to && among(at(s, sign), ":=,") {
		below = run(s, next, func(c byte) bool { return blank(c) || among(c, "\r\n") })
		opening, _ = opens(s, below)
		if opening > below {
			next = below
		}
	}
	switch c := at(s, sign); {
	case c == '=' && at(s, sign+1) == '>', c == ':' && at(s, sign+1) == '=':
		return labelled(s, name, run(s, sign+2, blank))
	case c == '=' && sign == word.to:
		return assigned(s, name, before, sign+1)
	case c == '=' && at(s, sign+1) != '=', c == ':' && !among(at(s, sign+1), ":/") && before != '/':
		return labelled(s, name, next)
	case c == '>' && before == '<' && judge(name) == secret:
		return span{next, run(s, next, noneOf("<\n"))}
	case c == ',' && closed > word.to: // a list of arguments, or of names and values
		if opening > below && name[0] != '-' {
			return labelled(s, name, below)
		} else if opening > below && takesSecret(name) && at(s, opening) != '-' {
			return valueAt(s, below, "")
		}
	case sign > closed && takesSecret(name) && (c != '-' || random(s[sign:run(s, sign, inToken)])):
		if value := valueAt(s, sign, ""); !prose(value.of(s)) {
			return value
		}
	case sign > word.to && oneOf(name, "bearer", "basic"):
		if end := run(s, sign, inToken); looksGenerated(s[sign:end]) {
			return span{sign, end}
		}
	}
	return span{}
}

// assigned returns the secret in name=value. The byte before the name tells what ends it.
func assigned(s, name string, before byte, from int) span {
	inQuery := among(before, "?&")
	switch {
	case inQuery && name == "code": // of OAuth, or else of an error
		if value := valueAt(s, from, " &#"); value.to-value.from > len("32000") {
			return value
		}
	case judge(name) == innocent:
	case inQuery:
		return valueAt(s, from, " &#")
	case at(s, from) == '{' && at(s, from+1) != '"': // ODBC's quotes
		return span{from + 1, run(s, from+1, noneOf("{}\n"))}
	case before == ';':
		return valueAt(s, from, ";")
	default:
		return valueAt(s, from, "")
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
	if verdict == innocent {
		return span{}
	}
	switch opening, _ := opens(s, from); {
	case opening > from:
	case at(s, from) == '[' && at(s, from-1) == ':' && letter(at(s, from+1)) && !strings.HasPrefix(s[from:], Mask):
		from++ // as Go prints a header
	case among(at(s, from), "{["):
		return span{} // a structure, whose members have names of their own
	}
	value := valueAt(s, from, "")
	text := value.of(s)
	bare := value.from == from
	sentence := bare && all(text, letter) && at(s, value.to) == ' ' && letter(at(s, value.to+1))
	switch {
	case bare && oneOf(name, "cookie", "set-cookie"):
		value.to = run(s, from, noneOf("\r\n\"'"))
	case looksGenerated(text):
	case sentence, verdict == ambiguous && (bare || len(text) < minKnown || oneOf(name, "key", "keys")):
		return span{}
	}
	return value
}

// opens skips the quote at from and any wrapping before it, as in b'x', Some("x") and
// ["x"], and returns what closes that quote. If there is none, it returns from.
func opens(s string, from int) (inside int, closing string) {
	const longestWrapping = 32
	s = s[:min(len(s), from+longestWrapping)]
	i := from
	for among(at(s, run(s, i, letter)), "([") {
		i = run(s, run(s, i, letter)+1, blank)
	}
	if among(at(s, i), "bru") {
		i++
	}
	if end := run(s, i, func(c byte) bool { return c == '\\' }); quote(at(s, end)) {
		return end + 1, s[i : end+1]
	}
	return from, ""
}

// valueAt returns the value that starts at from, without its quotes or its scheme. One
// without quotes runs to any of the separators, which by default are a space.
// Punctuation is part of it, as it may be of a password, except at its end.
func valueAt(s string, from int, separators string) span {
	from, closing := opens(s, min(from, len(s)))
	from = afterScheme(s, from)
	if closing == "" {
		if strings.HasPrefix(s[from:], Mask) {
			return span{}
		}
		to := run(s, from, func(c byte) bool { return c >= ' ' && !among(c, `"'`) && !among(c, cmp.Or(separators, " ")) })
		return span{from, from + len(strings.TrimRight(s[from:to], ",;)]}\\`"))}
	}
	to := from
	for to < len(s) && s[to] != '\n' && !strings.HasPrefix(s[to:], closing) {
		if s[to] == '\\' {
			to++
		}
		to++
	}
	return span{from, min(to, len(s))}
}

// afterScheme skips the "Bearer " of a header's value, which helps a reader and gives nothing away.
func afterScheme(s string, from int) int {
	end := run(s, from, letter)
	if blank(at(s, end)) && oneOf(s[from:end], "bearer", "basic", "token", "bot", "apikey") {
		return run(s, end, blank)
	}
	return from
}
