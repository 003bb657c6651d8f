package redact

import (
	"iter"
	"slices"
	"strings"
)

// at returns s[i], or 0 outside s.
func at(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

func lower(c byte) bool        { return 'a' <= c && c <= 'z' }
func upper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func digit(c byte) bool        { return '0' <= c && c <= '9' }
func letter(c byte) bool       { return lower(c) || upper(c) }
func alphanumeric(c byte) bool { return letter(c) || digit(c) }
func blank(c byte) bool        { return c == ' ' || c == '\t' }
func quote(c byte) bool        { return c == '"' || c == '\'' || c == '`' }
func inName(c byte) bool       { return alphanumeric(c) || c == '_' || c == '-' || c == '.' }
func inToken(c byte) bool      { return inName(c) || among(c, "+/=~") }

func inBase64(c byte) bool { return alphanumeric(c) || among(c, "+/=") }
func hex(c byte) bool      { return digit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' }

func among(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

// run returns the end of the run of accepted bytes that starts at from.
func run(s string, from int, accept func(byte) bool) int {
	for from < len(s) && accept(s[from]) {
		from++
	}
	return from
}

// runs yields each longest run of accepted bytes.
func runs(s string, accept func(byte) bool) iter.Seq[span] {
	return func(yield func(span) bool) {
		for from := 0; from < len(s); from++ {
			to := run(s, from, accept)
			if to > from && !yield(span{from, to}) {
				return
			}
			from = to
		}
	}
}

func noneOf(set string) func(byte) bool { return func(c byte) bool { return !among(c, set) } }

func all(s string, accept func(byte) bool) bool { return run(s, 0, accept) == len(s) }

// oneOf reports whether word is in a list, in any case.
func oneOf(word string, list ...string) bool {
	return slices.ContainsFunc(list, func(item string) bool {
		return len(item) == len(word) && strings.EqualFold(item, word)
	})
}

// occurrences yields each index at which part starts in s.
func occurrences(s, part string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; from++ {
			n := strings.Index(s[from:], part)
			if n < 0 || !yield(from+n) {
				return
			}
			from += n
		}
	}
}
