// Package redact removes secrets from command lines and from what servers print,
// before either is stored.
//
// It runs on every spawn, so it scans by hand and compiles nothing.
package redact

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// mask stands where a secret was.
const mask = "[redacted]"

const (
	minKnown    = 4 // a shorter value would match all over ordinary text
	minEmbedded = 8 // a shorter value is only recognised as a word of its own
)

// Redactor knows the secrets of one server. It is safe for concurrent use.
type Redactor struct {
	known []string
}

// span is the place of a secret in a string.
type span struct{ from, to int }

// New learns the secret values in an environment and a command line.
func New(env, args []string) *Redactor {
	r := &Redactor{}
	for _, variable := range env {
		r.learnAt(variable, inWord(variable))
	}
	for i, arg := range args {
		r.learnAt(arg, inArgument(args, i))
	}
	slices.Sort(r.known)
	r.known = slices.Compact(r.known)
	return r
}

// learnAt remembers secrets in the spellings in which programs print them.
func (r *Redactor) learnAt(s string, secrets []span) {
	for _, at := range secrets {
		value := strings.TrimSpace(s[at.from:at.to])
		quoted, _ := json.Marshal(value) // a string always encodes
		decoded, _ := url.PathUnescape(value)
		r.learn(minKnown, value, decoded, url.QueryEscape(value), string(quoted[1:len(quoted)-1]))
		// The lines of a key and the items of a list also appear alone.
		for part := range strings.FieldsFuncSeq(value, func(c rune) bool { return strings.ContainsRune("\r\n ,;:", c) }) {
			if opaque(part) {
				r.learn(minEmbedded, part)
			}
		}
	}
}

func (r *Redactor) learn(minLength int, values ...string) {
	for _, value := range values {
		if len(value) >= minLength && !harmless(value) {
			r.known = append(r.known, value)
		}
	}
}

// Args returns a copy of a command line without its secrets.
func (r *Redactor) Args(args []string) []string {
	clean := slices.Clone(args)
	for i, arg := range args {
		clean[i] = render(arg, 0, append(inArgument(args, i), r.reappearances(arg)...))
	}
	return clean
}

// Text returns s without its secrets.
func (r *Redactor) Text(s string) string {
	return render(s, 0, throughColours(s, func(s string) []span { return append(inText(s), r.reappearances(s)...) }))
}

// Tail returns at most the last limit bytes of s, without secrets. What comes
// before them serves to recognise a secret that the cut would split. s may
// itself begin or end in the middle of a secret.
func (r *Redactor) Tail(s string, limit int) string {
	secrets := throughColours(s, func(s string) []span { return slices.Concat(inText(s), r.reappearances(s), r.fragments(s)) })
	clean := render(s, tailStart(s, limit), secrets)
	return clean[tailStart(clean, limit):]
}

func tailStart(s string, limit int) int {
	start := max(0, len(s)-max(0, limit))
	for range utf8.UTFMax - 1 {
		if start > 0 && start < len(s) && !utf8.RuneStart(s[start]) {
			start++
		}
	}
	return start
}

// reappearances finds the known values in s.
func (r *Redactor) reappearances(s string) (found []span) {
	for _, value := range r.known {
		for from := range occurrences(s, value) {
			to := from + len(value)
			if len(value) >= minEmbedded || !alphanumeric(at(s, from-1)) && !alphanumeric(at(s, to)) {
				found = append(found, span{from, to})
			}
		}
	}
	return found
}

// fragments finds the end of a known value at the start of s, and the start of one at its end.
func (r *Redactor) fragments(s string) (found []span) {
	for _, value := range r.known {
		for n := min(len(value)-1, len(s)); n >= minKnown; n-- {
			if strings.HasPrefix(s, value[len(value)-n:]) {
				found = append(found, span{0, n})
			}
			if strings.HasSuffix(s, value[:n]) {
				found = append(found, span{len(s) - n, len(s)})
			}
		}
	}
	return found
}

// render returns s from start on, with one mask for each run of secrets.
func render(s string, start int, secrets []span) string {
	if len(secrets) == 0 {
		return s[start:]
	}
	slices.SortFunc(secrets, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	for _, secret := range secrets {
		if secret.to <= start || secret.to <= secret.from {
			continue
		}
		if secret.from > start || out.Len() == 0 {
			out.WriteString(s[start:max(start, secret.from)])
			out.WriteString(mask)
		}
		start = secret.to
	}
	out.WriteString(s[start:])
	return out.String()
}
